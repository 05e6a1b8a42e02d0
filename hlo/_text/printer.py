"""Modules as HLO text that XLA reads: one instruction a line."""

import re
from collections.abc import Mapping

from hlocheck.hlo._ir import Computation, Instruction, Module

# Names that XLA's lexer would take for a keyword, a type, a number or dimension labels without a `%`.
_RESERVED = re.compile(
    r"ROOT|ENTRY|HloModule|true|false|inf|nan|maximal|replicated|manual|unknown|unreduced|shard_as|shard_like"
    r"|last_tile_dim_replicate|FileNames|FunctionNames|FileLocations|StackFrames|pred|token|opaque"
    r"|[su](1|2|4|8|16|32|64)|f(16|32|64)|f[468]e\w+|bf16|c(64|128)"
)
_KEYS_OF = {
    "while": ("condition", "body"),
    "select-and-scatter": ("select", "scatter"),
    "fusion": ("calls",),
    "async-start": ("calls",),
    "custom-call": ("called_computations",),
}


def to_text(module: Module) -> str:
    """The module as HLO text, which XLA and `parse` both read."""
    header = {"is_scheduled": "true"} if module.is_scheduled else {}
    if module.alias_config:
        header["input_output_alias"] = str(module.alias_config)
    parts = [f"HloModule {_name(module.name)}{_attributes(header)}{_attributes(module.attributes)}"]
    parts += ["\n".join([title, *rows]) for title, rows in module.tables.items()]
    parts += [_computation(computation, computation is module.entry) for computation in module.computations]
    return "\n\n".join(parts) + "\n"


def _computation(computation: Computation, is_entry: bool) -> str:
    lines = [f"{'ENTRY ' * is_entry}{_name(computation.name)} {{"]
    lines += [f"  {instruction_text(instruction)}" for instruction in computation.instructions]
    return "\n".join([*lines, "}" + _attributes(computation.attributes)])


def instruction_text(instruction: Instruction) -> str:
    opcode = instruction.opcode
    if opcode == "parameter":
        inside = str(instruction.number)
    else:
        inside = instruction.literal or ", ".join([_name(operand.name) for operand in instruction.operands])
    text = (
        f"{'ROOT ' * instruction.is_root}{_name(instruction.name)} = {instruction.shape} {opcode}({inside})"
    )
    if opcode == "get-tuple-element":
        text += f", index={instruction.number}"
    if instruction.callees:
        text += _attributes(_callees(instruction))
    if instruction.attributes:
        text += _attributes(instruction.attributes)
    if instruction.control_predecessors:
        earlier = ", ".join(_name(predecessor.name) for predecessor in instruction.control_predecessors)
        text += f", control-predecessors={{{earlier}}}"
    return text


def _callees(instruction: Instruction) -> dict[str, str]:
    names = [_name(callee.name) for callee in instruction.callees]
    keys: tuple[str, ...] = _KEYS_OF.get(instruction.opcode, ("to_apply",))
    if instruction.opcode == "conditional":
        is_two_way = instruction.operands[0].shape.element_type == "pred"
        keys = ("true_computation", "false_computation") if is_two_way else ("branch_computations",)
    elif len(names) > len(keys):
        keys = ("called_computations",)
    if keys[0] in ("branch_computations", "called_computations"):
        return {keys[0]: "{" + ", ".join(names) + "}"}
    return dict(zip(keys, names, strict=False))


def _attributes(attributes: Mapping[str, str]) -> str:
    return "".join([f", {key}={value}" for key, value in attributes.items()])


def _name(name: str) -> str:
    return f"%{name}" if _RESERVED.fullmatch(name) else name
