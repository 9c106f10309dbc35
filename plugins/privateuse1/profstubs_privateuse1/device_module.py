"""Timing ranges with the events of a module like `torch.npu` or `torch.xpu`."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from profstubs import Event, EventUnavailableError
from profstubs_privateuse1.timing_only import TimingOnlyStubs

_NEEDED = ("Event", "current_device", "device_count", "is_available", "set_device", "synchronize")


class DeviceModuleStubs(TimingOnlyStubs):
    """`name` is what reports call the device type. By default it is the module's own."""

    def __init__(self, module: Any, name: str | None = None) -> None:
        self._module = module
        self._name = name or getattr(module, "__name__", type(module).__name__).rpartition(".")[2]
        self._free: dict[int, list[Any]] = defaultdict(list)

    def _ask(self, function: str, default: Any, *arguments: object) -> Any:
        found = getattr(self._module, function, None)
        return default if found is None else found(*arguments)

    def _is_running(self) -> bool:
        """Until it is, most of the module's functions would start it."""
        return bool(self._ask("is_initialized", True))

    def enabled(self) -> bool:
        return not self.disabled_reason()

    def disabled_reason(self) -> str:
        if lacking := [name for name in _NEEDED if not hasattr(self._module, name)]:
            return f"The {self._name} module lacks {', '.join(lacking)}: upgrade its extension."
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
        return Event(device, (event, self._ask("current_stream", None)), time.perf_counter_ns())

    def event_done(self, event: Event) -> bool:
        return bool(event.handle[0].query())

    def elapsed(self, start: Event, end: Event) -> float:
        (first, stream), (last, last_stream) = start.handle, end.handle
        if start.device != end.device or stream != last_stream:
            raise EventUnavailableError("the two events are on different streams")
        first.synchronize()
        last.synchronize()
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

    def device_label(self, device: int | None) -> str:
        model = self._is_running() and self._ask("get_device_name", None, device)
        return f"{self._name}:{device}" + (f" ({model})" if model else "")

    def list_devices(self) -> list[str]:
        count = self._module.device_count() if self.enabled() else 0
        return [self.device_label(device) for device in range(count)]
