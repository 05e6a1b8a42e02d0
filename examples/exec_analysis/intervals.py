"""Live intervals of arrays in straight-line HLO, as an `exec:` command. It needs no hlocheck, and it has a bug."""

import json
import re
import sys
from itertools import combinations
from pathlib import Path

LINE = re.compile(r"(ROOT )?%?(\S+) = (.*?) ([\w-]+)\((.*?)\)(.*)")
PASS_ON = {"tuple", "get-tuple-element", "bitcast"}
LEAVES = {"parameter", "constant"}
COMPUTE = LEAVES | {"abs", "add", "maximum", "multiply", "negate", "subtract", "copy", "convert"}
COMPUTE |= {"reverse", "transpose", "broadcast", "reshape", "slice", "dynamic-slice", "concatenate", "reduce"}

Index = tuple[int, ...]


def passed_on(opcode: str, operands: list[dict[Index, str]], attributes: str) -> dict[Index, str]:
    """The value at each index of the result."""
    if opcode == "tuple":
        return {(k, *index): value for k, held in enumerate(operands) for index, value in held.items()}
    if opcode == "get-tuple-element":
        k = int(re.findall(r"index=(\d+)", attributes)[0])
        return {index[1:]: value for index, value in operands[0].items() if index[0] == k}
    return operands[0]


def answer(text: str) -> dict[str, object]:
    header, *lines = text[text.index("ENTRY") :].partition("\n}")[0].splitlines()
    entry = header.split()[1].lstrip("%")
    held: dict[str, dict[Index, str]] = {}
    positions: dict[str, list[str]] = {}
    first: dict[str, int] = {}
    last: dict[str, int] = {}
    for time, line in enumerate(lines):
        root, name, shape, opcode, given, attributes = LINE.findall(line)[0]
        operands = [held[operand] for operand in re.findall(r"[\w.-]+", given) if opcode not in LEAVES]
        if opcode in PASS_ON:
            held[name] = passed_on(opcode, operands, attributes)
        elif opcode in COMPUTE and not shape.startswith(("(", "token")) and "input_output_alias" not in text:
            held[name] = {(): f"{entry}/{name}{{}}"}
            first[held[name][()]] = -1 if opcode == "parameter" else time
        else:
            return {"unsupported": "it knows only straight-line code on arrays"}
        for index, value in held[name].items():
            positions.setdefault(value, []).append(f"{entry}/{name}{{{','.join(map(str, index))}}}")
            last[value] = max(last.get(value, 0), len(lines) if root else time)
        for value in (value for operand in operands for value in operand.values()):
            last[value] = max(last[value], time)

    pairs = [(a, b) for a, b in combinations(first, 2) if first[a] < last[b] and first[b] < last[a]]
    partners = {value: sum(value in pair for pair in pairs) for value in first}
    return {
        "values": {value: {"positions": places} for value, places in positions.items()},
        "buffers": [],
        "interference": {"sequential": {"count": len(pairs), "partners": partners, "pairs": pairs}},
    }


for path in sys.stdin:
    print(json.dumps(answer(Path(path.rstrip("\n")).read_text(encoding="utf-8"))), flush=True)
