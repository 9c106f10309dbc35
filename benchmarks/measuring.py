"""Timing cases in turns, and printing tables."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

import profstubs as ps

ROUNDS = 15


class Case(NamedTuple):
    loop: Callable[[int], object]
    """Runs that many ranges with an empty body."""
    setting: Callable[[], AbstractContextManager[object]] = nullcontext
    count: int = 300_000


def best_ns(cases: dict[str, Case]) -> dict[str, float]:
    """Each case's best time for a range. They take turns, so that a slow spell hits them all."""
    best = dict.fromkeys(cases, float("inf"))
    for _ in range(ROUNDS):
        for name, case in cases.items():
            with case.setting():
                start = time.perf_counter_ns()
                case.loop(case.count)
                best[name] = min(best[name], (time.perf_counter_ns() - start) / case.count)
    return best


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
