"""Why the slowest ranges of a name are slow, as data. `write/slowest.py` lays it out.

An instance is one range with that name. The tail is the slow instances, and the typical ones are
the middle half. Each of those two sets is a band, and the gap is the difference of their means.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple

from profstubs._core.text import Value
from profstubs.annotating.ranges import DEFAULT_DOMAIN
from profstubs.errors import TraceError
from profstubs.trace.analyse import keys, traits, waits
from profstubs.trace.analyse.passes import Breakdown, Example, Instances, Walk
from profstubs.trace.analyse.stats import LONGEST_PATH, spell
from profstubs.trace.analyse.summary import Coverage, coverage_of
from profstubs.trace.analyse.traits import Trait, Values
from profstubs.trace.analyse.waits import Wait
from profstubs.trace.read.reading import with_domain
from profstubs.trace.read.recording import Recording

_EXAMPLES = 2000  # Roughly how many instances of each band are examined in detail.
_MOST_LISTED = 10_000
_MOST_CAUSES = 10
_MOST_WAITS = 5
# A part with less than this share of the gap is merged into its parent, unless it dominates some
# slow instance.
_LARGE_SHARE = 0.03
_LEAST_SHARE = 0.002
_TYPICAL, _TAIL = 1, 2

Kind = Literal["range", "event loop", "queue", "skipped"]


@dataclass
class Cause:
    """One part of the instances' time. `typical_ns` and `tail_ns` are its mean in each band."""

    kind: Kind
    name: str
    """For a range, its path below the instance, which is empty for the instance itself.

    For a wait, what blocked the event loop, or the pool.
    """
    has_inner: bool
    """Whether small parts from inside the range are merged in, on top of its self time."""
    typical_ns: int
    tail_ns: int
    share: float
    """Its share of the gap between the tail and a typical instance."""
    calls: int = 0
    """Roughly how many instances of the tail have this as their largest cause."""
    each_ns: int | None = None
    """How much it adds to each of those instances."""
    traits: list[Trait] = field(default_factory=list)
    """The values that set those instances apart from typical ones."""


@dataclass
class Instance:
    scope: str
    start_ns: int
    """Counted from the Unix epoch."""
    at_ns: int
    """Its start, counted from the start of the recording."""
    duration_ns: int
    process: str
    pid: int
    thread: str
    info: dict[str, Value]
    values: dict[str, Value]
    """Its fields and debug info, and those of the ranges inside it where they all agree."""
    cause: int | None
    """The index of its largest cause in `Slowest.causes`."""
    cause_ns: int | None


@dataclass
class Slowest(Coverage):
    name: str
    calls: int
    """How many finished instances were recorded."""
    unfinished: int
    p50_ns: int
    p99_ns: int
    max_ns: int
    tail_calls: int
    tail_from_ns: int | None
    tail_ns: int | None
    """The mean duration of the tail. `typical_ns` is that of the typical instances."""
    typical_ns: int
    causes: list[Cause]
    traits: list[Trait]
    instances: list[Instance]
    waits: list[Wait]


class Bands(NamedTuple):
    """Which durations are typical, in the tail or listed, and what share of a band is examined."""

    typical_from_ns: int
    typical_to_ns: int
    tail_from_ns: int
    listed_from_ns: int
    listed: int
    typical_chance: float
    tail_chance: float


def _instances(walk: Walk, name: str, domain: str | None = None) -> tuple[str, Instances]:
    """Find the ranges with a name, which may include its domain as a report shows it.

    If several domains have the name, the default domain wins.
    """
    names, domains = walk.reader.names, walk.reader.domains

    def accepts(title: int) -> bool:
        own = domains.get(title, DEFAULT_DOMAIN)
        return name in (names[title], with_domain(names[title], own)) and domain in (None, own)

    walk.watcher = found = Instances(accepts)
    walk.run()
    titles = found.titles()
    labels = list(dict.fromkeys(walk.reader.label(title) for title in titles))
    matched = {domains.get(title, DEFAULT_DOMAIN) for title in titles if accepts(title)}
    if len(matched) > 1 and DEFAULT_DOMAIN in matched:
        return _instances(walk, name, DEFAULT_DOMAIN)
    if len(matched) > 1:
        spelt = " or ".join(repr(with_domain(name, each)) for each in sorted(matched)[:3])
        raise TraceError(f"several domains have ranges named {name!r}; ask for {spelt}")
    if found.count:
        return name, found
    if found.unfinished:
        raise TraceError(f"no range named {name!r} has finished; `profstubs report` lists them")
    if alike := [label for label in labels if keys.as_typed(label) == keys.as_typed(name)]:
        return _instances(walk, alike[0])
    raise TraceError(f"no range is named {name!r}{keys.choices(name, 'the names are', labels)}")


