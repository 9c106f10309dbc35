"""How many ranges two threads record in a second, against one. It matters only with no GIL."""

import threading
import time
from collections.abc import Callable
from statistics import median

import profstubs as ps
from benchmarks.measuring import recording, table

_COUNT, _ROUNDS = 100_000, 15


def _nothing_of_ours() -> None:
    for _ in range(_COUNT):
        sorted(range(20))


def _blocks() -> None:
    for _ in range(_COUNT):
        with ps.annotate("x"):
            pass


@ps.annotate
def _function() -> None:
    pass


def _calls() -> None:
    for _ in range(_COUNT):
        _function()


def _requests() -> None:
    for request in range(_COUNT // 2):
        with ps.debug_info(request=request), ps.annotate("handle", size=3), ps.annotate("query"):
            pass


def _rate(loop: Callable[[], None], count: int) -> float:
    threads = [threading.Thread(target=loop) for _ in range(count)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return count * _COUNT / (time.perf_counter() - start)


def _row(title: str, loop: Callable[[], None]) -> list[str]:
    with recording():
        rates = [(_rate(loop, 1), _rate(loop, 2)) for _ in range(_ROUNDS)]
    ratio = median(two / one for one, two in rates)
    return [title, f"{median(one for one, _ in rates):,.0f}", f"{ratio:.2f}"]


def main() -> None:
    table(
        ["Recorded", "one thread, a second", "two threads, times that"],
        _row("block", _blocks),
        _row("decorated call", _calls),
        _row("request with debug info and a field", _requests),
        _row("a loop with no ranges, for comparison", _nothing_of_ours),
    )
