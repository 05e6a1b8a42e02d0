"""Whether two arrays are the same computation on the same operands."""

from __future__ import annotations

from collections.abc import Hashable

from hlocheck.hlo import Computation, Instruction
from hlocheck.oracles._elements._graph import Node
from hlocheck.oracles._elements._maps import is_modelled

_ANNOTATIONS = ("metadata", "backend_config", "frontend_attributes", "sharding", "statistics", "origin")


def is_function_of_operands(node: Node) -> bool:
    if node.opcode == "custom-call":
        return False
    return is_modelled(node) or node.opcode == "iota" or (node.opcode == "constant" and not is_elided(node))


def is_elided(constant: Node) -> bool:
    """Dumps leave out the elements of large constants."""
    return "..." in constant.instruction.literal


def equivalent(left: Node, right: Node) -> bool:
    pending, seen = [(left, right)], set()
    while pending:
        pair = pending.pop()
        a, b = map(_source, pair)
        if a is b or (a, b) in seen:
            continue
        seen.add((a, b))
        if not (is_function_of_operands(a) and a.index == b.index and len(a.operands) == len(b.operands)):
            return False
        if _operation(a.instruction) != _operation(b.instruction):
            return False
        pending.extend(zip(a.operands, b.operands, strict=True))
    return True


def is_fixed(node: Node) -> bool:
    """Whether the array is the same in every run: nothing but constants flows into it."""
    pending, seen = [node], set()
    while pending:
        node = _source(pending.pop())
        if node not in seen:
            seen.add(node)
            if node.opcode != "constant" and not is_function_of_operands(node):
                return False
            pending.extend(node.operands)
    return True


def _source(node: Node) -> Node:
    while node.opcode == "operand" or (node.opcode == "copy" and node.operands[0].shape == node.shape):
        node = node.outside if node.opcode == "operand" else node.operands[0]
    return node


def _operation(instruction: Instruction) -> Hashable:
    attributes = frozenset(item for item in instruction.attributes.items() if item[0] not in _ANNOTATIONS)
    callees = tuple(map(_body, instruction.callees))
    return instruction.opcode, instruction.shape, instruction.number, instruction.literal, attributes, callees


def _body(computation: Computation) -> Hashable:
    places = {instruction: place for place, instruction in enumerate(computation.instructions)}
    return places[computation.root], *((_operation(i), *map(places.get, i.operands)) for i in places)
