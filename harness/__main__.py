from hlocheck._cli import main

main(prog_name="hlocheck")
