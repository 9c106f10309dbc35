"""For `profstubs doctor --check`: the one place where the plugin starts CUDA itself."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from importlib import metadata

from profstubs_cuda import driver, nvml
from profstubs_cuda.driver import call
from profstubs_cuda.streams import use_stream

_MOST_BYTES = 2**30  # So that a fill takes the fastest card far longer than its launch takes.
_NON_BLOCKING = 1


def versions() -> dict[str, str]:
    found = {}
    for distribution in ("cuda-bindings", "nvidia-ml-py"):
        with suppress(metadata.PackageNotFoundError):
            found[distribution] = metadata.version(distribution)
    if release := nvml.driver_version():
        found["NVIDIA driver"] = release
    if not driver.missing():
        version = call("cuDriverGetVersion")
        found["CUDA driver API"] = f"{version // 1000}.{version % 1000 // 10}"
    return found


def work_on_each_device() -> Iterator[Callable[[], object]]:
    """The work fills memory, on a stream that does not block: no other stream could time it."""
    call("cuInit", 0)
    for ordinal in driver.ordinals():
        with ExitStack() as undo:
            device = call("cuDeviceGet", ordinal)
            context = int(call("cuDevicePrimaryCtxRetain", device))
            undo.callback(call, "cuDevicePrimaryCtxRelease", device)
            undo.enter_context(driver.inside(context))
            words = min(call("cuMemGetInfo")[0] // 4, _MOST_BYTES) // 4
            memory = call("cuMemAlloc", words * 4)
            undo.callback(call, "cuMemFree", memory)
            stream = call("cuStreamCreate", _NON_BLOCKING)
            undo.callback(call, "cuStreamDestroy", stream)
            undo.enter_context(use_stream(int(stream)))
            yield partial(call, "cuMemsetD32Async", memory, 0x01020304, words, stream)
