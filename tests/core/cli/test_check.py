"""`doctor --check`, on a stranger's backend whose device is made of a clock."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

import profstubs as ps
from support import cli, refused

PLUGIN = """
import os, signal, time
import profstubs as ps

class Plain(ps.HostStubs):
    busy_until = 0
    enabled = lambda self: True
    mark = range_push = range_pop = lambda self, name=None: None

    def launch(self):
        self.busy_until = max(self.busy_until, time.perf_counter()) + 0.02

    def record(self):
        return ps.Event(0, max(self.busy_until, time.perf_counter()), time.perf_counter_ns())

    def synchronize(self):
        time.sleep(max(self.busy_until - time.perf_counter(), 0))

    def elapsed(self, start, end):
        self.synchronize()
        return (end.handle - start.handle) * 1e6

class Toy(Plain):
    versions = lambda self: {"toy driver": "7.1"}
    list_devices = lambda self: ["Toy 9"]

    def check_work(self):
        print("vendor's noise")
        yield self.launch
"""


def check(change="pass", *options, base="Toy", **more):
    """`python -m` finds the plugin in the current folder."""
    Path("toy-2.5.dist-info").mkdir()
    Path("toy-2.5.dist-info/METADATA").write_text("Name: toy-plugin\nVersion: 2.5\n")
    Path("toy-2.5.dist-info/entry_points.txt").write_text("[profstubs]\ntoy = toy\n")
    changed = f"class Changed({base}):\n{textwrap.indent(change, '    ')}\n"
    Path("toy.py").write_text(f"{PLUGIN}\n{changed}ps.register_methods('toy', Changed())")
    return cli("doctor", *options, **more)


def findings(change="pass", *options, **more):
    report = json.loads(check(change, "--json", *options, "--check", "toy", **more).stdout)
    [toy] = report["backends"]
    assert report["passed"] == (toy["result"] == "passed")
    return toy


def test_it_prints_the_times_and_the_versions():
    printed = check("pass", "--check", "Toy", env={"PROFSTUBS_EXCLUDE": "record"}).stdout
    assert printed.startswith(f"profstubs {ps.__version__}, Python {sys.version_info.major}.")
    for part in ("toy: passed", "toy-plugin 2.5, toy driver 7.1", "Toy 9", "timed: work on toy"):
        assert part in printed
    assert "noise" not in printed


def test_a_backend_with_only_the_eight_methods_is_timed_around_a_pause():
    [timing] = findings(base="Plain")["timings"]
    assert timing["work"] == "a pause" and timing["device_us"] >= 50_000


def test_a_backend_that_cannot_time_passes_with_a_range():
    toy = findings("untimed_reason = lambda self: 'It is a toy.'")
    assert toy["timings"] == [] and "It is a toy." in toy["reason"]


FAULTS = {
    "milliseconds": ("elapsed = lambda s, a, b: Toy.elapsed(s, a, b) / 1000", "times the host's"),
    "fast clock": ("elapsed = lambda s, a, b: Toy.elapsed(s, a, b) * 2", "times the host's"),
    "not a number": ("elapsed = lambda s, a, b: float('nan')", "no device time"),
    "host's clock": ("record = lambda s: ps.Event(0, time.perf_counter(), 0)", "times the host's"),
    "waits": ("record = lambda s: s.synchronize() or Toy.record(s)", "waited for the device"),
    "waits to poll": ("event_done = lambda s, e: s.synchronize() or True", "waited for the device"),
    "is never busy": ("event_done = lambda s, e: True", "waited for the device"),
    "raises on each device": ("on_each_device = lambda s, op: 1 / 0", "ZeroDivisionError"),
    "raises in a range": ("range_pop = lambda s: 1 / 0", "ZeroDivisionError"),
    "raises in its work": ("launch = lambda s: 1 / 0", "ZeroDivisionError"),
    "raises at import": ("1 / 0", "ZeroDivisionError"),
    "is killed": ("launch = lambda s: os.kill(os.getpid(), signal.SIGKILL)", "while timing work"),
    "exits": ("launch = lambda s: os._exit(0)", "It exited while timing work"),
    "dies at import": ("os._exit(3)", "status 3 while loading its plugin"),
    "dies at exit": ("__import__('atexit').register(os._exit, 3)", "status 3 while exiting"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_fails_if_a_backend(fault):
    change, reason = FAULTS[fault]
    assert reason in findings(change, status=1)["reason"]


def test_it_fails_if_a_backend_hangs():
    toy = findings("elapsed = lambda s, a, b: time.sleep(600)", "--timeout", "2s", status=1)
    assert "It did not finish in 2 s" in toy["reason"]


def test_a_backend_that_is_off_fails_only_if_it_is_named():
    assert findings("enabled = lambda s: False", status=1)["reason"] == "Its enabled() is false."
    report = json.loads(cli("doctor", "--check", "--json", status=None).stdout)
    assert {each["name"]: each["result"] for each in report["backends"]}["toy"] == "skipped"


def test_bad_options_are_refused():
    assert "Did you mean 'cuda'" in refused("doctor", "--check", "cdua")
    assert "not an amount" in refused("doctor", "--check", "--timeout", "soon")
