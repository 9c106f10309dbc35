"""A range while Nsight Systems, or an ITT collector that does nothing, is attached."""

import json
import sys
from pathlib import Path

import ittapi

from benchmarks.loops import BLOCK, IN_TASK, ITT_BLOCK, NVTX_BLOCK, TWO_FIELDS, loop
from benchmarks.measuring import Case, beside, table
from support import ROOT, run, tools

_PAYLOAD = 'with nvtx.annotate("x", payload=128): pass'
_PAIRS = {
    "nsys": {
        "Nsight Systems, against nvtx.annotate": (loop(BLOCK), loop(NVTX_BLOCK)),
        "  two fields, against one payload": (loop(TWO_FIELDS), loop(_PAYLOAD)),
        "  in an asyncio task": (loop(BLOCK, IN_TASK), loop(NVTX_BLOCK)),
    },
    "itt": {"ITT collector, against ittapi.task": (loop(BLOCK), loop(ITT_BLOCK, ittapi=ittapi))},
}


def _rows(tool: str, command: list[object], **environment: object) -> list[list[str]]:
    run(*command, sys.executable, "-m", __name__, tool, Path.cwd(), env=environment, cwd=ROOT)
    return json.loads(Path("rows.json").read_text())


def main() -> None:
    table(
        ["Under a tool", "ns", "ratio"],
        *_rows("nsys", tools.nsys_command(Path("out").absolute())),
        *_rows("itt", [], INTEL_LIBITTNOTIFY64=tools.timing_collector()),
    )


if __name__ == "__main__":
    rows = []
    for name, (ours, peer) in _PAIRS[sys.argv[1]].items():
        ns, ratio = beside(Case(peer, count=10_000), Case(ours, count=10_000))
        rows.append([name, f"{ns:,.0f}", f"{ratio:.2f}"])
    Path(sys.argv[2], "rows.json").write_text(json.dumps(rows))
