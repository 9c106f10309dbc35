"""The half of the backend that needs a driver: CUDA events, and NVML."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from profstubs import ProfilerStubs
from profstubs_cuda import driver, events


class TimingStubs(ProfilerStubs):
    # Each range calls these, so no Python frame lies between the core and the compiled code.
    record = staticmethod(events.record)
    elapsed = staticmethod(events.elapsed_us)
    event_done = staticmethod(events.is_done)
    release_event = staticmethod(events.release)

    def untimed_reason(self) -> str | None:
        return driver.missing()

    def synchronize(self) -> None:
        events.synchronize(whole_context=True)

    def synchronize_queue(self) -> None:
        events.synchronize(whole_context=False)

    def on_each_device(self, op: Callable[[int], None]) -> None:
        """Visits the devices that the program uses: making another current would cost it memory."""
        driver.require()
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

    def versions(self) -> dict[str, str]:
        from profstubs_cuda import checking

        return checking.versions()

    def check_work(self) -> Iterator[Callable[[], object]]:
        from profstubs_cuda import checking

        return checking.work_on_each_device()
