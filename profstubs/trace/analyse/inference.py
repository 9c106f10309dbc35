"""The statistics of a diff: a regularised t test with one covariate, and Holm's correction."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from math import exp, lgamma, log, log1p, sqrt
from statistics import fmean, median
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]
"""One run: the logarithms of its slowness and of a figure."""

_LEAST_DEVIATION = 0.03  # Runs that agree more closely than this do so by luck.
_NEAR = 0.12  # robust_mean() ignores values that are farther than this from the median.
_PRIOR_DEGREES = 3
_OUTLIER_DEVIATIONS = 3
_MAD_TO_DEVIATION = 1.4826
# The prior deviation of the slope, below and above 1. The slope is how much a range responds to a
# slower machine. One that waits does not respond at all, and few respond much more than the rest.
_SLOPE_BELOW, _SLOPE_ABOVE = 0.4, 0.2


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised incomplete beta function.

    It uses the continued fraction of DLMF 8.17.22, evaluated from its last term backwards.
    """
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    fraction = 1.0
    for m in range(40 + int(2 * sqrt(a + b)), -1, -1):
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / fraction
        if m:
            fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / fraction
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    return exp(a * log(x) + b * log1p(-x) - log_beta) / a / fraction


def p_value(t: float, degrees: float) -> float:
    """The chance that Student's t is at least this far from zero."""
    return _incomplete_beta(degrees / 2, 0.5, degrees / (degrees + t * t))


@cache
def critical_t(p: float, degrees: float) -> float:
    """The inverse of `p_value`."""
    low, high = 0.0, 1e6
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if p_value(middle, degrees) > p else (low, middle)
    return low


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which bound the chance of any false finding among all the tests."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, i in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[i] = highest = min(max(highest, (len(p_values) - rank) * p_values[i]), 1)
    return adjusted


def robust_mean(values: Sequence[float], weights: Sequence[float]) -> float:
    """The weighted mean of the values near the weighted median.

    If there are two medians, the one nearer to 0 is used.
    """
    ordered, ordered_weights = zip(*sorted(zip(values, weights, strict=True)), strict=True)
    sums = list(accumulate(ordered_weights))
    middles = (ordered[find(sums, sums[-1] / 2)] for find in (bisect_left, bisect_right))
    middle = min(middles, key=abs)
    return fmean(
        values, [w * (abs(v - middle) <= _NEAR) for v, w in zip(values, weights, strict=True)]
    )


def without_outliers(sides: Sequence[list[Point]]) -> list[list[Point]]:
    """Drop up to a quarter of each side's runs, if they are far too slow.

    Fast runs stay, as no disturbance speeds a run up. So does a slow run that looks like the other
    side's runs, because it shows that the sides overlap.
    """
    levels = [[y - x for x, y in side] for side in sides]
    centres = list(map(median, levels))
    distances = (abs(v - c) for level, c in zip(levels, centres, strict=True) for v in level)
    bound = max(_OUTLIER_DEVIATIONS * _MAD_TO_DEVIATION * median(distances), _LEAST_DEVIATION)
    kept = []
    for side, level, centre, other in zip(sides, levels, centres, levels[::-1], strict=True):
        highest = max(centre + bound, sorted(level)[-1 - len(side) // 4])
        other = sorted(other)[: len(other) - len(other) // 4]
        low, high = other[0] - _LEAST_DEVIATION, other[-1] + _LEAST_DEVIATION
        kept.append([(x, y) for x, y in side if y - x <= highest or low <= y - x <= high])
    return kept


class Estimate(NamedTuple):
    """The estimated difference between the logarithms of a figure on the two sides."""

    value: float
    error: float
    degrees: int

    @property
    def p(self) -> float:
        return p_value(self.value / self.error, self.degrees)

    def interval(self, confidence: float) -> tuple[float, float]:
        margin = critical_t(1 - confidence, self.degrees) * self.error
        return self.value - margin, self.value + margin


class Fit:
    """The model `figure = side + slope * slowness + noise`, for two or more runs a side."""

    def __init__(self, before: list[Point], after: list[Point]) -> None:
        self._xx = self._xy = self._yy = 0.0
        means = []
        for side in (before, after):
            mean_x, mean_y = (fmean(values) for values in zip(*side, strict=True))
            means.append((mean_x, mean_y))
            for x, y in side:
                self._xx += (x - mean_x) ** 2
                self._xy += (x - mean_x) * (y - mean_y)
                self._yy += (y - mean_y) ** 2
        self._dx, self._dy = (b - a for a, b in zip(*means, strict=True))
        self.before = means[0][1]
        self._weight = 1 / len(before) + 1 / len(after)
        self._degrees = len(before) + len(after) - 2 - bool(self._xx)
        slope = self._xy / self._xx if self._xx else 0
        self.variance = max(self._yy - slope * self._xy, 0) / self._degrees

    def estimate(self, others: Sequence[float], inflation: float) -> Estimate:
        """Estimate the difference between the sides.

        `others` are the variances of similar figures, sorted. `inflation` multiplies the variance,
        to allow for runs that are not independent.
        """
        prior_degrees = min(_PRIOR_DEGREES, max(len(others) - 1, 0))
        prior = others[len(others) // 2] * prior_degrees if others else 0
        degrees = self._degrees + prior_degrees
        # Pooling may only raise the variance. A noisy range is no steadier because others are.
        variance = max((self.variance * self._degrees + prior) / degrees, self.variance)
        variance = max(variance * inflation, _LEAST_DEVIATION**2)
        # The slope has a normal prior around 1, which acts as one more observation.
        is_below = (self._dy - self._dx) * self._dx < 0
        ridge = variance / (_SLOPE_BELOW if is_below else _SLOPE_ABOVE) ** 2
        slope = (self._xy + ridge) / (self._xx + ridge)
        error = sqrt(variance * (self._weight + self._dx**2 / (self._xx + ridge)))
        return Estimate(self._dy - slope * self._dx, error, degrees)
