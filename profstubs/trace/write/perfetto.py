"""Chrome trace JSON, as Perfetto imports it. `events.pxi` makes the events of the ranges."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from profstubs.trace.analyse.keys import Condition
from profstubs.trace.analyse.passes import Walk
from profstubs.trace.read.recording import Recording
from profstubs.trace.write.encoding import Events
from profstubs.trace.write.strictjson import dumps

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
    """A track for each thread, and then one for each lane that is asked for."""

    def __init__(self, recording: Recording) -> None:
        self.threads = recording.threads
        self.texts: list[bytes] = []
        """The members that put an event on each."""
        self._tids, pids = _Ids(), _Ids()
        self._pids = [pids.take(process.pid) for process in recording.processes]
        self._lanes: dict[tuple[int, str], int] = {}
        self._unsaid: list[str] = []
        hosts = {process.facts.get("host") for process in recording.processes}
        for process, pid in zip(recording.processes, self._pids, strict=True):
            name = process.name + (f" on {process.facts.get('host')}" if len(hosts) > 1 else "")
            self._name("process", f'"pid":{pid}', name)
        for thread in self.threads:
            self._add(thread.process, thread.id, None if thread.id is None else thread.name)

    def _name(self, what: str, track: str, name: str) -> None:
        arguments = dumps({"name": name})
        self._unsaid.append(f',\n{{"ph":"M","name":"{what}_name",{track},"args":{arguments}}}')

    def _add(self, process: int, thread_id: int | None, name: str | None) -> int:
        track = f'"pid":{self._pids[process]},"tid":{self._tids.take(thread_id)}'
        if name is not None:
            self._name("thread", track, name)
        self.texts.append(track.encode())
        return len(self.texts) - 1

    def lane(self, process: int, name: str) -> int:
        if (process, name) not in self._lanes:
            self._lanes[process, name] = self._add(process, None, name)
        return self._lanes[process, name]

    def new_names(self) -> bytes:
        """The events that name the tracks added since the last call, each after a comma."""
        events, self._unsaid = self._unsaid, []
        return "".join(events).encode()


def chunks(recording: Recording, conditions: Sequence[Condition]) -> Iterator[bytes]:
    tracks = Tracks(recording)
    events = Events(Walk(recording, conditions), tracks)
    first = next(events, b"")
    about = {"start_unix_ns": str(events.origin_ns), **recording.about()}
    yield f'{{"otherData":{dumps(about)},"displayTimeUnit":"ns","traceEvents":['.encode()
    yield (tracks.new_names() + first)[1:]
    for chunk in events:
        yield tracks.new_names() + chunk
    yield b"\n]}\n"
