"""A computation under construction, and the values that its next step may take."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from hlocheck.generators._shapes import INDEX, TOKEN, literal, tuple_of
from hlocheck.hlo import Computation, Instruction, Shape

Step = Callable[["Scope"], object]
"""Adds a few instructions. It is valid in any scope, because it makes the operands that it does not find."""

MAX_DEPTH = 5
_MAX_LITERAL = 16
_MAX_TUPLE_INDICES = 8
_STEMS = {"parameter": "p", "constant": "k", "get-tuple-element": "g", "tuple": "t", "conditional": "switch"}
_STEMS |= {"while": "w", "dynamic-update-slice": "dus", "dynamic-slice": "ds", "custom-call": "kernel"}
_STEMS |= {"after-all": "order", "bitcast-convert": "cast", "ragged-all-to-all": "exchange"}


def stem_of(opcode: str) -> str:
    """What to call an instruction. With a number after it, this must not spell a type such as `f16`."""
    return _STEMS.get(opcode) or opcode.rpartition("-")[2]


@dataclass(frozen=True)
class Plan:
    """What one module is made of.

    `nesting` lists blocks that are to be put inside one another, and last a step for the innermost.
    `late_steps` may follow a root.
    """

    shape: Shape
    steps: Sequence[Step]
    cumulative_weights: Sequence[float]
    late_steps: Sequence[Step]
    styles: frozenset[str]
    nesting: tuple[Step, ...]
    freshness: float
    length: int
    seed: int


class Block(NamedTuple):
    """The genes, and what is left of the planned nesting, that a step hands to a computation that it calls."""

    genes: Sequence[int] = ()
    nesting: tuple[Step, ...] = ()


@dataclass
class Draft:
    """What the scopes of one module share."""

    plan: Plan
    computations: list[Computation] = field(default_factory=list)
    callers: list[Instruction] = field(default_factory=list)
    taken: Container[str] = ()
    serial: int = 0

    def name(self, stem: str) -> str:
        self.serial += 1
        name = f"{stem}{self.serial}"
        return self.name(stem) if name in self.taken else name


@dataclass(eq=False, slots=True)
class Source:
    """Something to take as an operand: an instruction, or element `number` of the tuple `whole`."""

    shape: Shape
    tag: float
    weight: float
    instruction: Instruction | None
    whole: Source | None = None
    number: int = 0
    is_computed: bool = False
    is_used: bool = False


class Scope:
    def __init__(self, draft: Draft, computation: Computation, rng: Random, depth: int = 0) -> None:
        self.draft = draft
        self.plan = draft.plan
        self.computation = computation
        self.rng = rng
        self.depth = depth
        self.arrays: list[Source] = []
        self.tuples: list[Source] = []
        self.results: list[Source] = []
        self._by_shape: dict[Shape, list[Source]] = {}
        self._genes: list[int] = []
        self._handed_on: tuple[Step, ...] = ()

    def inner(self, stem: str) -> Scope:
        return Scope(self.draft, Computation(self.draft.name(stem)), self.rng, self.depth + 1)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def styled(self, style: str, probability: float = 1.0) -> bool:
        return self.rng.random() < probability and style in self.plan.styles

    def count(self, *usual: int) -> int:
        """How many operands, elements or branches to have."""
        return self.rng.choice(usual) + self.rng.choice((1, 1, 2, 3)) * self.styled("wide", 0.6)

    def run(self, block: Block) -> None:
        """Take one step for each gene, which seeds all of the step's choices. A gene of 0 is no step."""
        outer_rng, nesting = self.rng, block.nesting
        self._genes = list(reversed(block.genes))
        while self._genes:
            if gene := self._genes.pop():
                self.rng = Random(gene)
                [step] = self.rng.choices(self.plan.steps, cum_weights=self.plan.cumulative_weights)
                if (self.chance(0.5) or len(self._genes) <= len(nesting)) and nesting:
                    step, self._handed_on, nesting = nesting[0], nesting[1:], ()
                step(self)
        self.rng = outer_rng

    def block(self) -> Block:
        """Take some of the genes that follow. Were this step's gene 0, they would run here instead."""
        nesting, self._handed_on = self._handed_on, ()
        count = self.rng.choice((0, 1, 1, 2, 2, 3, 4)) + len(nesting) if self.depth < MAX_DEPTH else 0
        return Block([self._genes.pop() for _ in range(min(count, len(self._genes)))], nesting)

    def add(
        self,
        opcode: str,
        shape: Shape,
        operands: Iterable[Instruction] = (),
        callees: tuple[Computation, ...] = (),
        **attributes: str,
    ) -> Instruction:
        """Append an instruction that later steps do not see."""
        name = self.draft.name(stem_of(opcode))
        return self.computation.add(Instruction(name, opcode, shape, operands, attributes, callees))

    def define(
        self,
        opcode: str,
        shape: Shape,
        operands: Iterable[Instruction] = (),
        callees: tuple[Computation, ...] = (),
        **attributes: str,
    ) -> Instruction:
        """Append an instruction that later steps may use, and that the result should depend on."""
        instruction = self.add(opcode, shape, operands, callees, **attributes)
        self.results.append(self.offer(instruction, is_computed=True))
        return instruction

    def offer(self, instruction: Instruction, weight: float = 1.0, is_computed: bool = False) -> Source:
        source = Source(instruction.shape, self.rng.random(), weight, instruction, is_computed=is_computed)
        self._list(source)
        return source

    def forget_all_but(self, instruction: Instruction) -> None:
        """Leave the next step only this to take."""
        self.arrays, self.tuples, self._by_shape = [], [], {}
        self.offer(instruction)

    def _list(self, source: Source) -> None:
        shape = source.shape
        self._by_shape.setdefault(shape, []).append(source)
        if shape.is_tuple:
            if shape.index_count <= _MAX_TUPLE_INDICES:
                self.tuples.append(source)
            for number, element in enumerate(shape.elements):
                tag = source.tag * (number + 2) * 1009 % 1
                self._list(Source(element, tag, source.weight, None, source, number, source.is_computed))
        elif shape.dimensions and _size(shape) == _size(self.plan.shape):
            self.arrays.append(source)

    def parameter(self, shape: Shape, *, offered: bool = True) -> Instruction:
        number = len(self.computation.parameters)
        parameter = self.computation.add(Instruction(self.draft.name("p"), "parameter", shape, number=number))
        if offered:
            self.offer(parameter)
        return parameter

    def constant(self, shape: Shape, first: int) -> Instruction:
        if shape.element_count > _MAX_LITERAL:
            return self.add(
                "broadcast", shape, [self.constant(Shape(shape.element_type), first)], dimensions="{}"
            )
        constant = self.add("constant", shape)
        constant.literal = literal(shape, first)
        return constant

    def observe(self, operand: Instruction) -> None:
        """Add a side effect, which stays although nothing uses it, and keeps its callers too."""
        attributes = {"custom_call_target": '"log"', "custom_call_has_side_effect": "true"}
        self.add("custom-call", tuple_of(), [operand], (), **attributes)

    def tuple(self, elements: Sequence[Instruction]) -> Instruction:
        return self.add("tuple", tuple_of(*(element.shape for element in elements)), elements)

    def element(self, whole: Instruction, number: int) -> Instruction:
        """A get-tuple-element, mostly the one that is already there."""
        for user in whole.users:
            if user.opcode == "get-tuple-element" and user.number == number and self.chance(0.9):
                return user
        element = self.add("get-tuple-element", whole.shape.elements[number], [whole])
        element.number = number
        return element

    def sources(self, shape: Shape) -> list[Source]:
        return self._by_shape.get(shape, [])

    def choose(self, sources: Iterable[Source], avoid: Container[Instruction | None] = ()) -> Source | None:
        """Score each source alone, so that the choice stays the same when the shrinker deletes another."""
        salt, freshness = 1e3 + 1e6 * self.rng.random(), self.plan.freshness
        best, best_score = None, -1.0
        for source in sources:
            score = (source.tag * salt % 1) * source.weight * (1 if source.is_used else freshness)
            if score > best_score and source.instruction not in avoid:
                best, best_score = source, score
        return best

    def take(self, source: Source) -> Instruction:
        source.is_used = True
        if source.whole is not None:
            source.instruction = self.element(self.take(source.whole), source.number)
        assert source.instruction is not None
        return source.instruction

    def pick(self, shape: Shape, avoid: Container[Instruction | None] = ()) -> Instruction:
        """A value of this very shape."""
        source = self.choose(self.sources(shape), avoid)
        return self.take(source) if source else self.make(shape)

    def make(self, shape: Shape) -> Instruction:
        if shape.is_tuple:
            return self.tuple([self.pick(element) for element in shape.elements])
        made = self.add("after-all", TOKEN) if shape == TOKEN else self.constant(shape, self.rng.randrange(2))
        self.offer(made, 0.5).is_used = True
        return made

    def array(self, avoid: Container[Instruction | None] = ()) -> Instruction:
        """An array as large as the plan's."""
        source = self.choose(self.arrays, avoid)
        return self.take(source) if source else self.make(self.plan.shape)

    def index(self) -> Instruction:
        return self.pick(INDEX) if self.chance(0.8) else self.make(INDEX)

    def member(self, others: Container[Instruction | None] = ()) -> Instruction:
        """Something to put in a tuple beside `others`."""
        if self.styled("tokens", 0.25):
            return self.pick(TOKEN)
        if self.styled("scalars", 0.2):
            return self.pick(INDEX)
        if self.styled("nested-tuples", 0.25):
            source = self.choose(source for source in self.tuples if source.shape.index_count <= 4)
            if source and self.chance(0.6):
                return self.take(source)
            inner = self.tuple([self.array() for _ in range(self.rng.choice((0, 1, 1, 2, 2, 2)))])
            return self.tuple([inner]) if self.chance(0.25) else inner
        source = self.choose(self.arrays, others) if self.chance(0.7) else None
        return self.take(source) if source else self.array()

    def members(self) -> list[Instruction]:
        members: list[Instruction] = []
        for _ in range(self.count(1, 2, 2, 2, 2, 3)):
            members.append(self.member(members))
        return members

    def some_tuple(self) -> Instruction:
        source = self.choose(self.tuples)
        if self.chance(0.5) and source:
            return self.take(source)
        made = self.tuple(self.members())
        self.offer(made, 0.3)
        return made

    def state(self) -> Instruction:
        """What to hand to control flow. Threaded, that is what came in, or came out of the last caller."""
        if self.styled("threaded", 0.7):
            callers = [s for s in self.results if s.instruction in self.draft.callers]
            if callers and callers[-1].shape.index_count <= _MAX_TUPLE_INDICES:
                return self.take(callers[-1])
            if self.depth and self.computation.parameters:
                return self.computation.parameters[0]
        return self.value()

    def value(self) -> Instruction:
        """An array or a tuple, and now and then whatever else a tuple may hold."""
        return self.some_tuple() if self.styled("tuples", 0.6) else self.member()


def _size(shape: Shape) -> tuple[str, int]:
    return shape.element_type, shape.element_count
