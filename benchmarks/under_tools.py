"""A range while Nsight Systems, or an ITT collector that does nothing, is attached."""

import json
import sys
from itertools import cycle
from pathlib import Path

import ittapi

import profstubs as ps
import profstubs_cuda.nvtx
from benchmarks.loops import BLOCK, IN_TASK, ITT_BLOCK, NVTX_BLOCK, TWO_FIELDS, loop
from benchmarks.measuring import Case, beside, table
from support import ROOT, run, tools

_PAYLOAD = 'with nvtx.annotate("x", payload=128): pass'
_NEW_INFO = 'with ps.debug_info(request=17), ps.annotate("x", tokens=128, user="alice"): pass'
_VARIED = 'with ps.annotate("x", user=next(users), path=next(paths)): pass'
_UNDER_INFO = """
def loop(count):
    with ps.debug_info(request=17):
        for _ in repeat(None, count):
            {}
"""
_TEXTS = {"users": cycle("u" * n for n in range(3, 14)), "paths": cycle("/" * n for n in range(60))}
_ITT_TASK = loop(ITT_BLOCK, ittapi=ittapi)

_PAIRS = {
    "nsys": {
        "Nsight Systems, against nvtx.annotate": (loop(BLOCK), loop(NVTX_BLOCK)),
        "  in an asyncio task": (loop(BLOCK, IN_TASK), loop(NVTX_BLOCK)),
        "  two fields and debug info, against one payload": (
            loop(TWO_FIELDS, _UNDER_INFO),
            loop(_PAYLOAD),
        ),
        "  the same, with new debug info each time": (loop(_NEW_INFO), loop(_PAYLOAD)),
        "  two texts whose lengths vary": (loop(_VARIED, **_TEXTS), loop(_PAYLOAD)),
        "  push and pop, against nvtx's": (
            loop('ps.range_push("x"); ps.range_pop()'),
            loop('nvtx.push_range("x"); nvtx.pop_range()'),
        ),
        "  a mark, against nvtx.mark": (loop('ps.mark("x")'), loop('nvtx.mark("x")')),
    },
    "itt": {
        "ITT collector, against ittapi.task": (loop(BLOCK), _ITT_TASK),
        "  in an asyncio task": (loop(BLOCK, IN_TASK), _ITT_TASK),
        "  two fields and debug info": (loop(TWO_FIELDS, _UNDER_INFO), _ITT_TASK),
        "  the same, with new debug info each time": (loop(_NEW_INFO), _ITT_TASK),
    },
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
    if sys.argv[1] == "nsys":
        label = profstubs_cuda.nvtx.label(ps.DEFAULT_DOMAIN, "x")
        floor = loop("push(()); pop(None, (), ())", push=label.push, pop=label.pop)
        _PAIRS["nsys"]["  NVTX's own push and pop, with no range of ours"] = floor, loop(NVTX_BLOCK)
    for name, (ours, peer) in _PAIRS[sys.argv[1]].items():
        ns, ratio = beside(Case(peer, count=10_000), Case(ours, count=10_000))
        rows.append([name, f"{ns:,.0f}", f"{ratio:.2f}"])
    Path(sys.argv[2], "rows.json").write_text(json.dumps(rows))
