"""The HLO intermediate representation, its text, and the interface of an analysis. No rule under test is here."""

from hlocheck.hlo._alias_config import Alias, AliasConfig
from hlocheck.hlo._analysis import Analysis, Follower, FollowsEdits, InsertsCopies, Unsupported
from hlocheck.hlo._assignment import Allocation, BufferAssignment, Slice
from hlocheck.hlo._builder import Builder
from hlocheck.hlo._call_graph import CallGraph
from hlocheck.hlo._edits import (
    Change,
    add_instruction,
    delete_instruction,
    insert_copy,
    remove_copy,
    replace_operand,
    replace_root,
)
from hlocheck.hlo._errors import HloError, InvalidModule, SourceError
from hlocheck.hlo._facts import Facts, Interference, OrderingName, Request, ValueFacts
from hlocheck.hlo._facts_json import MalformedFacts
from hlocheck.hlo._flatten import flatten
from hlocheck.hlo._ir import Computation, Instruction, Module, Position
from hlocheck.hlo._queries import Aliases, Buffer, CanShareBuffer, Dataflow, Ordering, Use, Value, describe
from hlocheck.hlo._shapes import Index, Shape
from hlocheck.hlo._text.files import load
from hlocheck.hlo._text.parser import parse
from hlocheck.hlo._text.printer import to_text
from hlocheck.hlo._verifier import verify

__all__ = [
    "Alias",
    "AliasConfig",
    "Aliases",
    "Allocation",
    "Analysis",
    "Buffer",
    "BufferAssignment",
    "Builder",
    "CallGraph",
    "CanShareBuffer",
    "Change",
    "Computation",
    "Dataflow",
    "Facts",
    "Follower",
    "FollowsEdits",
    "HloError",
    "Index",
    "InsertsCopies",
    "Instruction",
    "Interference",
    "InvalidModule",
    "MalformedFacts",
    "Module",
    "Ordering",
    "OrderingName",
    "Position",
    "Request",
    "Shape",
    "Slice",
    "SourceError",
    "Unsupported",
    "Use",
    "Value",
    "ValueFacts",
    "add_instruction",
    "delete_instruction",
    "describe",
    "flatten",
    "insert_copy",
    "load",
    "parse",
    "remove_copy",
    "replace_operand",
    "replace_root",
    "to_text",
    "verify",
]
