"""Modes, with the built-in ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
from profstubs.context import modes
from support import block, recording


class Logging(ps.Mode):
    def __init__(self, label, log):
        self.label, self.log = label, log

    def on_start(self, span):
        self.log.append(f"{self.label} starts {span.name}")
        span.fields[self.label] = [modes.stack_len()]
        if self.label == "inner":
            block("own")

    def on_end(self, span):
        self.log.append(f"{self.label} ends {span.name}")


def test_modes_run_innermost_first_and_masked():
    log, shared = [], ps.annotate("x", given=1)
    with recording() as run:
        with Logging("outer", log), Logging("inner", log), shared:
            pass
        with shared:
            pass
    assert log == [
        *["inner starts x", "outer starts own", "outer ends own", "outer starts x"],
        *["inner ends x", "outer ends x"],
    ]
    assert [r.fields for r in run.all("x")] == [
        {"given": 1, "inner": "[1]", "outer": "[0]"},
        {"given": 1},
    ]


def test_sample_keeps_whole_subtrees_of_each_name():
    with recording() as run, ps.Sample(every=10), ThreadPoolExecutor(1) as pool:
        for i in range(25):
            with ps.annotate("step", i=i):
                block("child")
                pool.submit(block, "job").result()
                ps.mark("m")
            block("other")
    assert [r.fields["i"] for r in run.all("step")] == [0, 10, 20]
    assert [len(run.all(name)) for name in ("child", "job", "other")] == [3, 3, 3]
    assert len(run.trace.marks()) == 3
    with pytest.raises(ValueError, match="from 1 up"):
        ps.Sample(every=0)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (modes.ENABLED, {"value": "described", "tag": "[0]"}),
        (modes.SUBCLASSES_DISABLED, {"value": "plain", "tag": "[0]"}),
        (modes.ALL_DISABLED, {"value": "plain"}),
    ],
)
def test_the_disabled_states(state, expected):
    class Value:
        def __profstubs_describe__(self):
            return "described"

        def __repr__(self):
            return "plain"

    with (
        recording() as run,
        Logging("tag", []),
        modes.disabled(state),
        ps.annotate("x", value=Value()),
    ):
        pass
    assert run["x"].fields == expected


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_mode_that_raises_is_set_aside(hook):
    broken = type("Broken", (ps.Mode,), {hook: lambda self, span: 1 / 0})()
    with (
        pytest.warns(ps.ProfstubsWarning, match="Broken failed") as warned,
        recording() as run,
        broken,
    ):
        block(), block()
    assert len(warned) == 1
    assert [r.duration_ns is not None for r in run.ranges] == [True, True]
