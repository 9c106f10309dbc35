"""Timing a case beside a peer, and printing tables."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from statistics import median
from typing import NamedTuple

import profstubs as ps

ROUNDS = 25


class Case(NamedTuple):
    loop: Callable[[int], object]
    """Runs that many ranges with an empty body."""
    setting: Callable[[], AbstractContextManager[object]] = nullcontext
    count: int = 100_000


def _ns(case: Case) -> float:
    assert sys.getprofile() is None and sys.gettrace() is None, "a hook would distort the times"
    start = time.perf_counter_ns()
    case.loop(case.count)
    return (time.perf_counter_ns() - start) / case.count


def beside(peer: Case, case: Case) -> tuple[float, float]:
    """The median time of a range, and its median ratio to the peer's.

    A shared machine changes speed from moment to moment, so each burst is compared with the
    peer's bursts just before and after it. The first burst only warms up.
    """
    with case.setting():
        _ns(case)
        times = [_ns(each) for _ in range(ROUNDS) for each in (peer, case)] + [_ns(peer)]
    ratios = [2 * times[i] / (times[i - 1] + times[i + 1]) for i in range(1, len(times), 2)]
    return median(times[1::2]), median(ratios)


@contextmanager
def recording() -> Iterator[None]:
    with ps.profile("run"):
        yield
    assert not ps.load("run").dropped
    shutil.rmtree("run")


def table(*rows: list[str]) -> None:
    """Print Markdown. The first row is the heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for first, *others in (rows[0], ["-" * width for width in widths], *rows[1:]):
        figures = map(str.rjust, others, widths[1:])
        print("|", " | ".join([first.ljust(widths[0]), *figures]), "|", flush=True)
