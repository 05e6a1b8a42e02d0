"""How the reasoning gives up."""


class Undecided(Exception):
    """The verdict is unknown. The message is the reason, as a clause about the instruction."""
