"""Real XLA as an analysis: the Python end of the adapter."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hlocheck import hlo
from hlocheck._processes import LineServer
from hlocheck._subjects.external import require_xla_dialect
from hlocheck._subjects.outgoing import Outgoing, is_kept_by_xla
from hlocheck._xla import build
from hlocheck._xla.failures import raise_if_failed

# The adapter limits CPU time itself. The wall clock only guards against one that is blocked.
_WALL_SECONDS_PER_CPU_SECOND = 10
_STARTUP_SECONDS = 30


class XlaAnalysis:
    takes_shared_computations = True

    def __init__(self, source: Path | None, timeout: float) -> None:
        self._server = LineServer([str(build.adapter(source))])
        self._timeout = timeout

    def facts(self, module: hlo.Module, request: hlo.Request) -> hlo.Facts:
        """Of a module with shared computations only the values: XLA's alias analysis needs a flat call graph."""
        flags = {
            "dataflow": not hlo.CallGraph(module).is_flat,
            "rows": request.pairs,
            "non-ssa": not request.ssa_form,
            "bitcast": request.bitcast_defines_value,
        }
        words = [*request.orderings, *(flag for flag, is_set in flags.items() if is_set)]
        outgoing = Outgoing(module)
        answer = self._ask(module, outgoing, " ".join(words), "alias analysis")
        values = {name: hlo.ValueFacts(**value) for name, value in answer["values"].items()}
        interference = {name: _interference(answer[name]) for name in request.orderings if name in answer}
        return outgoing.restore(hlo.Facts(module.name, values, answer.get("buffers"), interference))

    def insert_copies(self, module: hlo.Module) -> hlo.Module:
        """XLA's CopyInsertion, as it runs before scheduling. The result has no schedule."""
        sent = hlo.flatten(module)
        if not is_kept_by_xla(
            module.name
        ):  # It would print a name such as `s32` in a way that it cannot read.
            sent = sent.clone()
            sent.name = "module"
        copied = hlo.parse(self._ask(sent, Outgoing(sent), "copies", "copy insertion")["hlo"])
        copied.name = module.name
        return copied

    def close(self) -> None:
        """End the process now instead of at exit. A later request starts it again."""
        self._server.stop()

    def _ask(self, module: hlo.Module, outgoing: Outgoing, words: str, stage: str) -> Mapping[str, Any]:
        require_xla_dialect(module)
        seconds = min(self._timeout, _cpu_allowance(module))
        patience = _STARTUP_SECONDS + _WALL_SECONDS_PER_CPU_SECOND * seconds
        answer = self._server.ask(outgoing.text, patience, prefix=f"{seconds:f} {words}\t")
        raise_if_failed(answer, stage)
        return answer


def _cpu_allowance(module: hlo.Module) -> float:
    """Some hundred times what XLA needs, and yet little enough to shrink a module on which it spins."""
    positions = sum(len(instruction.shape.subshapes) for instruction in module.instructions())
    return 0.5 + (positions / 200) ** 2


def _interference(answer: Mapping[str, Any]) -> hlo.Interference:
    rows = [int(row, 16) for row in answer["rows"]] if "rows" in answer else None
    return hlo.Interference(answer["names"], answer["partners"], rows)
