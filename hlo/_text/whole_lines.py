"""A shortcut for instructions as XLA prints them, one a line. It declines all else, and reports no errors."""

import re

from hlocheck.hlo._errors import SourceError
from hlocheck.hlo._ir import NO_ATTRIBUTES, Instruction
from hlocheck.hlo._shapes import Shape
from hlocheck.hlo._text.attributes import CALLEE_KEYS, Attributes, Callee, in_callee_order
from hlocheck.hlo._text.scanner import NAME, STRING, Scanner

_SHAPE = r"[a-z][a-z0-9]*+\[[^ \n]*+|\([^\n]*?\)(?= [%A-Za-z_])"
_PARENTHESIZED = (
    r"[^()\n]*+(?:\([^()\n]*+(?:\([^()\n]*+(?:\([^()\n]*+\)[^()\n]*+)*+\)[^()\n]*+)*+\)[^()\n]*+)*+"
)
LINE = re.compile(
    rf"\n[ \t]*+(ROOT )?%?({NAME}) = ({_SHAPE}) ([a-z][a-z0-9\-]*+)\(({_PARENTHESIZED})\)([^\n]*+)(?=\n\s*+[^,/{{])"
)
_TYPED_OPERAND = re.compile(rf"({_SHAPE}) %?({NAME})(?:, |\Z)")
_INDEX_COMMENT = re.compile(r"/\*index=[0-9]+\*/")
_BRACED = rf"""\{{(?:[^{{}}()"/]++|{STRING}|\{{(?:[^{{}}()"/]++|{STRING})*+\}})*+\}}"""
_ATTRIBUTE = re.compile(rf", ([a-z_]++)=({_BRACED}|{STRING}|[\w.%>\-]++)(?=, |\Z)", re.ASCII)
_CALLEE = re.compile(rf"%?({NAME})")
_PLAIN_LITERAL = re.compile(r"[\w.+\-]+", re.ASCII)


class WholeLines:
    """Shapes and attribute lists repeat, so each distinct text is read once."""

    def __init__(self) -> None:
        self._shapes: dict[str, Shape | None] = {}
        self._attributes: dict[str, Attributes | None] = {"": Attributes(NO_ATTRIBUTES)}

    def read(
        self, line: re.Match[str], scope: dict[str, Instruction]
    ) -> tuple[Instruction, Attributes] | None:
        _, name, shape_text, opcode, inside, tail = line.groups()
        shape = self._shapes.get(shape_text) or self._shape(shape_text)
        attributes = self._attributes.get(tail) or self._read_attributes(tail)
        if shape is None or attributes is None:
            return None
        text, _, tuple_index, _ = attributes
        if (tuple_index is not None) != (opcode == "get-tuple-element"):
            return None
        if opcode == "parameter":
            if not _is_number(inside):
                return None
            return Instruction(name, opcode, shape, (), text, (), int(inside)), attributes
        if opcode == "constant":
            if not _PLAIN_LITERAL.fullmatch(inside):
                return None
            return Instruction(name, opcode, shape, (), text, (), 0, inside), attributes
        operands = self._operands(inside, scope)
        if operands is None:
            return None
        return Instruction(name, opcode, shape, operands, text, (), tuple_index or 0), attributes

    def _shape(self, text: str) -> Shape | None:
        if text not in self._shapes:
            scanner = Scanner(text, "")
            try:
                shape = scanner.shape()
                self._shapes[text] = shape if scanner.at_end() else None
            except SourceError:
                self._shapes[text] = None
        return self._shapes[text]

    def _operands(self, text: str, scope: dict[str, Instruction]) -> list[Instruction] | None:
        if "/" in text:
            text = _INDEX_COMMENT.sub("", text)
        try:
            if "[" not in text:
                return [scope[name.removeprefix("%")] for name in text.split(", ")] if text else []
            operands, offset = [], 0
            while typed := _TYPED_OPERAND.match(text, offset):
                operand, shape = scope[typed[2]], self._shape(typed[1])
                if shape is None or not shape.is_compatible(operand.shape):
                    return None
                operands.append(operand)
                offset = typed.end()
            return operands if offset == len(text) else None
        except KeyError:
            return None

    def _read_attributes(self, tail: str) -> Attributes | None:
        text: dict[str, str] = {}
        offset = 0
        while (attribute := _ATTRIBUTE.match(tail, offset)) and attribute[1] not in text:
            text[attribute[1]] = attribute[2]
            offset = attribute.end()
        index = text.pop("index", None)
        if offset != len(tail) or "literal" in text or not (index is None or _is_number(index)):
            return None
        callees: dict[str, list[Callee]] = {}
        for key in text.keys() & CALLEE_KEYS:
            callee = _CALLEE.fullmatch(text.pop(key))
            if callee is None or key.endswith("computations"):
                return None
            callees[key] = [callee[1]]
        read = Attributes(text, in_callee_order(callees), None if index is None else int(index))
        self._attributes[tail] = read
        return read


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 18
