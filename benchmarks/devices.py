"""A range that is recorded and timed with CUDA events, against timing with events by hand.

The peers keep no name, no host time and no log. Without a card this runs on the stand-in driver,
whose functions cost almost nothing, and so compares only the work around them.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from itertools import repeat

from cuda.bindings import driver

import profstubs as ps
from benchmarks.measuring import Case, beside, table
from support import ROOT, run, tools

_COUNT = 2000


def ours(count: int) -> None:
    for _ in repeat(None, count):
        with ps.annotate("x"):
            pass


@cache
def _driver_events(count: int) -> list[list[object]]:
    return [[driver.cuEventCreate(0)[1] for _ in range(2)] for _ in range(count)]


def with_bindings(count: int) -> list[float]:
    """The least that can be done: events that exist already, a known stream, and one wait."""
    record, elapsed, stream = driver.cuEventRecord, driver.cuEventElapsedTime, driver.CUstream(0)
    pairs = _driver_events(count)
    for start, end in pairs:
        record(start, stream)
        record(end, stream)
    driver.cuStreamSynchronize(stream)
    return [elapsed(start, end)[1] for start, end in pairs]


def with_pytorch(count: int) -> list[float]:
    """Two new events for each range, on the current stream, and one wait."""
    cuda, pairs = sys.modules["torch"].cuda, []
    for _ in repeat(None, count):
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        start.record()
        end.record()
        pairs.append((start, end))
    cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


@contextmanager
def timing() -> Iterator[None]:
    """A recording in which every range must get its device time."""
    with ps.profile("run", backends=["cuda"]):
        yield
    [row] = ps.load("run").rows()
    assert row.device_calls == row.calls
    shutil.rmtree("run")


def _row(name: str, peer: Case) -> list[str]:
    ns, ratio = beside(peer, Case(ours, timing, _COUNT))
    return [name, f"{ns:,.0f}", f"{ratio:.2f}"]


def _rows() -> Iterator[list[str]]:
    driver.cuInit(0)
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    yield _row("Against cuda-bindings", Case(with_bindings, count=_COUNT))
    if find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            torch.cuda.synchronize()
            yield _row("Against torch.cuda.Event", Case(with_pytorch, count=_COUNT))


def main() -> None:
    cards = ps.cuda_stubs().list_devices()
    environment = {} if cards else tools.stand_in_driver()
    environment["PYTHONPATH"] = ":".join([str(ROOT), *sys.path])
    rows = json.loads(run(sys.executable, "-m", __name__, env=environment).stdout)
    device = cards[0].partition(",")[0] if cards else "the stand-in driver"
    table([f"A range timed on {device}", "ns", "ratio"], *rows)


if __name__ == "__main__":
    print(json.dumps(list(_rows())))
