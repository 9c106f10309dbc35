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
_BURST_NS = 10_000_000


class Case(NamedTuple):
    loop: Callable[[int], object]
    """Runs that many ranges with an empty body."""
    setting: Callable[[], AbstractContextManager[object]] = nullcontext
    count: int = 100_000
    over: Callable[[int], object] | None = None
    """A loop whose time is taken off."""


def _ns(case: Case) -> float:
    assert sys.getprofile() is None and sys.gettrace() is None, "a hook would distort the times"
    start = time.perf_counter_ns()
    case.loop(case.count)
    ns = (time.perf_counter_ns() - start) / case.count
    return ns - _ns(Case(case.over, count=case.count)) if case.over else ns


def fitted(case: Case) -> Case:
    """The case with the count that makes a burst take about `_BURST_NS`, in the present setting."""
    trial = Case(case.loop, count=2000)
    return case._replace(count=int(_BURST_NS / min(_ns(trial) for _ in range(3))) + 1)


def beside(peer: Case, case: Case, rounds: int = ROUNDS) -> tuple[float, float]:
    """The median time of a range, and its median ratio to the peer's.

    A shared machine changes speed from moment to moment, so each burst is compared with the
    peer's bursts just before and after it. The first burst only warms up.
    """
    with case.setting():
        _ns(case)
        times = [_ns(each) for _ in range(rounds) for each in (peer, case)] + [_ns(peer)]
    ratios = [2 * times[i] / (times[i - 1] + times[i + 1]) for i in range(1, len(times), 2)]
    return median(times[1::2]), median(ratios)


@contextmanager
def recording(frames: bool = False, keep_last: int | None = None) -> Iterator[None]:
    with ps.profile("run", frames=frames, keep_last=keep_last):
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
