"""What happened inside single ranges, in order of time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from profstubs._core.text import Value
from profstubs.trace.analyse import passes
from profstubs.trace.analyse.messages import Messages
from profstubs.trace.read.recording import Recording

Kind = Literal["range", "linked", "event loop", "queue"]

_KINDS: tuple[Kind, ...] = ("range", "linked", "event loop", "queue")  # As in waterfalls.pxi.
_MOST_BARS = 40
_FEW_BARS = 12
_LEAST_SHARE = 0.005


@dataclass(slots=True)
class Bar:
    """A range, a linked batch, or a wait for the range or the pool of that name."""

    kind: Kind
    name: str
    depth: int
    at_ns: int
    """From the start of the waterfall."""
    duration_ns: int | None
    fields: dict[str, Value]
    info: dict[str, Value]
    """The debug info that the bar above it does not have."""
    error: str | None = None
    is_detached: bool = False
    """Its parent was left out, so it stands directly under the first bar."""


@dataclass
class Waterfall:
    at_ns: int
    """From the start of the recording."""
    process: str
    pid: int
    thread: str
    bars: list[Bar]
    """Parents first. The first is the range itself."""
    left_out: int
    """How many more ranges and waits lie inside it."""


class Waterfalls:
    """Those of the ranges at the given positions, from one run of the walk."""

    def __init__(
        self, recording: Recording, walk: passes.Walk, positions: Iterable[int], messages: Messages
    ) -> None:
        self._recording, self._reader, self._messages = recording, walk.reader, messages
        walk.watcher = self._found = passes.Waterfalls(walk, positions, _MOST_BARS)
        walk.run()
        self._insides = self._found.insides()

    def _notable(self, bars: list[dict[str, int]], whole_ns: int) -> list[dict[str, int]]:
        """The few longest, and any other that is wide enough to see, is open or has failed."""
        bars.sort(key=lambda bar: (-bar["duration_ns"], bar["start_ns"]))
        return bars[:_FEW_BARS] + [
            bar
            for bar in bars[_FEW_BARS:]
            if bar["has_error"] or not 0 <= bar["duration_ns"] < _LEAST_SHARE * whole_ns
        ]

    def of(self, position: int, levels: int) -> Waterfall:
        root, *others = self._found.bars(position)
        others = self._notable(others, root["duration_ns"])
        kept = {bar["position"] for bar in (root, *others)}
        children = defaultdict(list)
        for bar in sorted(others, key=lambda bar: (bar["start_ns"], bar["position"]), reverse=True):
            children[bar["parent"] if bar["parent"] in kept else position].append(bar)
        bars: list[Bar] = []
        stack: list[tuple[dict[str, int], int, dict[str, Value]]] = [(root, 0, {})]
        while stack:
            found, depth, above = stack.pop()
            bars.append(new := self._bar(found, depth, root["start_ns"], above))
            new.is_detached = found is not root and found["parent"] not in kept
            if new.kind == "range":
                inner = children.pop(found["position"], ())
                stack += [
                    (child, depth + 1, above | new.info)
                    for child in inner
                    if depth + 1 < levels or not child["position"]  # A wait is no level.
                ]
        thread = self._recording.threads[root["thread"]]
        process = self._recording.processes[thread.process]
        shown = sum(bar.kind != "linked" for bar in bars[1:])
        at_ns, left_out = (
            root["start_ns"] - self._recording.start_ns,
            self._insides[position] - shown,
        )
        return Waterfall(at_ns, process.name, process.pid, thread.name, bars, left_out)

    def _bar(self, found: dict[str, int], depth: int, from_ns: int, above: dict[str, Value]) -> Bar:
        duration_ns = None if found["duration_ns"] < 0 else found["duration_ns"]
        name, at_ns = self._reader.names[found["title"]], found["start_ns"] - from_ns
        bar = Bar(_KINDS[found["kind"]], name, depth, at_ns, duration_ns, {}, {})
        if position := found["position"]:
            fields, bar.error, message = self._found.details(position)
            self._messages.add(message)
            bar.fields = self._messages.withheld_from(fields)
            info = self._messages.withheld_from(self._reader.info_of(position))
            bar.info = {
                k: value for k, value in info.items() if k not in above or above[k] != value
            }
        bar.name = self._messages.of_name(name)
        return bar
