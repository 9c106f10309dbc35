"""How much each figure of each path has changed, and whether that is more than noise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp, expm1, log, log1p
from statistics import median
from typing import NamedTuple

from profstubs.trace.analyse.aligning import Node, Series
from profstubs.trace.analyse.inference import (
    Estimate,
    Fit,
    Point,
    critical_t,
    holm,
    robust_mean,
    without_outliers,
)

LEAST_CHANGE = 0.05
_LEAST_SHARE = 0.005
_LEAST_NS = 100_000
# The accepted chance of a false alarm: among all the paths, and for `Comparison.common`.
_FALSE_ALARMS, _FALSE_COMMON = 0.02, 0.01
_CONFIDENCE = 0.95
_FEWEST_CONTROLS, _MOST_CONTROLS = 3, 50
_LEAST_CONTROL = 0.001  # The smallest control, as a share of the largest.
# Factors on the variance. Successive runs share the machine's state, so they are not independent.
# The larger factor applies where drift cannot be corrected for.
_INFLATION, _INFLATION_WITH_DRIFT = 1.5, 9


@dataclass(slots=True)
class Change:
    """How one figure changed. `before` and `after` are the medians of each side's runs."""

    before: float | None = None
    after: float | None = None
    change: float | None = None
    """The relative change, where 0.25 is a quarter more, after any correction for drift."""
    low: float | None = None
    high: float | None = None
    """The ends of the 95% interval of `change`."""
    difference: float | None = None
    """`change` in the figure's own unit."""
    p: float | None = None
    """The p-value, adjusted for the number of tests. None if the figure was not tested."""
    is_real: bool = False


class Changes(NamedTuple):
    calls: Change
    total: Change
    self: Change
    own: Change
    typical: Change


class _Controls:
    """The control ranges: the largest that every run has.

    How most of them vary from run to run measures how slow the machine was in each run.
    """

    def __init__(self, series: Mapping[Node, Series], split: int) -> None:
        sizes = {node: _known_median(ns) or 0 for node, ns in series.items() if all(ns)}
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_CONTROLS]
        self._split = split
        self._logs: dict[Node, tuple[float, float, list[float]]] = {}
        """Each control's weight, step between the sides, and distances of the runs.

        All but the weight are in log time. A run's distance is from the median of its side.
        """
        for node in largest:
            if sizes[node] >= _LEAST_CONTROL * sizes[largest[0]]:
                logs = [log(ns or 1) for ns in series[node]]
                centres = median(logs[:split]), median(logs[split:])
                distances = [y - centres[run >= split] for run, y in enumerate(logs)]
                # Weigh by size, so that many small ranges do not outvote a few large ones. Cap the
                # weight, so that one range does not outvote all the rest.
                weight = min(sizes[node], sizes[largest[:_FEWEST_CONTROLS][-1]])
                self._logs[node] = weight, centres[1] - centres[0], distances
        self._of_all = self._slowness(None) if len(self._logs) >= _FEWEST_CONTROLS else None

    def _slowness(self, without: Node | None) -> list[float]:
        others = (logs for node, logs in self._logs.items() if node is not without)
        weights, steps, distances = zip(*others, strict=True)
        step = robust_mean(steps, weights)
        by_run = (robust_mean(of_run, weights) for of_run in zip(*distances, strict=True))
        return [distance + step * (run >= self._split) for run, distance in enumerate(by_run)]

    def slowness(self, node: Node) -> list[float] | None:
        """The logarithm of each run's slowness, measured by the controls other than `node`."""
        return self._slowness(node) if self._of_all and node in self._logs else self._of_all

    def step(self) -> Estimate | None:
        if self._of_all is None:
            return None
        points = [(0.0, y) for y in self._of_all]
        return Fit(points[: self._split], points[self._split :]).estimate([], _INFLATION_WITH_DRIFT)


class _Pending(NamedTuple):
    change: Change
    fit: Fit
    offset: float
    """What was added to every figure, if any is 0, so that each has a logarithm."""
    inflation: float
    is_tested: bool


def _known_median(values: Series) -> float | None:
    if len(values) == 1:
        return values[0]
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _is_large(estimate: Estimate) -> bool:
    return abs(estimate.value) >= log1p(LEAST_CHANGE)


def _common(sums: Estimate, typicals: Estimate | None) -> Change:
    """The change that most ranges share.

    It is real only if the median calls show it too. Processes that compete for a core lengthen the
    sums, but hardly the medians.
    """
    low, high = map(expm1, sums.interval(_CONFIDENCE))
    is_real = sums.p <= _FALSE_COMMON and _is_large(sums)
    is_real = is_real and (typicals is None or typicals.value / sums.value > 0.5)
    return Change(None, None, expm1(sums.value), low, high, None, sums.p, is_real)


