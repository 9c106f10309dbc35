"""Reading large recordings: each figure is a whole command, start-up included."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import get_context
from statistics import median

import profstubs as ps
from benchmarks.measuring import table

_PHASES = [f"phase {i}" for i in range(3)]
_DUCKDB = """
import duckdb
duckdb.sql('''
    SELECT name, count(*), sum(duration_ns), sum(self_ns), max(duration_ns),
        quantile_disc(duration_ns, [0.5, 0.99])
    FROM 'out.parquet' GROUP BY name
''').fetchall()
"""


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


def _with_fields(count: int) -> None:
    for _ in range(count):
        with ps.annotate("step", loss=random.random(), phase="train", is_warm=True):
            pass


def _counter_samples(count: int) -> None:
    for _ in range(count):
        ps.counter("loss", random.random())


def _deep(count: int) -> None:
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(ps.annotate("level"))


def _coroutines(count: int) -> None:
    """Ten thousand at a time, so that each one's busy time is written far from its start."""

    @ps.annotate
    async def wait(turns: int) -> None:
        for _ in range(turns):
            await asyncio.sleep(0)

    async def client() -> None:
        for _ in range(count // 10_000):
            await wait(random.randint(1, 2))

    async def serve() -> None:
        await asyncio.gather(*(client() for _ in range(10_000)))

    asyncio.run(serve())


def _chain(count: int) -> None:
    """Each range is the child of the one before, which has ended."""
    state = ps.capture()
    for _ in range(count):
        with ps.restore(state), ps.annotate("tick"):
            state = ps.capture()


def _processes(count: int) -> None:
    with ps.annotate("main"), get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        pool.map(_requests, [count // 500] * 500, chunksize=1)


def _command(*arguments: str) -> tuple[float, float, float]:
    """Python's seconds, seconds of CPU, and peak memory in MB, with those arguments."""
    # A child's peak starts from that of its parent, so a small process stands in between.
    between = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)"
    )
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-Sc", between, sys.executable, *arguments])
    cpu_seconds, peak_mb = map(float, output.split())
    return time.perf_counter() - start, cpu_seconds, peak_mb


def _row(title: str, count: int, *arguments: str) -> list[str]:
    """The median of three runs, unless one takes long."""
    runs = [_command(*arguments)]
    runs += [_command(*arguments) for _ in range(2 if runs[0][0] < 2 else 0)]
    seconds, cpu_seconds, peak_mb = map(median, zip(*runs, strict=True))
    figures = f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{count / seconds:,.0f}", f"{peak_mb:,.0f}"
    return [f"{count:,} {title}", *figures]


def _rows(title: str, program: Callable[[int], None], count: int, *lines: str) -> list[list[str]]:
    with ps.profile("run"):
        program(count)
    os.sync()
    assert not ps.load("run").dropped
    rows = [_row(f"{title}: {x}", count, "-m", "profstubs", *x.split(), "run") for x in lines]
    shutil.rmtree("run")
    return rows


def main() -> None:
    questions = ["report", "report --where request=17", "report --by request"]
    questions += ["report --by thread"]
    questions += ["report --slowest handle", "report --where duration>20us --from 100ms"]
    exports = ["export -o out.pftrace", "export -o out.json", "export -o out.parquet"]
    page = "export -o out.html"
    table(
        ["Reading", "s", "CPU s", "ranges/s", "peak MB"],
        *_rows("ranges", _requests, 10, "report"),
        *_rows("ranges", _requests, 1_000_000, "report", *exports[:2]),
        *_rows("ranges", _requests, 10_000_000, *questions, *exports, page),
        _row("ranges: DuckDB sums that Parquet file", 10_000_000, "-c", _DUCKDB),
        *_rows("ranges", _requests, 100_000_000, *questions[:2]),
        *_rows("in 500 processes", _processes, 10_000_000, "report", exports[0]),
        *_rows("coroutines", _coroutines, 2_000_000, "report", exports[0]),
        *_rows("with three fields", _with_fields, 1_000_000, "report --where loss>0.5", *exports),
        *_rows("counter samples", _counter_samples, 1_000_000, exports[1]),
        *_rows("names", _distinct_names, 100_000, "report --json", "diff run"),
        *_rows("names", _distinct_names, 1_000_000, "report", exports[0], page),
        *_rows("in a chain", _chain, 1_000_000, "report"),
        *_rows("deep", _deep, 200_000, "report"),
    )
