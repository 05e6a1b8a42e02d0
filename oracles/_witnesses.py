"""Replays what the search found, and puts it into words. What does not replay is undecided, never a finding."""

from collections.abc import Callable, Iterable, Sequence

from hlocheck.hlo import Index, Instruction, OrderingName, Position
from hlocheck.oracles._collisions import Collision
from hlocheck.oracles._effects import Slot
from hlocheck.oracles._executor import Cells, Machine, Run, Task, Token
from hlocheck.oracles._semantics import Semantics
from hlocheck.oracles._unrolling import Choices, Read, Trips, Write, choices_for
from hlocheck.oracles._verdicts import Undecided, Witness

_LONGEST_ORDER_SHOWN = 12
NO_REPLAY = "the executor could not replay what the search found"


def name_of(position: Position, trips: Trips = ()) -> str:
    index = "{" + ",".join(map(str, position.index)) + "}" if position.index else ""
    trip = f" (trip {'.'.join(str(trip + 1) for trip in trips)})" if trips else ""
    return position.instruction.name + index + trip


def lay_out(semantics: Semantics, choices: Choices, ordering: OrderingName = "sequential") -> Run:
    return Run(semantics, ordering, lambda chooser, trips: choices.get((chooser, trips), 0))


def writing(run: Run, write: Write) -> tuple[Task, Token]:
    token = Token(write.position, write.trips)
    return _only(task for task in run.tasks if token in task.writes), token


def reading(run: Run, read: Read, source: Write) -> Task:
    """The task that makes the read, provided that value semantics gives it the source."""
    token = Token(source.position, source.trips)
    tasks = (task for task in run.tasks if task.instruction is read.reader and task.trips == read.trips)
    return _only(task for task in tasks if task.reads.get(read.slot) == token)


def _only(tasks: Iterable[Task]) -> Task:
    for task in tasks:
        return task
    raise Undecided(NO_REPLAY)


def replay(
    semantics: Semantics,
    ordering: OrderingName,
    collision: Collision,
    cells: Cells,
    spares: Callable[[Instruction, Slot, Index], bool],
    event: str = "",
) -> Witness:
    """Run the source, the intruder and the read in turn, each after only what it needs.

    `event` words the collision, if the caller knows more of it.
    """
    read, source, intruder, guards = collision
    run = lay_out(semantics, choices_for(*guards), ordering)
    (first, expected), (second, found) = writing(run, source), writing(run, intruder)
    last = reading(run, read, source)
    machine = Machine(run, cells, spares)
    machine.reach(first, found)
    machine.reach(second, found)
    is_overwritten = any(machine.memory.get(cell) == found for cell in cells(expected.position))
    machine.reach(last)
    if not is_overwritten or not any(wrong[:2] == (last, read.slot) for wrong in machine.misreads):
        raise Undecided(NO_REPLAY)

    writer = name_of(intruder.position, intruder.trips)
    victim = name_of(source.position, source.trips)
    event = event or f"{writer} overwrites {victim}, {_still_needed(read, source, second is last)}"
    order = [task for task in machine.executed if task.instruction]
    opening = [decisions_in(run, machine.executed), _order_in_words(order, (first, second, last))]
    text = sentence(*opening, event)
    return Witness(text, instructions_of(order), source.position, intruder.position, read.reader)


def _still_needed(read: Read, source: Write, by_intruder: bool) -> str:
    through = "" if read.position == source.position else f" through {name_of(read.position)}"
    if read.reader is None:
        return f"which the module returns{through}"
    reader = "it" if by_intruder else name_of(Position(read.reader), read.trips)
    verb = "needs" if read.reader.opcode.endswith("-done") else "reads"
    return f"which {reader} still {verb}{through}"


def _order_in_words(order: Sequence[Task], involved: Sequence[Task]) -> str:
    shown = [task for task in order if task.instruction and (task.reads or task in involved)]
    is_long = len(shown) > _LONGEST_ORDER_SHOWN
    words: list[str] = []
    for task in shown:
        word = task.instruction.name if task.instruction and (task in involved or not is_long) else "..."
        if word != "..." or (words and words[-1] != "..."):
            words.append(word)
    return "in the order " + " ".join(words) if len(words) > 1 else ""


def decisions_in(run: Run, executed: Iterable[Task]) -> str:
    """Such as "when w makes 2 trips and c takes b0". In a long run, what is decided by default is left out."""
    reached = set(executed)
    taken: dict[tuple[Instruction, Trips], int] = {}
    for task, option in run.decisions:
        if task in reached and task.instruction:
            key = (task.instruction, task.trips[:-1] if task.instruction.opcode == "while" else task.trips)
            taken[key] = taken.get(key, 0) + option
    phrases = []
    for (chooser, trips), option in taken.items():
        name = name_of(Position(chooser), trips)
        if chooser.opcode == "while":
            phrases.append((option, f"{name} makes {option or 'no'} trip{'s' * (option != 1)}"))
        else:
            taken_part = chooser.callees[option] if chooser.callees else chooser.operands[option + 1]
            phrases.append((option, f"{name} takes {taken_part.name}"))
    said = [phrase for option, phrase in phrases if option or len(phrases) <= 4]
    if len(said) < len(phrases):
        said.append(f"{'other ' * bool(said)}loops make no trips and conditionals take their first branch")
    return "when " + " and ".join(said) if said else ""


def sentence(*clauses: str) -> str:
    """A name keeps its case, so only an opening phrase is capitalized."""
    text = ", ".join(filter(None, clauses))
    return (text[0].upper() + text[1:] if text.startswith(("when ", "in the ", "the ")) else text) + "."


def instructions_of(tasks: Iterable[Task]) -> tuple[Instruction, ...]:
    return tuple(task.instruction for task in tasks if task.instruction)
