"""Moves that remove a level of calls."""

from collections.abc import Iterator, Sequence

from hlocheck.generators._reducer.moves import Inapplicable, Move, insert, redirect, replaceable
from hlocheck.generators._rewrite import called_from
from hlocheck.hlo import Alias, AliasConfig, CallGraph, Computation, Instruction, Module


def hoists(module: Module) -> Iterator[Move]:
    """Make a callee the entry. The larger come first, as they are likelier to hold the failure."""
    graph = CallGraph(module)
    callees = {c for i in module.entry.instructions for c in i.callees if graph.is_control_flow(c)}
    sizes = {
        c: sum(len(inner.instructions) for inner in called_from(c))
        for c in module.computations
        if c in callees
    }
    for callee in sorted(sizes, key=lambda callee: -sizes[callee]):
        if sizes[callee] > 1 and not callee.attributes:
            yield _hoist, callee, False
            if [parameter.shape for parameter in callee.parameters] == [callee.root.shape]:
                yield _hoist, callee, True


def _hoist(module: Module, entry: Computation, donates: bool) -> None:
    """With its parameter donated, a body still writes its result where its state was."""
    leaves = entry.root.shape.array_indices if donates else ()
    module.entry = entry
    module.alias_config = AliasConfig(Alias(index, 0, index, "may-alias") for index in leaves)


def inlinings(module: Module) -> Iterator[Move]:
    for caller in replaceable(module):
        match caller.opcode:
            case "call" | "fusion":
                yield _inline, caller, caller.callees[0], caller.operands
            case "async-done":
                yield _inline, caller, caller.async_start.callees[0], caller.async_start.operands
            case "while":
                yield _inline, caller, caller.body, caller.operands
                yield _become_call, caller, caller.body, caller.operands[0]
                if len(caller.condition.instructions) > 2:
                    yield _inline, caller, caller.condition, caller.operands, caller.operands[0]
            case "conditional":
                for number, branch in enumerate(caller.callees):
                    yield _inline, caller, branch, [caller.operands[number + 1]]
                    yield _become_call, caller, branch, caller.operands[number + 1]
                if len(caller.callees) > 2:
                    yield from ((_drop_branch, caller, number) for number in range(len(caller.callees)))


def _inline(
    module: Module,
    caller: Instruction,
    callee: Computation,
    arguments: Sequence[Instruction],
    result: Instruction | None = None,
) -> None:
    """Run the callee once, in the caller's place."""
    if callee.attributes != caller.parent.attributes:
        raise Inapplicable  # It runs on another thread, as all that it calls must.
    copies = dict(zip(callee.parameters, arguments, strict=True))
    made = []
    for old in callee.instructions:
        if old.opcode != "parameter":
            copies[old] = old.clone([copies[operand] for operand in old.operands], old.callees)
            waits = (*caller.control_predecessors, *(copies[earlier] for earlier in old.control_predecessors))
            copies[old].control_predecessors = tuple(dict.fromkeys(waits))
            copies[old].users = old.users or ([caller] if old is callee.root and not result else [])
            made.append(copies[old])
    if made:
        insert(caller, made)
    result = result or copies[callee.root]
    if result in made and not caller.users and not caller.is_root:
        result.users = []
    redirect(caller.parent, {caller: result})


def _become_call(module: Module, caller: Instruction, callee: Computation, operand: Instruction) -> None:
    """For a failure that needs a computation around it, but not the loop or the choice."""
    caller.opcode, caller.operands, caller.callees, caller.attributes = "call", [operand], (callee,), {}


def _drop_branch(module: Module, conditional: Instruction, number: int) -> None:
    del conditional.operands[number + 1]
    conditional.callees = conditional.callees[:number] + conditional.callees[number + 1 :]
