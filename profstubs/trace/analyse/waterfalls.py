"""What happened inside single ranges, in order of time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from profstubs._core.text import Value
from profstubs.trace.analyse import passes
from profstubs.trace.analyse.folding import DOMINANT
from profstubs.trace.analyse.messages import Messages
from profstubs.trace.read.recording import Recording

Kind = Literal["range", "linked", "event loop", "queue"]
Found: TypeAlias = dict[str, int]
"""A bar as waterfalls.pxi gives it."""

_KINDS: tuple[Kind, ...] = ("range", "linked", "event loop", "queue")  # As in waterfalls.pxi.
_MOST_BARS = 40
_MOST_WITH_SOURCES = 160  # Most of these may turn out to be minor.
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
    """Its parent was left out, so it stands under an ancestor or under the first bar."""
    is_minor: bool = False
    """It is a library's pass-through function, or lies inside an import."""
    is_import: bool = False
    hidden_ns: int = 0
    """How much of it is covered by ranges and waits that have no bar."""
    gaps: list[tuple[int, int]] = field(default_factory=list)
    """The stretches that no bar directly below it covers. The hidden time lies in these."""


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


def _length(bar: Found) -> tuple[bool, int, int]:
    """Sorts the unfinished first, and then the longest."""
    return bar["duration_ns"] >= 0, -bar["duration_ns"], bar["start_ns"]


def _notable(bars: list[Found], whole_ns: int) -> list[Found]:
    """The few longest, and any other that is wide enough to see, is open or has failed."""
    bars = sorted(bars, key=_length)[:_MOST_BARS]
    return bars[:_FEW_BARS] + [
        bar
        for bar in bars[_FEW_BARS:]
        if bar["has_error"] or not 0 <= bar["duration_ns"] < _LEAST_SHARE * whole_ns
    ]


def _ancestors(bar: Found, ranges: dict[int, Found]) -> Iterator[Found]:
    """From its parent outwards, as far as they are among those ranges."""
    while above := ranges.get(bar["parent"]):
        yield (bar := above)


def _gaps(bar: Found, inner: list[Found], from_ns: int) -> list[tuple[int, int]]:
    gaps, now, end = [], bar["start_ns"], bar["start_ns"] + bar["duration_ns"]
    spans = sorted((c["start_ns"], c["duration_ns"]) for c in inner if c["duration_ns"] >= 0)
    for start, ns in (*spans, (end, 0)):
        if now < min(start, end):
            gaps.append((now - from_ns, min(start, end) - from_ns))
        now = max(now, start + ns)
    return gaps


class Waterfalls:
    """Those of the ranges at the given positions, from one run of the walk."""

    def __init__(
        self, recording: Recording, walk: passes.Walk, positions: Iterable[int], messages: Messages
    ) -> None:
        self._recording, self._reader, self._messages = recording, walk.reader, messages
        most = _MOST_WITH_SOURCES if recording.has_sources else _MOST_BARS
        walk.watcher = self._found = passes.Waterfalls(walk, positions, most)
        walk.run()
        self._insides = self._found.insides()

    def _is_import(self, bar: Found) -> bool:
        origin = self._reader.origins.get(bar["title"])
        return bool(origin and origin.source == "imports")

    def _minor(self, bars: list[Found], ranges: dict[int, Found]) -> set[int]:
        """The positions of those that "Hide minor frames" hides."""
        minor, imports = set(), {place for place, bar in ranges.items() if self._is_import(bar)}
        for bar in bars if self._recording.has_sources else ():
            if not (parent := ranges.get(bar["parent"])):
                continue
            if imports and any(above["position"] in imports for above in _ancestors(bar, ranges)):
                minor.add(bar["position"])
            origin = self._reader.origins.get(parent["title"])
            is_dominant = bar["duration_ns"] >= DOMINANT * parent["duration_ns"] > 0
            is_thin = 0 <= parent["self_ns"] <= (1 - DOMINANT) * parent["duration_ns"]
            is_of_a_library = origin and origin.module and not origin.is_own
            if is_of_a_library and bar["position"] and is_dominant and is_thin:
                minor.add(parent["position"])
        return minor - {0}

    def of(self, position: int, levels: int) -> Waterfall:
        root, *others = self._found.bars(position)
        ranges = {bar["position"]: bar for bar in others if _KINDS[bar["kind"]] == "range"}
        minor = self._minor(others, ranges)
        others = [
            *_notable([bar for bar in others if bar["position"] not in minor], root["duration_ns"]),
            *_notable([bar for bar in others if bar["position"] in minor], root["duration_ns"]),
        ]
        kept = {bar["position"] for bar in (root, *others)}
        children = defaultdict(list)
        for bar in sorted(others, key=lambda bar: (bar["start_ns"], bar["position"]), reverse=True):
            places = (above["position"] for above in _ancestors(bar, ranges))
            children[next((place for place in places if place in kept), position)].append(bar)
        bars: list[Bar] = []
        stack: list[tuple[Found, int, dict[str, Value]]] = [(root, 0, {})]
        while stack:
            found, depth, above = stack.pop()
            bars.append(new := self._bar(found, depth, root["start_ns"], above))
            new.is_detached = found is not root and found["parent"] not in kept
            new.is_minor = found["position"] in minor
            new.is_import = found is not root and self._is_import(found)
            if new.kind == "range":
                inner = [
                    child
                    for child in children.pop(found["position"], ())
                    if depth + 1 < levels or not child["position"]  # A wait is no level.
                ]
                stack += [(child, depth + 1, above | new.info) for child in inner]
                if found["self_ns"] >= 0:
                    own = [child for child in inner if _KINDS[child["kind"]] != "linked"]
                    new.gaps = _gaps(found, own, root["start_ns"])
                    new.hidden_ns = max(sum(b - a for a, b in new.gaps) - found["self_ns"], 0)
        thread = self._recording.threads[root["thread"]]
        process = self._recording.processes[thread.process]
        shown = sum(bar.kind != "linked" for bar in bars[1:])
        at_ns, left_out = (
            root["start_ns"] - self._recording.start_ns,
            self._insides[position] - shown,
        )
        return Waterfall(at_ns, process.name, process.pid, thread.name, bars, left_out)

    def _bar(self, found: Found, depth: int, from_ns: int, above: dict[str, Value]) -> Bar:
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
