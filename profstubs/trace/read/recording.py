"""A recording as it stood when it was loaded: its processes, threads, clocks and index."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from profstubs._core import logformat
from profstubs._core.logformat import Control, Header, State
from profstubs._core.text import Value
from profstubs.trace.read import folder
from profstubs.trace.read.coverage import find_gaps
from profstubs.trace.read.reading import Index, Scan

Progress: TypeAlias = Callable[[int, int], object]
"""Is called with the work done and the total work, now and then in a pass over a recording."""

_SAME_CLOCK_NS = 10**9
_UNKNOWN_CAUSE = "the disk ran short or the recording reached max_bytes"
_PLACE_BITS = 20  # A range's id ends in its place in its segment. In format 1 that has 32 bits.


@dataclass
class Process:
    pid: int
    live: bool = False
    copied_ns: int | None = None
    """When a snapshot was taken of it."""
    facts: dict[str, Value] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.facts.get("name", "python"))

    @property
    def not_carried(self) -> int:
        counts = (value for key, value in self.facts.items() if key.startswith("not carried"))
        return sum(count for count in counts if type(count) is int)


class Thread(NamedTuple):
    name: str
    id: int | None
    process: int


@dataclass
class Span:
    """A stretch of time, counted from the Unix epoch."""

    from_ns: int
    to_ns: int


@dataclass
class Window:
    """The part of a program's run that a recording was asked to hold."""

    occurrences: tuple[str, int, int] | None
    delay_seconds: float | None
    duration_seconds: float | None
    missed: str | None
    """Why the program never reached those occurrences, if one of its processes knows."""


def _no_progress(done: int, total: int) -> None:
    """A compiled pass calls it all the same, as a call into Python lets other threads run."""


