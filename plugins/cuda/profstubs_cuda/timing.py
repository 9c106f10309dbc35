"""The half of the backend that needs a driver: CUDA events, and NVML."""

from __future__ import annotations

from collections.abc import Callable

from profstubs import BackendNotEnabledError, Event, ProfilerStubs
from profstubs_cuda import driver, events


class TimingStubs(ProfilerStubs):
    def untimed_reason(self) -> str | None:
        return driver.missing()

    def record(self) -> Event:
        _require_driver()
        return events.record()

    def elapsed(self, start: Event, end: Event) -> float:
        _require_driver()
        return events.elapsed_us(start, end)

    def event_done(self, event: Event) -> bool:
        return events.is_done(event)

    def release_event(self, event: Event) -> None:
        events.release(event)

    def synchronize(self) -> None:
        _require_driver()
        events.synchronize()

    def on_each_device(self, op: Callable[[int], None]) -> None:
        """Visits the devices that the program uses: making another current would cost it memory."""
        _require_driver()
        for ordinal in driver.active_devices():
            with driver.inside(driver.primary_context(ordinal)):
                op(ordinal)

    def device_label(self, device: int | None) -> str:
        return f"cuda:{device}"

    def list_devices(self) -> list[str]:
        from profstubs_cuda import nvml

        return nvml.list_devices()

    def read_counters(self) -> dict[str, float]:
        if not driver.ordinals():  # As in a data loader's worker, which then never loads NVML.
            return {}
        from profstubs_cuda import nvml

        return nvml.read_counters(sorted(events.used_devices.union(driver.active_devices())))


def _require_driver() -> None:
    if reason := driver.missing():
        raise BackendNotEnabledError(f"CUDA used in profiler but not enabled. {reason}")
