"""A range while Nsight Systems, or an ITT collector that does nothing, is attached."""

import json
import sys
from pathlib import Path

from benchmarks import loops
from benchmarks.measuring import Case, beside, table
from support import ROOT, run, tools

_PAIRS = {
    "nsys": {
        "Nsight Systems, against nvtx.annotate": (loops.block, loops.nvtx_block),
        "  two fields, against one payload": (loops.with_fields, loops.nvtx_with_payload),
        "  in an asyncio task": (loops.in_task, loops.nvtx_block),
    },
    "itt": {"ITT collector, against ittapi.task": (loops.block, loops.ittapi_block)},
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