class Recording:
    def __init__(self, path: str | os.PathLike[str], progress: Progress | None = None) -> None:
        self.progress = progress or _no_progress
        self._contents = contents = folder.read(path)
        self.processes: list[Process] = []
        self._thread_numbers: dict[tuple[int, int], int] = {}
        self._first_ids: dict[tuple[int, int], int] = {}
        self._taken_ids: set[tuple[int, int]] = set()
        self._find_processes()
        # Thread N is for the nodes of process N whose own thread is not known.
        self.threads = [Thread("unknown", None, i) for i in range(len(self.processes))]

        segments = contents.segments
        self.index = Index(segments)
        self.keys = Scan(self.index, self).run(self.progress)
        self.horizon_ns = self._set_clocks()
        self._set_states()
        live = {i for i, process in enumerate(self.processes) if process.live}
        gaps, missing = find_gaps(segments, self.horizon_ns, live)
        self.index.place_in_time(self.horizon_ns, gaps)
        self.holds = None
        if self.horizon_ns is not None and segments:
            from_ns = max(self.horizon_ns, min(segment.base_ns for segment in segments))
            self.holds = Span(from_ns, max(from_ns, *(segment.until_ns for segment in segments)))

        self.start_ns = self.holds.from_ns if self.holds else self.index.first_ns or 0
        """Time 0 for `--from`, `--to` and the times in a report."""
        self.end_ns = max([self.start_ns, *(segment.until_ns for segment in segments)])
        self.exit_status = contents.status
        self.window = self._window()
        # A recording is not marked as stopped when its window has passed, though it is complete.
        has_passed = bool(self.window and self.window.occurrences and self.index.ranges)
        self.is_live = bool(live or (contents.running and not has_passed))
        never_stopped = contents.controls and not any(c.stopped for c in contents.controls)
        self.was_abandoned = bool(never_stopped) and not (self.is_live or has_passed)
        self.drops = self._drops()
        """How many records were dropped, by the reason."""
        self.dropped = sum(self.drops.values())
        self.problems = [*contents.problems, *(p for s in segments for p in s.problems()), *missing]
        self.problems += self._caveats()
        if self.holds and (count := sum(process.not_carried for process in self.processes)):
            self.problems.append(
                f"up to {count} open ranges are missing, as keep_last is too small"
            )
        if lost := sum(segment.header.lost for segment in segments):
            self.problems.append(f"{lost} details of recorded ranges did not fit in the log")
        if self.index.ranges and any(any(control.dropped) for control in contents.controls):
            self.problems.append(
                "a process dropped records while it had no log file, at times that are not known, "
                "so self times may include the dropped ranges"
            )

    @property
    def has_sources(self) -> bool:
        """Whether any source was asked for. Each notes what one of its ranges costs."""
        return bool(self.index.costs_ns)

    def may_lack_skipped(self) -> bool:
        """A process holds back its latest sums of skipped ranges until it stops or exits."""
        return self.index.has_skips and any(
            segment.header.state == State.OPEN
            and logformat.EXITING_FACT not in self.processes[segment.process].facts
            for segment in self._contents.segments
        )

    def about(self) -> dict[str, object]:
        """What the recording lacks, for the metadata of an export."""
        return {
            "dropped": self.dropped,
            "drops": self.drops,
            "problems": self.problems,
            "holds": self.holds,
            "window": self.window,
            "is_sampled": self.index.has_skips,
            "retired_functions": len(self.index.retired),
        }

    def _window(self) -> Window | None:
        options = self._contents.options
        delay, duration = (
            seconds if isinstance(seconds := options.get(name), (int, float)) else None
            for name in ("delay", "duration")
        )
        match options.get("window"):
            case [str(name), int(first), int(last)]:
                reasons = (p.facts.get(logformat.MISSED_WINDOW_FACT) for p in self.processes)
                missed = next((str(reason) for reason in reasons if reason), None)
                return Window((name, first, last), delay, duration, missed)
        return Window(None, delay, duration, None) if delay or duration is not None else None

    def _caveats(self) -> list[str]:
        found = (
            f"source {key.removeprefix(logformat.CAVEAT_FACT)}: {value}"
            for process in self.processes
            for key, value in process.facts.items()
            if key.startswith(logformat.CAVEAT_FACT)
        )
        return list(dict.fromkeys(found))

    def _find_processes(self) -> None:
        numbers: dict[object, int] = {}
        segments = self._contents.segments
        for segment in segments:
            header = segment.header
            identity = segment.path if segment.version == 1 else header.token
            segment.process = numbers.setdefault(identity, len(numbers))
            if segment.process == len(self.processes):
                self.processes.append(Process(header.pid))
            if segment.version == 1:
                segment.first_id = self._take_ids(header.token >> 32, 32)
        segments.sort(key=lambda s: (s.process, s.header.lane, s.header.sequence))
        for segment in segments:
            if segment.version != 1:
                segment.first_id = self.first_id(segment.header.token, segment.header.serial)

    def _take_ids(self, block: int, bits: int) -> int:
        """Reserve 2**bits ids and return the first. If that block is taken, another is used."""
        while True:
            block %= 1 << 63 - bits
            if {(bits, block), (32, block >> 32 - bits)}.isdisjoint(self._taken_ids):
                self._taken_ids.add((bits, block))
                return block << bits
            block = hash((block, len(self._taken_ids))) if bits == _PLACE_BITS else block + 1

    def first_id(self, token: int, serial: int) -> int:
        """The first id of a segment of format 2. It is the same in a snapshot as in the whole."""
        if (token, serial) not in self._first_ids:
            block = (token * 0x9E3779B97F4A7C15 >> 21) + serial
            self._first_ids[token, serial] = self._take_ids(block, _PLACE_BITS)
        return self._first_ids[token, serial]

    def add_thread(self, process: int, identity: int, name: str, system_id: Value) -> int:
        number = self._thread_numbers.setdefault((process, identity), len(self.threads))
        if number == len(self.threads):
            known = system_id if type(system_id) is int and 0 <= system_id < 2**63 else None
            self.threads.append(Thread(name, known, process))
        return number

    def _set_clocks(self) -> int | None:
        """Give the segments that share a clock one offset to wall time, to keep their order.

        Returns the horizon: the time before which a flight recorder has deleted its ranges.
        """
        segments = self._contents.segments
        headers = [s.header for s in segments if s.version != 1] + self._contents.later_headers
        latest_first = sorted(headers, key=lambda header: -header.opened_ns)
        of_clock = {header.clock: header.wall_offset_ns for header in latest_first}
        of_host: dict[Value, list[int]] = {}
        for segment in segments:
            if segment.version != 1:
                segment.wall_offset_ns = of_clock[segment.header.clock]
                continue
            # Format 1 does not name the clock. Logs of one host with like offsets share one.
            own = segment.header.wall_offset_ns
            known = of_host.setdefault(self.processes[segment.process].facts.get("host"), [])
            near = [offset for offset in known if abs(offset - own) < _SAME_CLOCK_NS]
            known += [] if near else [own]
            segment.wall_offset_ns = near[0] if near else own
        horizons = [h.horizon_ns + of_clock[h.clock] for h in headers if h.horizon_ns is not None]
        return max(horizons, default=None)

    def _set_states(self) -> None:
        """Mark the processes that are still writing, and those that a snapshot has copied."""
        stopped = {control.recording: control.stopped for control in self._contents.controls}
        lasts = {(s.process, s.header.lane): s for s in self._contents.segments}
        for segment in self._contents.segments:
            process, header = self.processes[segment.process], segment.header
            # The process writes to a segment that was made after the folder was listed.
            if header.state == State.CONTINUED and segment is lasts[segment.process, header.lane]:
                process.live |= header.recording in self._contents.running
            if segment.is_held and (segment.version == 1 or not stopped.get(header.recording)):
                process.live = True
            if header.state == State.COPIED:
                process.copied_ns = max(process.copied_ns or 0, segment.until_ns)

    def _drops(self) -> dict[str, int]:
        drops = Counter[str]()
        tallies: list[Header | Control] = [segment.header for segment in self._contents.segments]
        for tally in tallies + list(self._contents.controls):
            for cause, count in enumerate(tally.dropped):
                if count > 0:
                    is_known = len(tally.dropped) > 1
                    reason = logformat.explain(cause, tally.errno) if is_known else _UNKNOWN_CAUSE
                    drops[reason] += count
        return dict(drops.most_common())
