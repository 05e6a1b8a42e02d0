"""Moves on what analyses mostly ignore: metadata, shardings, the header and names."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hlocheck.generators._reducer.moves import Move, drop_attributes
from hlocheck.generators._scope import stem_of
from hlocheck.hlo import Computation, Instruction, Module

_OPTIONAL = (
    "metadata", "sharding", "frontend_attributes", "backend_config", "statistics", "origin",
    "parameter_replication", "custom_call_has_side_effect", "operand_layout_constraints", "api_version",
)  # fmt: skip
_DEVICE_COUNTS = ("replica_count", "num_partitions")
_ROLES = {
    "while": "body",
    "conditional": "branch",
    "call": "callee",
    "fusion": "fused",
    "async-start": "wrapped",
}


def decorations(module: Module) -> Iterator[Move]:
    written = {name for instruction in module.instructions() for name in instruction.attributes}
    names = [name for name in _OPTIONAL if name in written]
    is_collective = not written.isdisjoint(
        ("replica_groups", "source_target_pairs", "channel_id", "sharding")
    )
    header = [name for name in module.attributes if not (is_collective and name in _DEVICE_COUNTS)]
    if len(names) + len(header) > 1:
        yield _strip, names, header
    yield from ((_strip, [name], []) for name in names)
    yield from ((_strip, [], [name]) for name in header)
    if module.is_scheduled:
        yield (_unschedule,)
    if any(computation.attributes for computation in module.computations):
        yield (_use_one_thread,)


def _strip(module: Module, names: Sequence[str], header: Sequence[str]) -> None:
    if "frontend_attributes" in names:
        names = [*names, "is_composite"]
    for instruction in module.instructions():
        drop_attributes(instruction, names)
    for name in header:
        del module.attributes[name]


def _unschedule(module: Module) -> None:
    module.is_scheduled = False


def _use_one_thread(module: Module) -> None:
    _strip(module, ["async_execution_thread"], [])
    for computation in module.computations:
        computation.attributes = {}


def with_tidy_names(module: Module) -> Module:
    """A copy in which each thing is named for its opcode or role, and numbered if there are several."""
    module = module.clone()
    roles = {module.entry: "main"}
    for instruction in module.instructions():
        for callee in instruction.callees:
            is_condition = instruction.opcode == "while" and callee is instruction.condition
            roles[callee] = "cond" if is_condition else _ROLES.get(instruction.opcode, "applied")
    named = [(c, roles.get(c, "unused")) for c in module.computations]
    everything: list[tuple[Computation | Instruction, str]] = [
        *named,
        *((i, stem_of(i.opcode)) for i in module.instructions()),
    ]
    totals, counts = Counter(stem for _, stem in everything), Counter[str]()
    for thing, stem in everything:
        counts[stem] += 1
        thing.name = f"{stem}{counts[stem]}" if totals[stem] > 1 else stem
    return module
