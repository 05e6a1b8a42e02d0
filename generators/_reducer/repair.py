"""From what a move left to a valid module."""

from collections.abc import Container

from hlocheck import hlo
from hlocheck.generators._reducer.moves import (
    Inapplicable,
    keep_operands,
    renumbered,
    reshape,
    set_operand_aliases,
)
from hlocheck.generators._rewrite import called_from, is_chained
from hlocheck.generators._shapes import has_pinned
from hlocheck.hlo import Alias, AliasConfig, Computation, Instruction, Module, Shape

_TAKE_ANY_PARAMETERS = frozenset({"call", "fusion", "async-start"})
_UNPACKING = ("parameter", "get-tuple-element")
_DESCRIBE_SIGNATURE = (
    "entry_computation_layout",
    "allow_spmd_sharding_propagation_to_parameters",
    "allow_spmd_sharding_propagation_to_output",
    "buffer_donor",
)


def repair(moved: Module, before: Module, spared: Container[Instruction]) -> Module:
    """Drop what no root needs, unless it is `spared` and XLA allows it, and bring shapes and header up to date."""
    computations = called_from(moved.entry)
    roles: dict[Computation, set[str]] = {computation: set() for computation in computations}
    for computation in computations:
        for instruction in computation.instructions:
            for callee in instruction.callees:
                roles[callee].add(instruction.opcode)
    kept: dict[Computation, list[int]] = {}
    for computation in computations:
        for instruction in computation.instructions:
            _follow_callee(instruction, kept)
        kept[computation] = _sweep(computation, roles[computation], spared)

    moved.computations = called_from(moved.entry)
    _make_names_unique(moved)
    moved.alias_config = AliasConfig(
        _fitting(renumbered(list(moved.alias_config), kept[moved.entry]), moved.entry)
    )
    if _signature(moved) != _signature(before):
        for name in _DESCRIBE_SIGNATURE:
            moved.attributes.pop(name, None)
    if moved.tables and not any(
        "stack_frame_id" in i.attributes.get("metadata", "") for i in moved.instructions()
    ):
        moved.tables = {}
    repaired = moved.clone()
    try:
        hlo.verify(repaired, shapes=False)
    except hlo.InvalidModule as error:
        raise Inapplicable from error
    if repaired.async_irregularity and not before.async_irregularity:
        raise Inapplicable
    if (faults := _broken_chains(repaired)) and faults > _broken_chains(before):
        raise Inapplicable
    if (pinned := _pinned_part(repaired)) and pinned != _pinned_part(before):
        raise Inapplicable
    return repaired


def _pinned_part(module: Module) -> list[object]:
    """XLA has many rules for buffer types, so what touches one either stays as it is or goes altogether."""
    holders = {instruction for instruction in module.instructions() if has_pinned(instruction.shape)}
    return [
        (
            i.path,
            i.opcode,
            i.shape,
            [o.name for o in i.operands],
            i.operand_aliases,
            i.is_root,
            module.entry.name,
        )
        for i in module.instructions()
        if holders and (i in holders or not holders.isdisjoint(i.operands))
    ]


def _broken_chains(module: Module) -> int:
    """Counts what XLA's verifier checks of operations in flight and ours does not.

    No move parts a start from its done, but a loop may carry a send or recv in its state.
    """
    faults = 0
    for instruction in module.instructions():
        if instruction.opcode == "async-start":
            wrapped = instruction.callees[0]
            faults += wrapped.root.opcode == "parameter"
            faults += sum(not i.is_root and i.opcode not in _UNPACKING for i in wrapped.instructions)
        elif instruction.opcode in ("send", "recv"):
            faults += [user.opcode for user in instruction.users] not in (
                ["tuple"],
                [instruction.opcode + "-done"],
            )
        elif instruction.opcode in ("send-done", "recv-done"):
            start = instruction.operands[0]
            is_own = start.opcode + "-done" == instruction.opcode
            is_own &= start.attributes.get("channel_id") == instruction.attributes.get("channel_id")
            faults += not is_own and start.opcode != "get-tuple-element"
    return faults


def _follow_callee(instruction: Instruction, kept: dict[Computation, list[int]]) -> None:
    """Pass the parameters that the callee still has, and return what it now returns."""
    if instruction.opcode == "async-update":
        reshape(instruction, instruction.operands[0].shape)
    if instruction.opcode not in _TAKE_ANY_PARAMETERS:
        return
    callee = instruction.callees[0]
    if len(kept[callee]) < len(instruction.operands):
        keep_operands(instruction, kept[callee])
        if instruction.opcode == "async-start":
            given = Shape.tuple_of(operand.shape for operand in instruction.operands)
            reshape(instruction, Shape.tuple_of([given, *instruction.shape.elements[1:]]))
    if instruction.opcode != "async-start" and not instruction.shape.is_compatible(callee.root.shape):
        reshape(instruction, callee.root.shape)
        set_operand_aliases(instruction, [])


def _sweep(computation: Computation, roles: set[str], spared: Container[Instruction]) -> list[int]:
    """Returns the former numbers of the parameters that stay."""
    is_strict = "fusion" in roles or "async-start" in roles
    has_fixed_parameters = not roles <= _TAKE_ANY_PARAMETERS
    needed = {computation.root}
    for instruction in reversed(computation.instructions):
        if (
            instruction in needed
            or (instruction.opcode == "parameter" and has_fixed_parameters)
            or (instruction in spared and not is_strict and not is_chained(instruction))
        ):
            needed.add(instruction)
            needed.update(instruction.operands)
    computation.instructions = [
        instruction for instruction in computation.instructions if instruction in needed
    ]
    for instruction in computation.instructions:
        if instruction.control_predecessors:
            instruction.control_predecessors = tuple(
                i for i in instruction.control_predecessors if i in needed
            )
    computation.parameters = [parameter for parameter in computation.parameters if parameter in needed]
    numbers = [parameter.number for parameter in computation.parameters]
    for number, parameter in enumerate(computation.parameters):
        parameter.number = number
    return numbers


def _make_names_unique(module: Module) -> None:
    taken = {instruction.name for instruction in module.instructions()}
    if len(taken) == module.instruction_count:
        return
    seen: set[str] = set()
    serial = 0
    for instruction in module.instructions():
        if instruction.name in seen:
            stem = instruction.name
            while instruction.name in taken:
                serial += 1
                instruction.name = f"{stem}.{serial}"
            taken.add(instruction.name)
        seen.add(instruction.name)


def _fitting(aliases: list[Alias], entry: Computation) -> list[Alias]:
    outputs = entry.root.shape.subshapes
    return [
        alias
        for alias in aliases
        if alias.output_index in outputs
        and outputs[alias.output_index]
        == entry.parameters[alias.parameter_number].shape.at(alias.parameter_index)
    ]


def _signature(module: Module) -> list[Shape]:
    return [instruction.shape for instruction in (*module.entry.parameters, module.entry.root)]