def _fill(pending: _Pending, estimate: Estimate) -> None:
    change, before = pending.change, exp(pending.fit.before)
    change.difference, change.change = before * expm1(estimate.value), None
    if change.before and before > pending.offset:
        ends = (estimate.value, *estimate.interval(_CONFIDENCE))
        scale = before / (before - pending.offset)
        change.change, change.low, change.high = (max(scale * expm1(e), -1) for e in ends)


class Comparison:
    def __init__(self, root: Node, split: int, size_ns: float, may_judge: bool) -> None:
        """The runs before index `split` are the "before" side. `size_ns` is a run's whole time."""
        self._split, self._may_judge = split, may_judge
        self.least_ns = max(_LEAST_SHARE * size_ns, _LEAST_NS)
        nodes = list(root.walk())
        ranges = nodes[1:] if may_judge else []
        self._sums = _Controls({node: node.own_ns for node in ranges}, split)
        self._typicals = _Controls({node: node.typical_ns for node in ranges}, split)
        step = self._sums.step()
        self.common = _common(step, self._typicals.step()) if step else None
        """The change that most ranges share. Unless it is real, it is subtracted from each."""
        self._pending: dict[str, list[_Pending]] = {"calls": [], "sums": [], "typicals": []}
        self.of = {node: self._changes(node) for node in nodes}
        self.resolution = self._test()
        """The smallest change that would count as real for half of the tested times."""

    def _changes(self, node: Node) -> Changes:
        slowness = self._sums.slowness(node)
        own = self._change("sums", node.own_ns, slowness)
        total, self_time = own, own
        if node.total_ns != node.own_ns:
            total = self._change("sums", node.total_ns, slowness)
        if node.self_ns != node.own_ns:
            self_time = self._change("sums", node.self_ns, slowness, is_tested=False)
        matters = max(total.before or 0, total.after or 0) >= self.least_ns
        calls = self._change("calls", node.calls, None, matters)
        typical = Change()
        if all(node.typical_ns):
            typical = self._change("typicals", node.typical_ns, self._typicals.slowness(node))
        return Changes(calls, total, self_time, own, typical)

    def _least(self, kind: str) -> float:
        return 0.5 if kind == "calls" else self.least_ns

    def _change(
        self, kind: str, series: Series, slowness: list[float] | None, is_tested: bool = True
    ) -> Change:
        """The difference of the two sides' medians. `_test` later refines it, if it can."""
        before, after = _known_median(series[: self._split]), _known_median(series[self._split :])
        change = Change(before, after)
        if before is None or after is None:
            return change
        change.difference, change.change = after - before, after / before - 1 if before else None
        if not self._may_judge or len(set(series)) == 1:
            return change
        inflation = _INFLATION if slowness or kind == "calls" else _INFLATION_WITH_DRIFT
        offset = self._least(kind) if 0 in series else 0
        if offset or (self.common and self.common.is_real):
            slowness = None
        sides: list[list[Point]] = [[], []]
        for run, value in enumerate(series):
            if value is not None:
                point = slowness[run] if slowness else 0, log(value + offset)
                sides[run >= self._split].append(point)
        if min(map(len, sides)) >= 2:
            fit = Fit(*(sides if kind == "calls" else without_outliers(sides)))
            is_tested = is_tested and max(before, after) >= self._least(kind)
            self._pending[kind].append(_Pending(change, fit, offset, inflation, is_tested))
        return change

    def _test(self) -> float | None:
        tests = []
        for kind, pendings in self._pending.items():
            alike = (p for p in pendings if p.is_tested and not p.offset and kind != "calls")
            variances = sorted(pending.fit.variance for pending in alike)
            for pending in pendings:
                estimate = pending.fit.estimate(variances, pending.inflation)
                _fill(pending, estimate)
                if pending.is_tested:
                    tests.append((kind, pending.change, estimate))
        for (kind, change, estimate), p in zip(tests, holm([t[2].p for t in tests]), strict=True):
            matters = _is_large(estimate) and abs(change.difference or 0) >= self._least(kind)
            change.p, change.is_real = p, matters and p <= _FALSE_ALARMS
        times = [estimate for kind, _, estimate in tests if kind == "sums"]
        needed = [critical_t(_FALSE_ALARMS / len(tests), e.degrees) * e.error for e in times]
        return max(expm1(min(median(needed), 10)), LEAST_CHANGE) if needed else None
