"""A range that is recorded and timed on the stand-in CUDA driver, against the bindings by hand.

The stand-in's functions cost almost nothing, so this compares the work around them. The peer keeps
no name, no host time and no log.
"""

import ctypes
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from types import SimpleNamespace

from cuda.bindings import driver

import profstubs as ps
from benchmarks.measuring import Case, beside, table
from support import ROOT, run, tools

_COUNT = 5000


def ours(count: int) -> None:
    for _ in repeat(None, count):
        with ps.annotate("x"):
            pass


def _events() -> list[object]:
    return [driver.cuEventCreate(0)[1] for _ in range(2)]


def by_hand(count: int) -> None:
    """Two records with events that are used again, a query, and the elapsed time."""
    record, query, elapsed = driver.cuEventRecord, driver.cuEventQuery, driver.cuEventElapsedTime
    (start, end), stream, times = _events(), driver.CUstream(0), []
    for _ in repeat(None, count):
        record(start, stream)
        record(end, stream)
        if not query(end)[0]:
            times.append(elapsed(start, end)[1])


def by_hand_with_framework(count: int) -> None:
    """The same, with the current stream looked up once for each range, in the quickest way."""
    record, query, elapsed = driver.cuEventRecord, driver.cuEventQuery, driver.cuEventElapsedTime
    (start, end), calls, times = _events(), sys.modules["torch"]._C, []
    device, current_stream = calls._cuda_getDevice, calls._cuda_getCurrentRawStream
    for _ in repeat(None, count):
        stream = current_stream(device())
        record(start, stream)
        record(end, stream)
        if not query(end)[0]:
            times.append(elapsed(start, end)[1])


@contextmanager
def timing(calls_each: list[float]) -> Iterator[None]:
    """A recording in which every range must get its device time."""
    calls = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "standin_calls")
    with ps.profile("run", backends=["cuda"]):
        yield
        before = calls.value
        ours(_COUNT)
        calls_each.append((calls.value - before) / _COUNT)
    [row] = ps.load("run").rows()
    assert row.device_calls == row.calls
    shutil.rmtree("run")


def _row(name: str, peer: Case) -> list[str]:
    calls_each: list[float] = []
    ns, ratio = beside(peer, Case(ours, partial(timing, calls_each), _COUNT))
    return [name, f"{ns:,.0f}", f"{ratio:.2f}", f"{calls_each[0]:.0f}, against 4"]


def _rows() -> Iterator[list[str]]:
    driver.cuInit(0)
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    yield _row("Stand-in driver, against the bindings by hand", Case(by_hand, count=_COUNT))
    streams = [int(driver.cuStreamCreate(1)[1])]
    sys.modules["torch"] = SimpleNamespace(  # PyTorch's two calls are C functions too.
        cuda=SimpleNamespace(is_initialized=lambda: True),
        _C=SimpleNamespace(_cuda_getDevice=int, _cuda_getCurrentRawStream=streams.__getitem__),
    )
    yield _row("  on a stand-in PyTorch's stream", Case(by_hand_with_framework, count=_COUNT))


def main() -> None:
    path = [str(ROOT), *sys.path]
    environment = {**tools.stand_in_driver(), "PYTHONPATH": ":".join(path)}
    rows = json.loads(run(sys.executable, "-m", __name__, env=environment).stdout)
    table(["A range timed on a device", "ns", "ratio", "driver calls"], *rows)


if __name__ == "__main__":
    print(json.dumps(list(_rows())))
