"""What a move is, and the surgery that moves have in common.

A move works on a throwaway copy, and sets operands, control predecessors, roots and the lists of instructions
directly; `repair` works out the rest afterwards. So `users` goes on showing the state before the move. An
instruction whose `users` is empty was dead already, or is new, and stays; one that only now falls unused goes.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from hlocheck.generators._rewrite import is_chained
from hlocheck.generators._shapes import TOKEN, braces, has_token, literal
from hlocheck.hlo import Alias, CallGraph, Computation, Instruction, Module, Shape

Move = tuple[Any, ...]
"""A function, then its arguments after the module. Instructions and computations among them stand for their copies."""

Pass = Callable[[Module], Iterator[Move]]

_MAX_LITERAL = 16
_MAX_BUILT_TUPLE = 5
_ALIASING = "output_to_operand_aliasing"
_DEPEND_ON_SHAPES = ("sharding", "origin", "operand_layout_constraints", "parameter_replication")


class Inapplicable(Exception):
    """The move would not give a valid module."""


def editable(module: Module) -> list[Computation]:
    """Callers first, and without what an async chain wraps, which must stay one instruction."""
    wrapped = {i.callees[0] for i in module.instructions() if i.opcode == "async-start"}
    return [computation for computation in reversed(module.computations) if computation not in wrapped]


def replaceable(module: Module) -> Iterator[Instruction]:
    """Users before their operands, because one removal then often takes many with it."""
    for computation in editable(module):
        yield from (i for i in reversed(computation.instructions) if not is_chained(i))


def insert(before: Instruction, made: Sequence[Instruction]) -> Instruction:
    """Write new instructions just before another. Returns the last."""
    instructions = before.parent.instructions
    place = instructions.index(before)
    instructions[place:place] = made
    return made[-1]


def stand_in(module: Module, computation: Computation, shape: Shape, name: str) -> list[Instruction]:
    """Instructions that need no others, the last of which has this shape."""
    if computation is module.entry and not has_token(shape):
        computation.parameters.append(
            Instruction(name, "parameter", shape, number=len(computation.parameters))
        )
        return computation.parameters[-1:]
    return source_of(shape, name)


def source_of(shape: Shape, name: str) -> list[Instruction]:
    if shape == TOKEN:
        return [Instruction(name, "after-all", shape)]
    if shape.is_tuple and shape.index_count <= _MAX_BUILT_TUPLE:
        parts = {element: source_of(element, name) for element in shape.elements}
        built = Instruction(name, "tuple", shape, [parts[element][-1] for element in shape.elements])
        return [*(instruction for part in parts.values() for instruction in part), built]
    if shape.is_array and not shape.dynamic_dimensions and shape.element_count > 0:
        if shape.element_count <= (_MAX_LITERAL if shape.element_type == "s32" else 1):
            return [Instruction(name, "constant", shape, literal=literal(shape))]
        if shape.element_type != "pred":
            return [Instruction(name, "iota", shape, attributes={"iota_dimension": "0"})]
    return [Instruction(name, "custom-call", shape, attributes={"custom_call_target": '"any"'})]


def redirect(computation: Computation, replacements: Mapping[Instruction, Instruction | None]) -> None:
    """Take instructions out. Their users get the replacements, and every order that ran through them stays."""
    waits: dict[Instruction, tuple[Instruction, ...]] = {}
    final: dict[Instruction, Instruction | None] = {}
    for instruction in computation.instructions:
        inherited = [earlier for operand in instruction.operands for earlier in waits.get(operand, ())]
        for earlier in instruction.control_predecessors:
            inherited += [*waits.get(earlier, ()), *filter(None, [final.get(earlier, earlier)])]
        instruction.control_predecessors = tuple(dict.fromkeys(inherited))
        if instruction in replacements:
            new = replacements[instruction]
            final[instruction] = final.get(new, new) if new else None
            waits[instruction] = instruction.control_predecessors
        else:
            instruction.operands = [final.get(operand) or operand for operand in instruction.operands]
    computation.root = final.get(computation.root) or computation.root
    computation.instructions = [i for i in computation.instructions if i not in replacements]


def replace(old: Instruction, made: Sequence[Instruction]) -> None:
    """Put the last of some new instructions in the place of `old`."""
    new = insert(old, made)
    if new.opcode != "parameter":
        new.control_predecessors, old.control_predecessors = old.control_predecessors, ()
    redirect(old.parent, {old: new})


def has_free_result(graph: CallGraph, computation: Computation) -> bool:
    """Whether the root may take another shape, since nothing but the module's caller looks at it."""
    while computation is not graph.module.entry:
        callers = graph.callers(computation)
        if len(callers) != 1 or callers[0].opcode not in ("call", "fusion") or callers[0].users:
            return False
        if not callers[0].is_root:
            return True
        computation = callers[0].parent
    return True


def reshape(instruction: Instruction, shape: Shape) -> None:
    if shape != instruction.shape:
        instruction.shape = shape
        drop_attributes(instruction, _DEPEND_ON_SHAPES)


def drop_attributes(instruction: Instruction, names: Sequence[str]) -> None:
    if any(name in instruction.attributes for name in names):
        instruction.attributes = {
            name: text for name, text in instruction.attributes.items() if name not in names
        }


def set_operand_aliases(instruction: Instruction, aliases: Sequence[Alias]) -> None:
    drop_attributes(instruction, [_ALIASING])
    if aliases:
        pairs = (
            f"{braces(*a.output_index)}: ({a.parameter_number}, {braces(*a.parameter_index)})"
            for a in aliases
        )
        instruction.attributes = {**instruction.attributes, _ALIASING: "{" + ", ".join(pairs) + "}"}


def renumbered(aliases: Sequence[Alias], kept: Sequence[int]) -> list[Alias]:
    """The aliases that are left when only some parameters, or operands, are."""
    numbers = {old: new for new, old in enumerate(kept)}
    return [
        a._replace(parameter_number=numbers[a.parameter_number])
        for a in aliases
        if a.parameter_number in numbers
    ]


def keep_operands(instruction: Instruction, kept: Sequence[int]) -> None:
    instruction.operands = [instruction.operands[number] for number in kept]
    drop_attributes(instruction, ["operand_layout_constraints"])
    set_operand_aliases(instruction, renumbered(instruction.operand_aliases, kept))
