"""The time to import, and the disk and memory that a long recording takes."""

import os
import sys
import sysconfig
from pathlib import Path

from benchmarks.measuring import ROUNDS, table
from support import ROOT, python, run

_RANGES = 10_000_000
_IMPORT = "import site, time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def _import_ms(*modules: str) -> list[float]:
    # With -S, as in a clean environment: this one's .pth files import much that pluggy needs.
    path = {"PYTHONPATH": os.pathsep.join([str(ROOT), sysconfig.get_path("purelib")])}
    rounds = [
        [
            float(run(sys.executable, "-Sc", _IMPORT.format(name), env=path).stdout)
            for name in modules
        ]
        for _ in range(ROUNDS)
    ]
    return [min(seconds) * 1000 for seconds in zip(*rounds, strict=True)]


def main() -> None:
    ours, pluggy = _import_ms("profstubs", "pluggy")
    growth_kb = python(f"""
        def status(field):
            lines = open("/proc/self/status").read().splitlines()
            return next(int(line.split()[1]) for line in lines if line.startswith(field))

        before = status("VmRSS")
        with ps.profile("run"):
            for _ in range({_RANGES}):
                with ps.annotate("x"):
                    pass
        print(status("VmHWM") - before)
    """).stdout
    size = sum(file.stat().st_size for file in Path("run").iterdir())
    table(
        ["Footprint", ""],
        ["import profstubs", f"{ours:.1f} ms"],
        ["import pluggy", f"{pluggy:.1f} ms"],
        ["  ratio", f"{ours / pluggy:.2f}"],
        ["Disk for a plain range", f"{size / _RANGES:.1f} bytes"],
        [f"Peak memory growth over {_RANGES:,} ranges", f"{int(growth_kb) / 1000:.1f} MB"],
    )
