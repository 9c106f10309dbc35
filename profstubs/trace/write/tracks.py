"""The processes and threads that Perfetto is shown. It takes an added lane for a thread too."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from profstubs.trace.read.recording import Recording

if TYPE_CHECKING:
    from profstubs.trace.write.encoding import Json, Packets

_MADE_UP_IDS = 1 << 30  # Above any real process or thread id, and within 32 bits.


class _Ids:
    """The real ids where they are unique. Two hosts, or two short-lived threads, can share one."""

    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._made_up = itertools.count(_MADE_UP_IDS)

    def take(self, real: int | None) -> int:
        if not real or real >= _MADE_UP_IDS or real in self._taken:
            return next(self._made_up)
        self._taken.add(real)
        return real


class Tracks:
    """A lane for each thread, and then each that is asked for. `format` is told of them."""

    def __init__(self, recording: Recording, format: Json | Packets) -> None:
        self.threads = recording.threads
        self._format = format
        self._tids, pids = _Ids(), _Ids()
        self._pids = [pids.take(process.pid) for process in recording.processes]
        self._added: dict[tuple[int, int, int], int] = {}
        hosts = {process.facts.get("host") for process in recording.processes}
        for process, pid in zip(recording.processes, self._pids, strict=True):
            name = process.name + (f" on {process.facts.get('host')}" if len(hosts) > 1 else "")
            format.add_process(pid, name)
        for thread in self.threads:
            self._add(thread.process, thread.id, None if thread.id is None else thread.name)

    def _add(self, process: int, thread_id: int | None, name: str | None) -> None:
        self._format.add_lane(self._pids[process], self._tids.take(thread_id), name)

    def lane(self, process: int, kind: int, title: str, number: int) -> int:
        """The lane with that number among those of its kind. It is added when first asked for."""
        key = process, kind, number
        if key not in self._added:
            self._added[key] = len(self.threads) + len(self._added)
            self._add(process, None, f"{title} {number}")
        return self._added[key]
