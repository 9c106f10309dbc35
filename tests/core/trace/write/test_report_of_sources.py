"""What the report makes of the ranges that sources find."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import profstubs as ps
from support import MS, cli, recording

pytestmark = pytest.mark.usefixtures("quick_collections")


def library(source):
    names = {"__name__": "library", "time": time}
    exec(compile(source, "/site-packages/library.py", "exec"), names)
    return names


def test_thousands_of_functions_give_a_short_report_that_leads_with_the_slow_one():
    layers = "".join(f"def layer{i}(): layer{i + 1}()\n" for i in range(40))
    others = "".join(f"def other{i}(): pass\n" for i in range(3000))
    names = library(f"{layers}{others}def layer40(): time.sleep(0.5)")

    def main():
        for i in range(3000):
            names[f"other{i}"]()
        names["layer0"]()

    with recording(auto=True) as run:
        main()
    lines = run.trace.summary().splitlines()
    assert len(lines) < 40 and lines[3].startswith("layer40 (library)")
    rows = [(r.name, r.depth, r.folded_above) for r in run.trace.rows(fold=True)]
    assert rows[:3] == [(main.__qualname__, 0, 0), ("layer0", 1, 0), ("layer40", 2, 39)]
    assert "layer7 " in cli("report", "run", "--no-fold").stdout
    assert len(json.loads(cli("report", "run", "--json").stdout)["rows"]) > 3040


def test_nested_imports_are_folded_into_the_outermost():
    Path("outer_module.py").write_text("import inner_module")
    Path("inner_module.py").write_text("import time\ntime.sleep(0.1)")
    Path("program.py").write_text("import outer_module")
    report = cli("run", "--auto", "-o", "run", "program.py").stderr
    assert "import outer_module" in report and "inner_module" not in report
    first = ps.load("run").summarize().hotspots[0]
    assert first.name == "imports" and first.running_ns >= 100 * MS


def test_idle_threads_do_not_lead_and_a_wait_of_the_programs_does():
    names = library("def idle(event): event.wait()")

    def wait_for(future):
        future.result()

    event = threading.Event()
    with recording(sources="functions") as run, ThreadPoolExecutor(1) as pool:
        threads = [threading.Thread(target=names["idle"], args=[event]) for _ in range(5)]
        [thread.start() for thread in threads]
        wait_for(pool.submit(time.sleep, 0.1))
        event.set()
        [thread.join() for thread in threads]
    summary = run.trace.summarize(fold=True)
    [wait] = [row for row in summary.hotspots if row.name == "Condition.wait"]
    assert summary.idle_ns >= 450 * MS and 90 * MS <= wait.running_ns < summary.idle_ns
    assert "idle" not in [row.name for row in summary.rows]


def test_the_report_says_where_tracing_is_much_of_the_self_time(monkeypatch):
    def tiny():
        pass

    def caller():
        for _ in range(50_000):
            tiny()

    def sleeper():
        time.sleep(0.02)

    with monkeypatch.context() as patch:  # A fixed estimate is no large share on a slow machine.
        patch.setattr("profstubs.sources.functions.Functions.range_cost_ns", 100_000)
        with recording(functions=f"{__name__}.*") as run:
            caller()
            sleeper()
    report = " ".join(run.trace.summary(width=300).split())
    assert f"of the self time of {caller.__qualname__}" in report
    assert f"of the self time of {sleeper.__qualname__}" not in report
    with recording("retiring", sources="functions") as run:
        caller()
    [row] = [row for row in run.trace.rows() if row.name == caller.__qualname__]
    # From 3.12 on, a retired function costs nothing.
    assert (row.overhead_ns > 1000 * 50_000 // 100) == (sys.version_info < (3, 12))


def test_exports_have_what_the_report_has():
    def items():
        yield time.sleep(0.001)

    def tiny():
        pass

    with recording(sources="functions") as run:
        list(items())
        for _ in range(20_000):
            tiny()
    run.trace.export("trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sorted(e["name"] for e in events if e["ph"] in "XBbi") == sorted(run.names)
    assert run.trace.to_arrow()["name"].to_pylist() == run.names
    assert run.names.count(items.__qualname__) == 1 and tiny.__qualname__ not in run.names


def test_time_in_a_call_that_began_before_the_recording_is_said_to_be_in_no_row():
    def tiny():
        pass

    def rare():
        time.sleep(0.001)

    with recording(sources="functions", delay=0.1) as run:
        end = time.monotonic() + 0.7
        while time.monotonic() < end:
            for _ in range(100_000):
                tiny()
            rare()
    report = " ".join(run.trace.summary(width=300).split())
    assert "is in no row" in report and f"It includes {tiny.__qualname__}" in report
