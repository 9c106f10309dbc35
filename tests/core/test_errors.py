"""What a signal handler raises inside one of our guards is the program's, as with a timeout."""

import gc
import signal
from functools import partial

import pytest

import profstubs as ps
from profstubs.sources import registry
from profstubs.testing import CapturingStubs, listening
from support import recording


def on_signal(*_):
    raise TimeoutError("deadline")


class Deadline:
    def __call__(self, number, frame):
        del number, frame
        raise TimeoutError("deadline")


@pytest.fixture(params=[on_signal, partial(on_signal, 1), Deadline(), Deadline().__call__])
def signal_once(request):
    before, signals = signal.signal(signal.SIGUSR1, request.param), [signal.SIGUSR1]
    yield lambda *_: signal.raise_signal(signals.pop()) if signals else None
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("where", ["open", "close", "record"])
def test_a_backend_is_not_blamed(signal_once, where):
    class Stubs(CapturingStubs):
        def begin_range(self, span):
            where == "open" and signal_once()
            close = super().begin_range(span)
            return lambda: (close(), where == "close" and signal_once())

        def record(self):
            where == "record" and signal_once()
            raise ps.EventUnavailableError

        def untimed_reason(self):
            return None

    with listening(Stubs()) as stubs, recording():
        with pytest.raises(TimeoutError), ps.annotate("first"):
            pass
        with ps.annotate("later"):
            pass
    assert stubs.names[-1] == "later"


def test_a_mode_is_not_blamed(signal_once):
    class Label(ps.Mode):
        def on_start(self, span):
            signal_once()
            span.fields["seen"] = True

    with recording() as run, Label():
        with pytest.raises(TimeoutError), ps.annotate("first"):
            pass
        with ps.annotate("later"):
            pass
    assert run["later"].fields == {"seen": True}


@pytest.mark.parametrize("use", ["field", "counter", "error"])
def test_a_value_is_not_blamed(signal_once, use):
    class Slow(Exception):
        __repr__ = __str__ = __float__ = signal_once

    with recording(), pytest.raises(TimeoutError), ps.annotate("x"):
        if use == "error":
            raise Slow
        ps.counter("x", Slow()) if use == "counter" else ps.set_fields(value=Slow())


def test_a_source_is_not_blamed(signal_once):
    with recording(sources=["gc"]) as run:
        with pytest.raises(TimeoutError) as caught:
            signal_once()
        with pytest.raises(TimeoutError):
            registry.set_aside("gc", caught.value)
        gc.collect()
    assert "gc" in run.names
