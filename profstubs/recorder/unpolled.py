"""Device time from a backend that has no `event_done`: threads of ours wait in its `elapsed`."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from typing import TYPE_CHECKING
from weakref import WeakSet

from profstubs.context.keys import RECORD, exclude
from profstubs.recorder.backlog import Backlog

if TYPE_CHECKING:
    from profstubs._core.hot import Log
    from profstubs.backend.registry import Backend
    from profstubs.recorder.backlog import _Timed

START_READER_AT = 2048
TURN_SECONDS = 0.05


class UnpolledBacklog(Backlog):
    """A reader only measures. Writing to the log can stop the recording, which waits for it."""

    def __init__(self, backend: Backend, log: Log) -> None:
        super().__init__(backend, log)
        self._readers: dict[Hashable, threading.Thread] = {}
        self._have_had_a_turn: WeakSet[threading.Thread] = WeakSet()
        self._measured: deque[tuple[_Timed, float | None]] = deque()
        self._is_draining = False

    def collect(self, key: Hashable, queue: deque[_Timed]) -> None:
        if len(queue) >= START_READER_AT:
            self._start_reader(key, queue)
        self._settle_measured()

    def catch_up(self) -> None:
        """The longest queue's reader may lack only a turn at the interpreter. It gets one."""
        if self.queues:
            key = max(self.queues, key=lambda key: len(self.queues[key]))
            self._start_reader(key, self.queues[key])
            if (reader := self._readers.get(key)) and reader not in self._have_had_a_turn:
                self._have_had_a_turn.add(reader)
                reader.join(TURN_SECONDS)
        self._settle_measured()

    def drain(self) -> None:
        self._is_draining = True
        for reader in list(self._readers.values()):
            if reader is not threading.current_thread():
                reader.join()
        self._settle_measured()
        super().drain()

    def _start_reader(self, key: Hashable, queue: deque[_Timed]) -> None:
        self._readers = {key: each for key, each in self._readers.items() if each.is_alive()}
        if key not in self._readers:
            reader = threading.Thread(None, self._read, "profstubs reader", [queue], daemon=True)
            with suppress(RuntimeError):  # No thread can start while the interpreter shuts down.
                reader.start()
                self._readers[key] = reader

    def _read(self, queue: deque[_Timed]) -> None:
        # A backend that annotates its own code must not make more ranges to read.
        with exclude(RECORD), suppress(IndexError):
            while not self._is_draining:
                timed = queue.popleft()
                self._measured.append((timed, self.measure(timed)))

    def _settle_measured(self) -> None:
        with suppress(IndexError):
            while True:
                self.settle(*self._measured.popleft())
