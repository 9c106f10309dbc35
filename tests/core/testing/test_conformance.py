"""The conformance suite passes good backends, and catches each fault of a bad one."""

import time

import pytest

import profstubs as ps
from profstubs.testing import CapturingStubs, Conformance
from support.devices import ClockDevice, PollingDevice


class TestCapturingStubs(Conformance):
    make_stubs = CapturingStubs


class TestClockDevice(Conformance):
    make_stubs = PollingDevice

    def queue_work(self, stubs):
        stubs.launch(120)

    def open_ranges(self, stubs):
        return list(stubs.stack())


FAULTS = {
    "microseconds": {"elapsed": lambda s, a, b: PollingDevice.elapsed(s, a, b) / 1000},
    "record_does_not_wait": {"record": lambda s: s.synchronize() or PollingDevice.record(s)},
    "one_name": {"record": lambda s: ps.Event(0, 0, 0, object())},
    "synchronize_waits": {"synchronize": lambda s: None},
    "pops_balance": {"range_pop": lambda s: None},
    "opened_and_closed": {"begin_range": lambda s, span: s.range_push(span.name)},
    "in_microseconds": {"elapsed": lambda s, a, b: PollingDevice.elapsed(s, a, b) * 2},
    "elapsed_does": {"elapsed": lambda s, a, b: (b.handle - a.handle) / 1000},
    "own_stack": {"stack": lambda s: vars(s).setdefault("shared", [])},
    "any_name": {"mark": lambda s, name: name.encode()},
    "restores": {"on_each_device": lambda s, op: [op(s.device) for s.device in (0, 1)]},
    "host_time": {"record": lambda s: ps.Event(0, 0, time.time_ns())},
    "suspended": {"begin_range": lambda s, span: s.range_push(span.name) or s.range_pop},
    "thousands": {
        "release_event": lambda s, e: None,
        "__init__": lambda s: ClockDevice.__init__(s, 64),
    },
}


@pytest.mark.filterwarnings("ignore::profstubs.ProfstubsWarning")
@pytest.mark.parametrize("fault", FAULTS)
def test_the_conformance_suite_catches(fault):
    suite = type(
        "Suite", (TestClockDevice,), {"make_stubs": type("Faulty", (PollingDevice,), FAULTS[fault])}
    )
    [test] = [name for name in dir(suite) if name.startswith("test_") and fault in name]
    with pytest.raises((AssertionError, UnicodeError)):
        getattr(suite(), test)()
