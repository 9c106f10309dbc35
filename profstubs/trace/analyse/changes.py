"""How much each figure of each path has changed, and whether that is more than noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, expm1, log, log1p
from statistics import median
from typing import NamedTuple

from profstubs.trace.analyse.aligning import Node, Series
from profstubs.trace.analyse.inference import Estimate, Fit, Point, holm, without_outliers

LEAST_CHANGE = 0.05
LEAST_SHARE = 0.005
_LEAST_NS = 100_000
_FALSE_ALARMS = 0.01  # The chance of any among the paths, and again for the common change.
_CONFIDENCE = 0.95
_FEWEST_CONTROLS, _MOST_CONTROLS = 3, 50
_LEAST_CONTROL = 0.001  # Of the largest self time.
# Runs that follow each other share the machine's state, so they count as fewer than they are.
_INFLATION, _INFLATION_WITH_DRIFT = 2, 9


@dataclass(slots=True)
class Change:
    """One figure, in the median run of each side."""

    before: float | None = None
    after: float | None = None
    change: float | None = None
    """0.25 is a quarter more. It is net of any drift that was taken out."""
    low: float | None = None
    high: float | None = None
    """The ends of the 95% interval of `change`."""
    difference: float | None = None
    """`change` in the figure's own unit."""
    p: float | None = None
    """Adjusted for the number of tests. A figure that is too small to matter is not tested."""
    is_real: bool = False


class Changes(NamedTuple):
    calls: Change
    total: Change
    self: Change
    own: Change


class _Fitted(NamedTuple):
    fit: Fit
    offset: float
    """What was added to the figures, if any is 0, so that each has a logarithm."""
    inflation: float


def _known_median(values: Series) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _set(change: Change, estimate: Estimate, before: float, offset: float) -> None:
    """`before` has the offset in it."""
    change.difference = before * expm1(estimate.value)
    change.change = None
    if change.before and before > offset:
        ends = (estimate.value, *estimate.interval(_CONFIDENCE))
        scale = before / (before - offset)
        change.change, change.low, change.high = (max(scale * expm1(e), -1) for e in ends)


def _is_large(estimate: Estimate) -> bool:
    return abs(estimate.value) >= log1p(LEAST_CHANGE)


class _Controls:
    """The largest ranges that every run has. What most of them do measures a run's slowness."""

    def __init__(self, nodes: Sequence[Node], split: int) -> None:
        sizes = {n: _known_median(n.own_ns) or 0 for n in nodes if all(n.own_ns) and n.parent}
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_CONTROLS]
        self._split = split
        self._logs: dict[Node, tuple[float, list[float]]] = {}
        """Each one's step between the sides, and its runs' distances from their side's median."""
        for node in largest:
            if sizes[node] >= _LEAST_CONTROL * sizes[largest[0]]:
                logs = [log(ns or 1) for ns in node.own_ns]
                centres = median(logs[:split]), median(logs[split:])
                distances = [y - centres[run >= split] for run, y in enumerate(logs)]
                self._logs[node] = centres[1] - centres[0], distances
        self.common = self._slowness(None) if len(self._logs) >= _FEWEST_CONTROLS else None

    def _slowness(self, without: Node | None) -> list[float]:
        steps, distances = zip(*(v for n, v in self._logs.items() if n is not without), strict=True)
        step, by_run = median(steps), zip(*distances, strict=True)
        return [median(d) + step * (run >= self._split) for run, d in enumerate(by_run)]

    def slowness(self, node: Node) -> list[float] | None:
        """No range is its own control."""
        return self._slowness(node) if self.common and node in self._logs else self.common


class Comparison:
    def __init__(self, root: Node, split: int, size_ns: float, may_judge: bool) -> None:
        """The runs before `split` are one side. `size_ns` is how much time a run has in all."""
        self._split, self._may_judge = split, may_judge
        self.least_ns = max(LEAST_SHARE * size_ns, _LEAST_NS)
        nodes = list(root.walk())
        controls = _Controls(nodes if may_judge else [], split)
        self.common = self._common(controls.common) if controls.common else None
        """What most ranges did together. Unless that is real, it is taken out of each one."""
        self._pending: list[tuple[Change, _Fitted, float | None]] = []
        self.of = {node: self._changes(node, controls) for node in nodes}
        self._test()

    def _common(self, slowness: list[float]) -> Change:
        points = [(0.0, y) for y in slowness]
        fit = Fit(points[: self._split], points[self._split :])
        estimate = fit.estimate([], _INFLATION_WITH_DRIFT)
        low, high = map(expm1, estimate.interval(_CONFIDENCE))
        is_real = estimate.p <= _FALSE_ALARMS and _is_large(estimate)
        return Change(None, None, expm1(estimate.value), low, high, None, estimate.p, is_real)

    def _changes(self, node: Node, controls: _Controls) -> Changes:
        slowness = None if self.common and self.common.is_real else controls.slowness(node)
        inflation = _INFLATION if self.common else _INFLATION_WITH_DRIFT

        def of_time(series: Series, is_tested: bool = True) -> Change:
            return self._change(series, self.least_ns, slowness, inflation, is_tested)

        own = of_time(node.own_ns)
        total = own if node.total_ns == node.own_ns else of_time(node.total_ns)
        self_time = own if node.self_ns == node.own_ns else of_time(node.self_ns, False)
        matters = max(total.before or 0, total.after or 0) >= self.least_ns
        calls = self._change(node.calls, 1, None, _INFLATION, matters, is_time=False)
        return Changes(calls, total, self_time, own)

    def _change(
        self,
        series: Series,
        least: float,
        slowness: list[float] | None,
        inflation: float,
        is_tested: bool,
        is_time: bool = True,
    ) -> Change:
        before, after = _known_median(series[: self._split]), _known_median(series[self._split :])
        change = Change(before, after)
        if before is None or after is None:
            return change
        change.difference, change.change = after - before, after / before - 1 if before else None
        if not self._may_judge or len(set(series)) == 1:
            return change
        offset = least if 0 in series else 0
        sides: list[list[Point]] = [[], []]
        for run, value in enumerate(series):
            if value is not None:
                x = slowness[run] if slowness and not offset else 0
                sides[run >= self._split].append((x, log(value + offset)))
        if min(map(len, sides)) >= 2:
            fitted = _Fitted(Fit(*without_outliers(sides) if is_time else sides), offset, inflation)
            is_tested &= max(before, after) >= least
            self._pending.append((change, fitted, (least if is_time else 0) if is_tested else None))
        return change

    def _test(self) -> None:
        variances = sorted(
            f.fit.variance for _, f, least in self._pending if least and not f.offset
        )
        tests = []
        for change, (fit, offset, inflation), least in self._pending:
            estimate = fit.estimate([] if least == 0 else variances, inflation)
            _set(change, estimate, exp(fit.before), offset)
            if least is not None:
                matters = _is_large(estimate) and abs(change.difference or 0) >= least
                tests.append((change, estimate.p, matters))
        for (change, _, matters), p in zip(tests, holm([p for _, p, _ in tests]), strict=True):
            change.p, change.is_real = p, matters and p <= _FALSE_ALARMS
