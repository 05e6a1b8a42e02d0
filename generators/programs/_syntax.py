"""Reading and tidying the syntax tree of a program's body, in which no name is bound twice."""

from __future__ import annotations

import ast
import copy
from collections import Counter
from collections.abc import Iterator, Mapping

_MODULES = ("jax", "jnp", "lax", "np")


def blocks(tree: ast.Module) -> list[list[ast.stmt]]:
    """The statements of the program, and those of each function in it."""
    return [tree.body, *(node.body for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))]


def reads(tree: ast.AST) -> Counter[str]:
    return Counter(
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    )


def operands(node: ast.expr) -> list[ast.expr]:
    """The expressions that an expression is computed from. Subscripts and lambdas are not entered."""
    match node:
        case ast.Name() | ast.Lambda():
            return []
        case ast.Attribute(value) | ast.Subscript(value):
            parts = [value]
        case ast.Call(function, arguments):
            parts = [function, *arguments]
        case _:
            parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return [operand for part in parts for operand in _values(part)]


def _values(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Constant() | ast.Lambda():
            return []
        case ast.Name(name):
            return [] if name in _MODULES else [node]
        case ast.Attribute(attr="T"):
            return [node]
        case ast.Attribute() | ast.Tuple() | ast.List() | ast.Subscript(ast.Attribute(attr="at")):
            return operands(node)
    return [node]


def expressions(tree: ast.Module) -> Iterator[ast.expr]:
    """Each expression that may be an array, after those that contain it."""
    pending = [
        value
        for block in blocks(tree)
        for statement in reversed(block)
        if isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return) and statement.value
        for value in _values(statement.value)
    ]
    for node in pending:
        yield node
        pending += operands(node)


def replaced(tree: ast.Module, old: ast.AST, new: ast.AST) -> ast.Module:
    """A copy of the tree with one node exchanged."""
    return copy.deepcopy(tree, {id(old): copy.deepcopy(new)})


def substituted(tree: ast.Module, values: Mapping[str, ast.expr]) -> ast.Module:
    """A copy of the tree in which these names are read no more: their values stand in their places."""
    uses = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    return copy.deepcopy(tree, {id(use): copy.deepcopy(values[use.id]) for use in uses if use.id in values})


def spliced(tree: ast.Module, old: ast.stmt, new: list[ast.stmt]) -> ast.Module:
    """A copy of the tree with any number of statements in the place of one."""
    block = next(block for block in blocks(tree) if old in block)
    at = block.index(old)
    return copy.deepcopy(tree, {id(block): copy.deepcopy([*block[:at], *new, *block[at + 1 :]])})


def tidied(tree: ast.Module) -> ast.Module:
    """Without what nothing reads, assignments of tuples to tuples, and second names for one value."""
    while (tidier := _tidy_once(tree)) is not None:
        tree = tidier
    return tree


def _tidy_once(tree: ast.Module) -> ast.Module | None:
    read = reads(tree)
    for statement in (statement for block in blocks(tree) for statement in block):
        match statement:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)]) if not read[name]:
                return spliced(tree, statement, [])
            case ast.Assign([ast.Name(name)], ast.Name() as value):
                return substituted(tree, {name: value})
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs = zip(targets, values, strict=True)
                return spliced(tree, statement, [ast.Assign([one], value, lineno=0) for one, value in pairs])
            case ast.Assign([ast.Tuple() as targets]):
                if not any(read[node.id] for node in ast.walk(targets) if isinstance(node, ast.Name)):
                    return spliced(tree, statement, [])
    return None