def _percentile(found: Instances, percent: int) -> int:
    return found.at_rank((found.count * percent - 1) // 100)


def _bands(found: Instances, listed: int) -> Bands:
    """The tail is the slowest twentieth, and all else that takes over twice the median."""
    count, median_ns = found.count, _percentile(found, 50)
    slowest_ns = found.at_rank(count - max(count // 20, 1))
    tail_from_ns = max(min(slowest_ns, 2 * median_ns + 1), median_ns + 1)
    return Bands(
        _percentile(found, 25),
        _percentile(found, 75),
        tail_from_ns,
        found.at_rank(max(count - listed, 0)),
        listed,
        _EXAMPLES / max(count / 2, 1),
        _EXAMPLES / max(found.count_from(tail_from_ns), 1),
    )


class _Parts:
    """The parts of the instances' time, with the small ones merged into their parents."""

    def __init__(self, breakdown: Breakdown) -> None:
        self._breakdown, self._paths = breakdown, breakdown.paths
        self._roots: dict[int, Kind] = {
            breakdown.blocked: "event loop",
            breakdown.queued: "queue",
            breakdown.skipped: "skipped",
        }
        counts = [max(count, 1) for count in breakdown.counts]
        self._means = [(a / counts[_TYPICAL], b / counts[_TAIL]) for a, b in breakdown.parts()]
        self.typical_ns, self.tail_ns = (
            breakdown.totals_ns[band] / counts[band] for band in (_TYPICAL, _TAIL)
        )
        self._slow = breakdown.slow_parts()
        self._shown_as = list(range(len(self._means)))
        self.causes = self._join_small_ones() if breakdown.counts[_TAIL] else {}

    def _dominant(self) -> set[int]:
        """The parts that account for most of some slow instance's excess over a typical one."""
        return {
            path
            for number, times in self._slow.items()
            for path, ns in times.items()
            if 2 * (ns - self._means[path][0])
            > self._breakdown.examples[number].duration_ns - self.typical_ns
        }

    def _join_small_ones(self) -> dict[int, Cause]:
        gap_ns, dominant = self.tail_ns - self.typical_ns, self._dominant()
        sums, causes = [list(pair) for pair in self._means], {}
        for path in reversed(range(len(sums))):  # Children first.
            typical_ns, tail_ns = sums[path]
            share, parent = (tail_ns - typical_ns) / gap_ns, self._paths.parent(path)
            kind = self._roots.get(path) or self._roots.get(parent, "range")
            is_apart = path in dominant or kind != "range" or not path
            if share >= (_LEAST_SHARE if is_apart else _LARGE_SHARE):
                has_inner = tail_ns > 1.1 * self._means[path][1]
                name = self._name(path, kind)
                causes[path] = Cause(
                    kind, name, has_inner, round(typical_ns), round(tail_ns), share
                )
            elif path:
                self._shown_as[path] = parent
                sums[parent][0] += typical_ns
                sums[parent][1] += tail_ns
        for path, above in enumerate(self._shown_as):
            self._shown_as[path] = self._shown_as[above]
        return dict(sorted(causes.items(), key=lambda item: -item[1].share)[:_MOST_CAUSES])

    def _name(self, path: int, kind: Kind) -> str:
        if not path or path in self._roots:
            return ""
        return spell(self._paths, path) if kind == "range" else self._paths.name(path)

    def largest_cause(self, number: int) -> tuple[int, int] | None:
        """The path of an example's largest cause, and how much time that adds to the typical."""
        times = Counter[int]()
        for path, ns in self._slow.get(number, {}).items():
            times[self._shown_as[path]] += ns
        added = [
            (ns - (self.causes[p].typical_ns if p in self.causes else self._means[p][0]), p)
            for p, ns in times.items()
        ]
        most_ns, path = max(added, default=(0, 0))
        return (path, round(most_ns)) if most_ns > 0 and path in self.causes else None


def _values_of(recording: Recording, example: Example) -> Mapping[str, list[Value]]:
    places = (keys.Key(name, False, recording) for name in ("rank", "host", "process", "thread"))
    return {key.name: list(key.of(example.thread)[:1]) for key in places} | example.values


def _ids(examples: Sequence[Example]) -> set[str]:
    """The debug-info keys whose values hardly repeat, such as a request's number."""
    seen = defaultdict(list)
    for example in examples:
        for key in example.labels:
            seen[key].append(example.values[key][0])
    return {key for key, values in seen.items() if len(set(values)) > 0.9 * len(values)}


def _instance(
    recording: Recording, walk: Walk, example: Example, cause: tuple[int, int] | None
) -> Instance:
    thread = recording.threads[example.thread]
    process = recording.processes[thread.process]
    return Instance(
        walk.reader.scope(example.position, LONGEST_PATH),
        example.start_ns,
        example.start_ns - recording.start_ns,
        example.duration_ns,
        process.name,
        process.pid,
        thread.name,
        walk.reader.info_of(example.position),
        {key: each[0] for key, each in example.values.items() if len(each) == 1} | example.own,
        *(cause or (None, None)),
    )


def slowest(
    recording: Recording,
    conditions: Sequence[keys.Condition],
    where: list[str],
    name: str,
    limit: int,
) -> Slowest:
    if not 1 <= limit <= _MOST_LISTED:
        raise TraceError(f"limit must be from 1 to {_MOST_LISTED}, not {limit}")
    walk = Walk(recording, conditions)
    name, found = _instances(walk, name)
    bands = _bands(found, limit)
    walk.watcher = breakdown = Breakdown(walk, found, bands)
    walk.run()
    parts, examples = _Parts(breakdown), breakdown.examples
    tail_calls = breakdown.counts[_TAIL]

    drawn = [number for number, example in enumerate(examples) if example.is_drawn]
    slow = [number for number in drawn if examples[number].is_slow]
    values = {number: _values_of(recording, examples[number]) for number in drawn}
    typical = Values(values[number] for number in drawn if not examples[number].is_slow)
    ids = _ids([examples[number] for number in drawn])
    cause_of = {number: parts.largest_cause(number) for number in range(len(examples))}
    for path, cause in parts.causes.items():
        added = {n: largest[1] for n in slow if (largest := cause_of[n]) and largest[0] == path}
        if added:
            cause.calls = round(len(added) * tail_calls / len(slow))
            cause.each_ns = round(fmean(added.values()))
            own = Values(map(values.__getitem__, added))
            cause.traits = traits.setting_apart(own, typical, ids, least_share=0.4, most=2)

    places = {path: place for place, path in enumerate(parts.causes)}
    instances = []
    for number in sorted(range(len(examples)), key=lambda n: -examples[n].duration_ns)[:limit]:
        largest = cause_of[number]
        placed = largest and (places[largest[0]], largest[1])
        instances.append(_instance(recording, walk, examples[number], placed))
    named = {(cause.kind, cause.name) for cause in parts.causes.values()}
    related = [
        wait
        for wait in waits.summed(walk, None)[0]
        if (wait.kind, wait.name) in named
        # The instances themselves may be what blocks the loop.
        or (wait.kind == "event loop" and f"/{name}." in f"/{wait.scope}")
    ]
    return Slowest(
        **vars(coverage_of(recording, where)),
        name=name,
        calls=found.count,
        unfinished=found.unfinished,
        p50_ns=_percentile(found, 50),
        p99_ns=_percentile(found, 99),
        max_ns=_percentile(found, 100),
        tail_calls=tail_calls,
        tail_from_ns=found.at_rank(found.count - tail_calls) if tail_calls else None,
        tail_ns=round(parts.tail_ns) if tail_calls else None,
        typical_ns=round(parts.typical_ns),
        causes=list(parts.causes.values()),
        traits=traits.setting_apart(Values(map(values.__getitem__, slow)), typical, ids, 0.1, 5),
        instances=instances,
        waits=related[:_MOST_WAITS],
    )
