"""Which fields and debug info set some instances apart from others.

A value is judged by Fisher's exact test, and a key with many numbers by the Mann-Whitney test. Both
are one-sided, with Bonferroni's correction for all that was tried.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import erfc, exp, isfinite, lgamma, sqrt
from statistics import median_low

from profstubs._core.text import Value

_CHANCE = 0.01  # Of naming anything when nothing differs.
_LEAST_RATIO = 2
# With the Mann-Whitney test, one side must have the larger number in this share of all pairs.
_LEAST_RANK_SHARE = 0.8
_FEW_NUMBERS = 8


@dataclass
class Trait:
    """A value that is much commoner among slow instances, or a number that is unlike the usual."""

    key: str
    value: Value
    """The value, or for a numeric key, its median among the slow instances."""
    slow_share: float | None
    """The share of the slow instances that have the value. None for a numeric key."""
    typical_share: float | None
    typical_median: float | None = None


class Values:
    """The values of a set of instances. An instance may have several for one key."""

    def __init__(self, instances: Iterable[Mapping[str, list[Value]]]) -> None:
        self.count = 0
        self.having = Counter[tuple[str, Value]]()
        self.numbers: dict[str, list[float]] = defaultdict(list)
        for values in instances:
            self.count += 1
            for key, each in values.items():
                self.having.update((key, value) for value in each)
                numbers = [v for v in each if type(v) is int or (type(v) is float and isfinite(v))]
                if numbers:
                    self.numbers[key].append(max(numbers))
        for numbers in self.numbers.values():
            numbers.sort()


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def fisher(slow_with: int, slow: int, others_with: int, others: int) -> float:
    """Fisher's exact test: the chance that at least `slow_with` of the slow have the value."""
    having, whole = slow_with + others_with, _log_choose(slow + others, slow_with + others_with)
    return sum(
        exp(_log_choose(slow, k) + _log_choose(others, having - k) - whole)
        for k in range(slow_with, min(slow, having) + 1)
    )


def _by_value(slow: Values, typical: Values, least_share: float) -> Iterator[tuple[float, Trait]]:
    tried = len(slow.having.keys() | typical.having.keys())
    for (key, value), count in slow.having.items():
        others = typical.having[key, value]
        share, usual = count / slow.count, others / typical.count
        is_large = share >= max(least_share, _LEAST_RATIO * usual) and count > 1
        if is_large and tried * fisher(count, slow.count, others, typical.count) < _CHANCE:
            yield share - usual, Trait(key, value, share, usual)


def _by_number(slow: Values, typical: Values, ids: set[str]) -> Iterator[tuple[float, Trait]]:
    for key, numbers in slow.numbers.items():
        others = typical.numbers.get(key, [])
        if key in ids or not others or len({*numbers, *others}) <= _FEW_NUMBERS:
            continue
        pairs = len(numbers) * len(others)
        below = sum(bisect_left(others, n) + bisect_right(others, n) for n in numbers) / 2
        spread = sqrt(pairs * (len(numbers) + len(others) + 1) / 12)
        chance = erfc(abs(below - pairs / 2) / spread / sqrt(2)) * len(slow.numbers)
        if (size := abs(2 * below / pairs - 1)) >= 2 * _LEAST_RANK_SHARE - 1 and chance < _CHANCE:
            yield size, Trait(key, median_low(numbers), None, None, median_low(others))


def setting_apart(
    slow: Values, typical: Values, ids: set[str], least_share: float, most: int
) -> list[Trait]:
    """The traits of the slow instances, strongest first.

    Keys in `ids` only identify instances, so the size of their numbers is not compared.
    """
    if not slow.count or not typical.count:
        return []
    found = [*_by_value(slow, typical, least_share), *_by_number(slow, typical, ids)]
    traits: list[Trait] = []
    for _, trait in sorted(found, key=lambda pair: -pair[0]):
        kinds = {other.slow_share is None for other in traits if other.key == trait.key}
        if not kinds or (kinds == {False} and trait.slow_share is not None):
            traits.append(trait)
    return traits[:most]
