"""One backend's device in a recording: the backlog of its ranges, and samples of its counters."""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from profstubs._core import hot
from profstubs.backend.registry import Backend
from profstubs.backend.stubs import ProfilerStubs
from profstubs.context import keys
from profstubs.errors import EventUnavailableError
from profstubs.recorder.backlog import Backlog

SAMPLE_SECONDS = 0.2

# Held during a sample. A fork waits for it, so that the child does not inherit a vendor's library
# that is half imported or locked.
_sampling = threading.RLock()


def _resume_sampling() -> None:
    with suppress(RuntimeError):  # The acquire before the fork timed out.
        _sampling.release()


def _forget_sampling() -> None:
    global _sampling
    _sampling = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _sampling.acquire(timeout=5),
        after_in_parent=_resume_sampling,
        after_in_child=_forget_sampling,
    )


class Device:
    def __init__(self, backend: Backend, log: hot.Log) -> None:
        self.backlog = Backlog(backend, log)
        self._backend = backend
        self._done = threading.Event()
        if type(backend.stubs).read_counters is not ProfilerStubs.read_counters:
            with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
                threading.Thread(target=self._sample, name="profstubs sampler", daemon=True).start()

    def close(self, patience_seconds: float | None) -> None:
        self._done.set()
        self.backlog.is_closed = True
        self.backlog.drain(patience_seconds)

    def _sample(self) -> None:
        domain = hot.Domain(self._backend.name)
        for source in ("functions", "imports"):  # This thread's work is not the program's.
            keys.set_excluded(keys.DOMAIN + source, True)
        while not (self._done.is_set() or self._backend.failure):
            try:
                with _sampling:
                    gauges = self._backend.stubs.read_counters()
                for name, value in gauges.items():
                    domain.counter(name, value)
            except EventUnavailableError:
                pass
            except Exception as error:
                self._backend.set_aside(error)
            self._done.wait(SAMPLE_SECONDS)
