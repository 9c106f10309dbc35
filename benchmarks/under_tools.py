"""A range while Nsight Systems, or an ITT collector that does nothing, is attached."""

import json
import sys
from pathlib import Path

from benchmarks import loops
from benchmarks.measuring import Case, best_ns, table
from support import ROOT, run, tools

_PEERS = {"nvtx.annotate": loops.nvtx_block, "ittapi.task": loops.ittapi_block}


def _row(tool: str, peer: str, command: list[object], **environment: object) -> list[str]:
    run(*command, sys.executable, "-m", __name__, peer, Path.cwd(), env=environment, cwd=ROOT)
    ours, theirs = json.loads(Path("times.json").read_text())
    return [tool, f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.2f}"]


def main() -> None:
    table(
        ["Under a tool", "ns", "peer", "its ns", "ratio"],
        _row("Nsight Systems", "nvtx.annotate", tools.nsys_command(Path("out").absolute())),
        _row("ITT collector", "ittapi.task", [], INTEL_LIBITTNOTIFY64=tools.timing_collector()),
    )


if __name__ == "__main__":
    loop_of = {"ours": loops.block, "peer": _PEERS[sys.argv[1]]}
    times = best_ns({name: Case(loop, count=20_000) for name, loop in loop_of.items()})
    Path(sys.argv[2], "times.json").write_text(json.dumps(list(times.values())))
