"""Device time: an event at each end of a range, resolved later, and sampled device counters."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from profstubs._core import hot
from profstubs.backend.registry import Backend
from profstubs.backend.stubs import Event, ProfilerStubs
from profstubs.errors import EventUnavailableError

MAX_WAITING = 2048
SAMPLE_SECONDS = 0.2

T = TypeVar("T")

# A fork waits for a sample, or the child would inherit a vendor's library half imported or locked.
_sampling = threading.RLock()


def _resume_sampling() -> None:
    with suppress(RuntimeError):  # The wait timed out.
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
    """One backend's finished ranges whose events the device may not have reached yet."""

    def __init__(self, backend: Backend, log: hot.Log) -> None:
        self._backend = backend
        self._stubs = backend.stubs
        self._log = log
        self._labels: dict[int | None, str] = {}
        self._waiting: deque[tuple[Event, Event, int]] = deque()
        self._done = threading.Event()
        if type(self._stubs).read_counters is not ProfilerStubs.read_counters:
            with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
                threading.Thread(target=self._sample, name="profstubs sampler", daemon=True).start()

    def _safely(self, call: Callable[..., T], *arguments: object) -> T | None:
        try:
            return call(*arguments)
        except EventUnavailableError:
            pass
        except Exception as error:
            self._backend.set_aside(error)
        return None

    def record(self) -> Event | None:
        return None if self._backend.failure else self._safely(self._record)

    def _record(self) -> Event:
        while True:
            try:
                return self._stubs.record()
            except EventUnavailableError:
                raise
            except Exception:
                # It may be out of handles, and resolving a range gives two back.
                if not self._resolve_oldest(wait=True):
                    raise

    def finish(self, start: Event, address: int) -> None:
        end = self.record() if address and not self._log.closed else None
        if end is None:
            self._safely(self._stubs.release_event, start)
            return
        self._waiting.append((start, end, address))
        while self._resolve_oldest(wait=len(self._waiting) > MAX_WAITING):
            pass

    def _resolve_oldest(self, wait: bool) -> bool:
        try:
            start, end, address = oldest = self._waiting.popleft()
        except IndexError:
            return False
        if not wait and not self._safely(self._stubs.event_done, end):
            self._waiting.appendleft(oldest)
            return False
        self._safely(self._write, start, end, address)
        self._safely(self._stubs.release_event, start)
        self._safely(self._stubs.release_event, end)
        return True

    def _write(self, start: Event, end: Event, address: int) -> None:
        device_us = float(self._stubs.elapsed(start, end))
        if start.device not in self._labels:
            label = self._stubs.device_label(start.device)
            self._labels[start.device] = str(label or self._backend.name)
        self._log.write_device_time(self._labels[start.device], device_us, address)

    def drain(self) -> None:
        for _ in range(len(self._waiting)):
            self._resolve_oldest(wait=True)

    def close(self) -> None:
        self._done.set()
        self.drain()

    def _sample(self) -> None:
        domain = hot.Domain(self._backend.name)

        def sample() -> None:
            with _sampling:
                gauges = self._stubs.read_counters()
            for name, value in gauges.items():
                domain.counter(name, value)

        while not (self._done.is_set() or self._backend.failure):
            self._safely(sample)
            self._done.wait(SAMPLE_SECONDS)


class Timer:
    """Times ranges on the devices of one route."""

    def __init__(self, devices: list[Device]) -> None:
        self._devices = devices

    def start(self) -> list[Event | None]:
        return [device.record() for device in self._devices]

    def stop(self, events: list[Event | None], address: int) -> None:
        for device, start in zip(self._devices, events, strict=True):
            if start is not None:
                device.finish(start, address)
