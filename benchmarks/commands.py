"""Each command on a small recording, start-up included, beside pyinstrument doing the like."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import Case, beside, table

_ROUNDS = 9
_PROGRAM = """
import profstubs as ps

for request in range(100):
    with ps.debug_info(tenant=request % 3), ps.annotate("handle", size=request):
        for name in ("query", "render"):
            with ps.annotate(name):
                sum(range(1000))
"""
_PSTATS = "import pstats; pstats.Stats('app.prof').sort_stats('cumtime').print_stats()"

_PEER_RUNS = ["-m", "pyinstrument", "app.py"]
_PEER_REPORTS = ["-m", "pyinstrument", "--load", "app.pyisession"]
_RUNS = ["run -o new --overwrite app.py", "run --auto -o new --overwrite app.py"]
_OTHERS = [
    *("report run", "report run --json", "report run --by tenant", "report run --flat"),
    *("report run --where size=17", "report run --slowest handle", "diff run run"),
    *(f"export run -o out.{suffix}" for suffix in ("html", "pftrace", "json", "parquet")),
    *("snapshot run -o copy", "doctor", "--help", "--version"),
]


def _python(*arguments: str) -> None:
    shutil.rmtree("copy", ignore_errors=True)
    with open(os.devnull, "w") as nowhere:
        subprocess.run([sys.executable, *arguments], stdout=nowhere, stderr=nowhere, check=True)


def _row(title: str, arguments: list[str], peer: list[str]) -> list[str]:
    ns, ratio = beside(
        Case(lambda _: _python(*peer), count=1),
        Case(lambda _: _python(*arguments), count=1),
        _ROUNDS,
    )
    return [title, f"{ns / 1e6:.0f}", f"{ratio:.2f}"]


def _ours(lines: list[str], peer: list[str]) -> list[list[str]]:
    return [_row(f"profstubs {x}", ["-m", "profstubs", *x.split()], peer) for x in lines]


def main() -> None:
    Path("app.py").write_text(_PROGRAM)
    _python("-m", "profstubs", "run", "-o", "run", "app.py")
    _python("-m", "pyinstrument", "-r", "pyisession", "-o", "app.pyisession", "app.py")
    _python("-m", "cProfile", "-o", "app.prof", "app.py")
    table(
        ["Running a program of 300 ranges", "ms", "ratio to pyinstrument app.py"],
        _row("python app.py", ["app.py"], _PEER_RUNS),
        _row("python -m cProfile app.py", ["-m", "cProfile", "app.py"], _PEER_RUNS),
        *_ours(_RUNS, _PEER_RUNS),
    )
    table(
        ["Reading its recording", "ms", "ratio to pyinstrument --load"],
        _row("python -c pass", ["-c", "pass"], _PEER_REPORTS),
        _row("pstats prints cProfile's", ["-c", _PSTATS], _PEER_REPORTS),
        *_ours(_OTHERS, _PEER_REPORTS),
    )
