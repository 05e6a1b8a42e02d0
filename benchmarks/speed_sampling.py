"""Compares answers on a large module with the reference's, which could not give all pairs in time."""

from random import Random
from typing import cast

from hlocheck import hlo, optimized, reference


class _Earlier:
    """Stands for the set of what precedes an instruction. All such sets would not fit in memory."""

    def __init__(self, instruction: hlo.Instruction, places: dict[hlo.Instruction, int], name: str) -> None:
        self._instruction, self._places, self._name = instruction, places, name

    def __contains__(self, wanted: hlo.Instruction) -> bool:
        if wanted.parent is not self._instruction.parent:
            return False
        if self._name == "sequential":
            return self._places[wanted] < self._places[self._instruction] and not wanted.is_root
        seen, pending = set[hlo.Instruction](), [self._instruction]
        while pending and wanted not in seen:
            later = pending.pop()
            if self._places[later] > self._places[wanted]:
                new = {*later.operands, *later.control_predecessors} - seen
                seen |= new
                pending += new
        return wanted in seen


class _Ordering(reference.Ordering):
    def __init__(self, aliases: hlo.Aliases, name: hlo.OrderingName) -> None:
        self._places = {i: place for place, i in enumerate(aliases.dataflow.module.instructions())}
        super().__init__(aliases, name)

    def _find_earlier(self, instruction: hlo.Instruction) -> set[hlo.Instruction]:
        return cast(set[hlo.Instruction], _Earlier(instruction, self._places, self.name))


def differences(module: hlo.Module, pair_count: int) -> list[str]:
    """In all values and buffers, and in sampled pairs under each ordering, as matrix entries and as queries."""
    theirs = reference.Aliases(reference.Dataflow(module))
    expected, facts = hlo.describe(theirs.dataflow, theirs), optimized.Analysis().facts(module, hlo.Request())
    found = [] if facts.buffers == expected.buffers else ["buffers"]
    ours_by_name, theirs_by_name = (
        {name: value._replace(uses=sorted(value.uses or ())) for name, value in side.values.items()}
        for side in (facts, expected)
    )
    found += [
        name for name in ours_by_name | theirs_by_name if ours_by_name.get(name) != theirs_by_name.get(name)
    ]
    ours, rng = optimized.Aliases(optimized.Dataflow(module)), Random(0)
    for name, matrix in facts.interference.items():
        judge, single = _Ordering(theirs, name), optimized.Ordering(ours, name)
        values = [value for value in theirs.dataflow.values if str(value) in matrix.numbers]
        for _ in range(pair_count):
            # Distant values nearly always get the obvious answer, so most pairs are near each other.
            first, reach = rng.randrange(len(values)), rng.choice([3, 30, 300, len(values)])
            a, b = values[first], values[(first + rng.randint(1, reach)) % len(values)]
            if (
                not judge.may_interfere(a, b)
                == single.may_interfere(a, b)
                == matrix.interferes(str(a), str(b))
            ):
                found.append(f"{a} and {b} under the {name} ordering")
    return found
