"""Reading large recordings: each figure is a whole command, start-up included."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

import profstubs as ps
from benchmarks.measuring import table

_PHASES = [f"phase {i}" for i in range(3)]


def _requests(count: int) -> None:
    """Requests of ten ranges, in three levels, with debug info and a field on each request."""
    for request in range(count // 10):
        with ps.debug_info(request=request), ps.annotate("handle", size=request % 100):
            for phase in _PHASES:
                with ps.annotate(phase):
                    for name in ("queue", "compute"):
                        with ps.annotate(name):
                            pass


def _distinct_names(count: int) -> None:
    for i in range(count):
        with ps.annotate(f"name {i}"):
            pass


def _deep(count: int) -> None:
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(ps.annotate("level"))


def _command(*arguments: str) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    # A child's peak starts from that of its parent, so a small process stands in between.
    between = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", between, sys.executable, "-m", "profstubs", *arguments]
    start = time.perf_counter()
    peak_kb = int(subprocess.check_output(command))
    return time.perf_counter() - start, peak_kb / 1000


def _rows(title: str, program: Callable[[int], None], count: int, *lines: str) -> list[list[str]]:
    with ps.profile("run"):
        program(count)
    os.sync()
    rows = []
    for line in lines:
        seconds, peak_mb = _command(*line.split(), "run")
        figures = [f"{seconds:.1f}", f"{count / seconds:,.0f}", f"{peak_mb:,.0f}"]
        rows.append([f"{count:,} {title}: {line}", *figures])
    shutil.rmtree("run")
    return rows


def main() -> None:
    questions = ["report", "report --where request=17", "report --by request"]
    exports = ["export -o out.json", "export -o out.parquet"]
    table(
        ["Reading", "s", "ranges/s", "peak MB"],
        *_rows("ranges", _requests, 1_000_000, "report", exports[0]),
        *_rows("ranges", _requests, 10_000_000, *questions, *exports),
        *_rows("names", _distinct_names, 1_000_000, "report"),
        *_rows("deep", _deep, 10_000, "report"),
    )
