"""How often `profstubs diff` is right, with five runs a side and the other core busy at random."""

import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import profstubs as ps
from benchmarks import scale
from benchmarks.measuring import table

_PROGRAMS = Path(__file__).with_name("diff_programs.py")
_CASES = ["compiler", "site", "service", "mailer", "mailer --auto"]
_ROUNDS, _RUNS = 4, 5
_LEAST_SHARE = 0.03  # Of the time, for a range to be chosen as the slow one.
_NEIGHBOUR = """
import os, random, time
parent = os.getppid()
while os.getppid() == parent:
    time.sleep(random.expovariate(1 / 3))
    end = time.monotonic() + random.expovariate(1 / 3)
    while time.monotonic() < end:
        sorted(random.random() for _ in range(50_000))
"""


def _profstubs(*arguments: object) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run(
        [sys.executable, "-m", "profstubs", *map(str, arguments)], capture_output=True
    )
    assert done.returncode in (0, 3), done.stderr
    return done


def _record(case: str, folder: str, *slowed: str) -> str:
    name, *options = case.split()
    _profstubs("run", "--repeat", _RUNS, "-o", folder, *options, _PROGRAMS, name, *slowed)
    return folder


def _findings(before: str, after: str) -> list[dict[str, object]]:
    done = _profstubs("diff", before, after, "--fail-above", "10%", "--json", "--limit", 1)
    return json.loads(done.stdout)["findings"]


def _steps(folder: str) -> list[str]:
    rows = ps.load(f"{folder}/run-1").rows(flat=True)
    least_ns = _LEAST_SHARE * sum(row.self_ns for row in rows)
    source = _PROGRAMS.read_text()
    annotated = (row for row in rows if row.module is None and f'step("{row.name}"' in source)
    return [row.name for row in annotated if row.total_ns >= least_ns]


def _trials(case: str) -> Counter[str]:
    """Plain and slowed batches take turns. Each plain one is the `before` of the next two."""
    tally = Counter[str]()
    before = _record(case, f"{case} 0")
    for number in range(1, _ROUNDS + 1):
        slowed = random.choice(_steps(before))
        findings = _findings(before, _record(case, f"{case} {number} {slowed}", slowed))
        tally["found and named"] += any(f["fails"] and f["name"] == slowed for f in findings)
        tally["another named too"] += any(f["name"] != slowed for f in findings)
        same = _record(case, f"{case} {number}")
        tally["false alarms"] += bool(_findings(before, same))
        before = same
    return tally


def _accuracy() -> None:
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOUR]) as neighbour:
        try:
            tallies = {case: _trials(case) for case in _CASES}
        finally:
            neighbour.kill()
    titles = ["false alarms", "found and named", "another named too"]
    rows = [
        [case, *(f"{t[title]} of {_ROUNDS}" for title in titles)] for case, t in tallies.items()
    ]
    whole = sum(tallies.values(), Counter[str]())
    rows.append(["all", *(f"{whole[title]} of {_ROUNDS * len(_CASES)}" for title in titles)])
    table(["The same code, and one range 25% slower", *titles], *rows)


def _speed() -> None:
    count = 10_000_000
    for side in ("before", "after"):
        with ps.profile(side):
            scale._requests(count)
    table(
        ["Reading", "s", "CPU s", "ranges/s", "peak MB"],
        scale._row("ranges: report", count, "-m", "profstubs", "report", "before"),
        scale._row("ranges a side: diff", count, "-m", "profstubs", "diff", "before", "after"),
    )


def main() -> None:
    _accuracy()
    _speed()
