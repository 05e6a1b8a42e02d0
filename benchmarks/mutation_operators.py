"""Mutants of a Python file: each changes one operator, constant or statement."""

import ast
import csv
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from unittest import mock

_OPERATORS: dict[type, type] = {
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is, ast.In: ast.NotIn, ast.NotIn: ast.In,
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.And: ast.Or, ast.Or: ast.And,
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.FloorDiv, ast.FloorDiv: ast.Mult, ast.BitAnd: ast.BitOr,
    ast.BitOr: ast.BitAnd, ast.BitXor: ast.BitAnd, ast.LShift: ast.RShift, ast.RShift: ast.LShift,
}  # fmt: skip
_FUNCTIONS = {"any": "all", "all": "any", "min": "max", "max": "min", "reversed": "list"}
_NEVER_RUN = ("annotation", "returns")


@dataclass(frozen=True)
class Mutant:
    """`name` depends on the text of the line and not on its number, so it outlives edits elsewhere."""

    name: str
    path: Path
    line: int
    change: str
    tree: ast.Module = field(repr=False)
    old: ast.AST = field(repr=False)
    new: ast.AST = field(repr=False)

    @property
    def place(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}:{self.line}"

    def installed(self) -> AbstractContextManager[object]:
        """While this lasts, an import of the file gives the mutant.

        That changes the tree which the file's mutants share, so use it in a process of its own.
        """
        get_code = SourceFileLoader.get_code

        def mutated_code(loader: SourceFileLoader, name: str) -> Any:
            return self._compiled() if Path(loader.path).samefile(self.path) else get_code(loader, name)

        return mock.patch.object(SourceFileLoader, "get_code", mutated_code)

    def _compiled(self) -> Any:
        old, new = self.old, self.new

        class Swap(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> ast.AST:
                return ast.copy_location(new, old) if node is old else self.generic_visit(node)

        tree = ast.fix_missing_locations(Swap().visit(self.tree))
        assert isinstance(tree, ast.Module)
        return compile(tree, self.path, "exec")


def sample_of(mutants: Iterable[Mutant], names: Collection[str], size: int, seed: int) -> list[Mutant]:
    """Those named, or else some drawn by hash, so that an edit to one file leaves the rest of the sample as it was."""
    drawn = sorted(mutants, key=lambda mutant: hashlib.sha256(f"{seed} {mutant.name}".encode()).digest())
    return [mutant for mutant in drawn if mutant.name in names] if names else drawn[:size]


def equivalents_in(file_name: str) -> set[str]:
    """The names of the mutants that a table beside this file lists."""
    with Path(__file__).with_name(file_name).open(encoding="utf-8", newline="") as file:
        return {row["mutant"] for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


def mutants_of(path: Path) -> Iterator[Mutant]:
    text = path.read_text(encoding="utf-8")
    tree, lines, seen = ast.parse(text), text.splitlines(), Counter[str]()
    for node in _code(tree):
        for new in _variants(node):
            change = _described(node, new)
            key = f"{path.parent.name}/{path.name} {lines[node.lineno - 1].strip()} {change}"
            seen[key] += 1
            name = hashlib.sha256(f"{key} {seen[key]}".encode()).hexdigest()[:8]
            yield Mutant(name, path, node.lineno, change, tree, node, new)


def _described(old: ast.AST, new: ast.AST) -> str:
    match old, new:
        case ast.Constant(str(before)), ast.Constant(str(after)) if len(before.split()) > 1:
            return f"without {' '.join(word for word in before.split() if word not in after.split())}"
    return f"{ast.unparse(old)}  ->  {ast.unparse(new)}"


def _code(node: ast.AST) -> Iterator[Any]:
    """The nodes that bear on answers: not types, docstrings, the text of errors, or the names to export."""
    match node:
        case ast.Raise() | ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING")):
            return
        case ast.Assign([ast.Name(name)]) if name == "__all__" or name.istitle():
            return
    yield node
    for name, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and name not in _NEVER_RUN:
                yield from _code(child)


def _with(node: ast.AST, **fields: object) -> ast.AST:
    changed = copy(node)
    vars(changed).update(fields)
    return changed


def _variants(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Compare(ops=operators):
            for n, operator in enumerate(operators):
                yield _with(node, ops=[*operators[:n], _OPERATORS[type(operator)](), *operators[n + 1 :]])
        case ast.BoolOp(operator, values):
            yield _with(node, op=_OPERATORS[type(operator)]())
            for n in range(len(values)):
                others = values[:n] + values[n + 1 :]
                yield others[0] if len(others) == 1 else _with(node, values=others)
        case ast.BinOp(op=operator) if type(operator) in _OPERATORS:
            yield _with(node, op=_OPERATORS[type(operator)]())
        case ast.AugAssign(op=operator) if type(operator) in _OPERATORS:
            yield _with(node, op=_OPERATORS[type(operator)]())
            yield ast.Pass()
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            yield operand
        case ast.IfExp(_, body, otherwise):
            yield from (body, otherwise)
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield ast.Constant(value + 1)
        case ast.Constant(str(value)) if len(words := value.split()) > 1:
            yield from (ast.Constant(" ".join(words[:n] + words[n + 1 :])) for n in range(len(words)))
        case ast.Constant(str(value)):
            yield ast.Constant(f"XX{value}")
        case ast.Name(name, ast.Load()) if name in _FUNCTIONS:
            yield ast.Name(_FUNCTIONS[name], ast.Load())
        case ast.Break():
            yield ast.Continue()
        case ast.Continue():
            yield ast.Break()
        case ast.Expr(ast.Call() | ast.Yield() | ast.YieldFrom()):
            yield ast.Pass()
