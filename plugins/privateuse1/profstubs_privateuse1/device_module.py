"""Timing ranges with the events of a module like `torch.npu` or `torch.xpu`."""

from __future__ import annotations

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from profstubs import Event, EventUnavailableError
from profstubs_privateuse1.timing_only import TimingOnlyStubs

_NEEDED = ("Event", "current_device", "device_count", "is_available", "set_device", "synchronize")
_MPS_REFUSAL = (
    "torch.mps cannot time ranges, as reading one of its events waits for all the work that is "
    "queued. Call torch.mps.synchronize() at the end of a range to count that work in its time."
)


class DeviceModuleStubs(TimingOnlyStubs):
    """A backend for a PyTorch-style device module.

    `name` is what reports call the device type. By default it is the module's own name.
    """

    def __init__(self, module: Any, name: str | None = None) -> None:
        self._module = module
        self._kind = getattr(module, "__name__", type(module).__name__).rpartition(".")[2]
        self._name = name or self._kind
        self._free: dict[int, list[Any]] = defaultdict(list)
        if "npu" in (self._kind, self._name):
            # torch.npu's elapsed_time() first drains its launch queue, even for finished events.
            self.read_interval_seconds = 0.25

    def _ask(self, function: str, default: Any, *arguments: object) -> Any:
        found = getattr(self._module, function, None)
        return default if found is None else found(*arguments)

    def _is_running(self) -> bool:
        """Whether the device is initialised. If not, most of the module's calls would do that."""
        return bool(self._ask("is_initialized", True))

    def enabled(self) -> bool:
        return not self.disabled_reason()

    def disabled_reason(self) -> str:
        if self._kind == "mps":
            return _MPS_REFUSAL
        if lacking := [name for name in _NEEDED if not hasattr(self._module, name)]:
            return (
                f"The {self._name} module lacks {', '.join(lacking)}, which timing needs. Use a "
                "release that has them, or write a backend for the device."
            )
        try:
            return "" if self._module.is_available() else f"No {self._name} device is available."
        except Exception as error:
            return f"{self._name}.is_available() raised {error!r}."

    def _refuse_during_capture(self) -> None:
        if self._ask("is_current_stream_capturing", False):
            raise EventUnavailableError("the stream is capturing a graph")

    def record(self) -> Event:
        if not self._is_running():
            raise EventUnavailableError(f"the program has not initialised {self._name}")
        self._refuse_during_capture()
        device = int(self._module.current_device())
        try:
            event = self._free[device].pop()
        except IndexError:
            event = self._module.Event(enable_timing=True)
        event.record()
        stream = self._ask("current_stream", None)
        # Not the stream itself: torch.npu hashes its handle, and reading that drains the launch
        # queue.
        queue = (device, stream.stream_id) if hasattr(stream, "stream_id") else None
        return Event(device, (event, stream), time.perf_counter_ns(), queue)

    def event_done(self, event: Event) -> bool:
        return bool(event.handle[0].query())

    def elapsed(self, start: Event, end: Event) -> float:
        (first, stream), (last, last_stream) = start.handle, end.handle
        if start.device != end.device or stream != last_stream:
            raise EventUnavailableError("the two events are on different streams")
        for event in (first, last):
            if not event.query():
                event.synchronize()
        return float(first.elapsed_time(last)) * 1000

    def release_event(self, event: Event) -> None:
        self._free[event.device or 0].append(event.handle[0])

    def on_each_device(self, op: Callable[[int], None]) -> None:
        if not self._is_running():
            return
        before = self._module.current_device()
        try:
            for device in range(self._module.device_count()):
                self._module.set_device(device)
                op(device)
        finally:
            self._module.set_device(before)

    def synchronize(self) -> None:
        if self._is_running():
            self._refuse_during_capture()
            self._module.synchronize()

    def synchronize_queue(self) -> None:
        """Wait for the current stream only.

        Waiting for the whole device would break a graph that another thread is capturing.
        """
        if self._is_running():
            self._refuse_during_capture()
            stream = self._ask("current_stream", None)
            getattr(stream, "synchronize", self._module.synchronize)()

    def device_label(self, device: int | None) -> str:
        model = self._is_running() and self._ask("get_device_name", None, device)
        return f"{self._name}:{device}" + (f" ({model})" if model else "")

    def list_devices(self) -> list[str]:
        count = self._module.device_count() if self.enabled() else 0
        return [self.device_label(device) for device in range(count)]

    def versions(self) -> dict[str, str]:
        packages = {"torch", getattr(self._module, "__name__", "").partition(".")[0]}
        found = {name: getattr(sys.modules.get(name), "__version__", "") for name in packages}
        return {name: str(version) for name, version in sorted(found.items()) if version}

    def check_work(self) -> Iterator[Callable[[], object]]:
        """Yield a call that fills a tensor on each device, if the module is one of PyTorch's."""
        self._ask("init", None)
        torch: Any = sys.modules.get("torch")
        if torch is not None and vars(torch).get(self._name) == self._module:
            for device in range(self._module.device_count()):
                self._module.set_device(device)
                yield partial(torch.empty(2**26, device=f"{self._name}:{device}").fill_, 1)
