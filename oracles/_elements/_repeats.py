"""Whether an update that runs on the result of an earlier one only writes the same again."""

from __future__ import annotations

from hlocheck.hlo import Computation, Instruction
from hlocheck.oracles._elements._equivalence import equivalent
from hlocheck.oracles._elements._graph import Graph, Node, Surroundings, leading_to

_IDEMPOTENT = ("maximum", "minimum", "and", "or")


def repeats(second: Instruction, base: int, first: Instruction, surroundings: Surroundings) -> bool:
    """Whether `second` gives the result of `first` both on its operand `base` and on that result."""
    graph = Graph(second, surroundings)
    result, given = graph.output(()), graph.operand(base, ())
    update = _behind_bitcasts(result)
    if update.opcode == "scatter":
        if not (update.instruction.shape.is_array and _is_idempotent(update.instruction.callees[0])):
            return False
    elif update.opcode != "dynamic-update-slice":
        return False
    updated, *others = update.operands
    return (
        _behind_bitcasts(updated) is given
        and updated.shape == update.shape
        and not leading_to([given], others)
        and equivalent(result, graph.resolve(None, first))
    )


def _behind_bitcasts(node: Node) -> Node:
    while node.opcode == "bitcast":
        node = node.operands[0]
    return node


def _is_idempotent(combiner: Computation) -> bool:
    root = combiner.root
    return root.opcode == "parameter" or (
        root.opcode in _IDEMPOTENT and all(operand.opcode == "parameter" for operand in root.operands)
    )
