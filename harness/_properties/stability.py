"""The properties that an analysis agrees with itself: after edits, and under harmless rewrites."""

import zlib
from random import Random

from hlocheck import generators, hlo
from hlocheck._properties.differences import first_difference, in_order_of
from hlocheck._properties.trial import Trial
from hlocheck._subjects.outcome import Failure
from hlocheck._subjects.python import as_facts
from hlocheck._subjects.subject import with_every_value_compared
from hlocheck.hlo._facts import set_bits

_EDITS_BETWEEN_QUERIES = (2, 3)
_THOROUGH_INSTRUCTIONS = 400
_MOST_SEQUENCES = 40


def incremental(trial: Trial) -> Failure | None:
    analysis = trial.subject.analysis
    if not isinstance(analysis, hlo.FollowsEdits):
        raise hlo.Unsupported("it does not follow edits")
    # The edits depend on the module alone, so that a saved finding replays. A thorough trial tries more
    # sequences, which lets a shrunk module fail again though its edits are others.
    opcodes = " ".join(instruction.opcode for instruction in trial.module.instructions())
    sequences = min(_MOST_SEQUENCES, 1 + _THOROUGH_INSTRUCTIONS // trial.module.instruction_count)
    for number in range(sequences if trial.is_thorough else 1):
        if failure := _follow_edits(trial, analysis, Random(zlib.crc32(opcodes.encode()) + number)):
            return failure
    return None


def _follow_edits(trial: Trial, analysis: hlo.FollowsEdits, rng: Random) -> Failure | None:
    subject, module, request = trial.subject, trial.module.clone(), trial.answers.request
    follower = subject.call(lambda: analysis.follow(module))
    subject.call(lambda: follower.facts(request))  # Whatever it keeps can now go stale.
    edits: list[hlo.Change] = []
    for count in _EDITS_BETWEEN_QUERIES:
        for _ in range(count):
            if change := generators.random_edit(module, rng):
                edits.append(change)
                trial.outcome._premises.add("incremental")
                subject.call(lambda: follower.update(edits[-1]))
        updated = subject.call(lambda: with_every_value_compared(as_facts(follower.facts(request)), module))
        if difference := first_difference(updated, subject.facts(module, request)):
            steps = "; ".join(edit.description for edit in edits)
            message = f"{subject.name} updates its facts wrongly\nEdits: {steps}.\n"
            return Failure("incremental", "mismatch", message + difference.told("updated", "afresh"))
    return None


def invariance(trial: Trial) -> Failure | None:
    facts, name = trial.answers.facts, trial.subject.name
    renamed, old_names = _renamed(trial.module)
    reread = trial.subject.facts(hlo.parse(hlo.to_text(renamed)), trial.answers.request)
    trial.outcome._premises.add("invariance")
    if difference := first_difference(facts, _with_names(reread, old_names)):
        message = f"renaming, printing and parsing change the answers of {name}\n"
        return Failure("invariance", "mismatch", message + difference.told("before", "after"), "renaming")
    if all(c.root is c.instructions[-1] for c in trial.module.computations) and len(facts.interference) == 2:
        return _schedule_adds_nothing(facts, name)
    return None


def _schedule_adds_nothing(facts: hlo.Facts, name: str) -> Failure | None:
    """A schedule is one of the orders that the dependencies allow."""
    scheduled, free = facts.interference["sequential"], facts.interference["dependency"]
    if set(scheduled.names) == set(free.names):
        for a, row, free_row in zip(
            scheduled.names, scheduled.rows or (), in_order_of(scheduled.names, free), strict=False
        ):
            for number in set_bits(row & ~free_row):
                pair = f"{a} and {scheduled.names[number]} interfere under the sequential ordering only."
                return Failure(
                    "invariance", "mismatch", f"a schedule adds interference in {name}\n{pair}", "schedule"
                )
    return None


def _renamed(module: hlo.Module) -> tuple[hlo.Module, dict[str, str]]:
    """New names that sort against the written order, with the old path for each new one."""
    renamed, old_paths = module.clone(), {}
    countdown = iter(range(10**7 - 1, 0, -1))
    for computation, old_computation in zip(renamed.computations, module.computations, strict=True):
        computation.name = f"region_{next(countdown)}"
        for instruction, old in zip(computation.instructions, old_computation.instructions, strict=True):
            instruction.name = f"op_{next(countdown)}"
            old_paths[instruction.path] = old.path
    return renamed, old_paths


_PATH_LENGTH = len("region_1234567/op_1234567")


def _with_names(facts: hlo.Facts, old_paths: dict[str, str]) -> hlo.Facts:
    def old(name: str) -> str:
        path = name[:_PATH_LENGTH]
        return old_paths.get(path, path) + name[_PATH_LENGTH:]

    values = {
        old(name): hlo.ValueFacts(list(map(old, positions)), uses and list(map(old, uses)), phi, live_out)
        for name, (positions, uses, phi, live_out) in facts.values.items()
    }
    buffers = facts.buffers and [list(map(old, buffer)) for buffer in facts.buffers]
    interference = {
        ordering: hlo.Interference(list(map(old, answer.names)), answer.partners, answer.rows)
        for ordering, answer in facts.interference.items()
    }
    return hlo.Facts(facts.module, values, buffers, interference)
