"""What a backend is."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod

from profstubs._core.hot import changes_between
from profstubs.errors import BackendNotEnabledError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterator, Mapping
    from typing import Any, ClassVar, NoReturn

    from profstubs._core.hot import Span

    Calls = tuple[Callable[..., Any], Callable[..., object]]

INTERFACE_VERSION = 1

BUILT_IN = {"cuda": "CUDA", "itt": "ITT", "privateuse1": "PrivateUse1"}


class Event:
    """A point in a device's queue of work. `queue` tells that from the backend's other queues."""

    __slots__ = ("cpu_ns", "device", "handle", "queue")

    def __init__(
        self, device: int | None, handle: Any, cpu_ns: int, queue: Hashable = None
    ) -> None:
        self.device = device
        self.handle = handle
        self.cpu_ns = cpu_ns
        self.queue = queue

    def __repr__(self) -> str:
        return f"Event(device={self.device!r}, handle={self.handle!r}, cpu_ns={self.cpu_ns})"


class ProfilerStubs(ABC):
    """A backend. The eight abstract methods make a complete one; the others let it do better."""

    interface_version: ClassVar[int] = 1
    """The `INTERFACE_VERSION` that the backend was written for."""

    read_interval_seconds: float = 0.00025
    """The least time between two rounds of reading events. Raise it if reading slows the device."""

    @abstractmethod
    def enabled(self) -> bool:
        """Whether it can work here. Never raises, and never initialises a device."""

    @abstractmethod
    def mark(self, name: str) -> None:
        """Mark an instant."""

    @abstractmethod
    def range_push(self, name: str) -> None:
        """Open a range on this thread's stack."""

    @abstractmethod
    def range_pop(self) -> None:
        """Close the innermost range of this thread."""

    @abstractmethod
    def record(self) -> Event:
        """Put an event into the current device's queue, without waiting for it."""

    @abstractmethod
    def elapsed(self, start: Event, end: Event) -> float:
        """Wait for both events, and return the microseconds between them."""

    @abstractmethod
    def on_each_device(self, op: Callable[[int], None]) -> None:
        """Call `op` with each device current in turn, and restore the current device."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work that is queued on the current device."""

    def begin_range(self, span: Span) -> Callable[[], object] | None:
        """Open a range, and return the call that closes it, or None if there is nothing to close.

        A `span.suspendable` range may close out of order and on another thread. A stack cannot
        show that, so by default it becomes two marks rather than a range of the wrong length.
        """
        if (calls := self.prepare_with_values(span)) is not None:
            return _open_with(span, *calls) if calls else None
        if span.suspendable:
            self.mark(f"{span.name} [start]")
            return lambda: self.mark(f"{span.name} [end]")
        self.range_push(span.name)
        return self.range_pop

    def prepare_with_values(self, span: Span) -> Calls | tuple[()] | None:
        """The calls `open(values)` and `close(handle, values, changes)`, or `()` for no calls.

        The core keeps them for all ranges with the same domain, name, colour, category and
        `suspendable`. `values` is `span.values`, and `changes` has those that are new since `open`.
        """
        return None

    def prepare_range(self, span: Span) -> tuple[Callable[[], Any], Callable[..., object]] | None:
        """A shortcut past `begin_range`: the calls that open and close every range like this one.

        The core may keep them for ranges with no fields and the same domain, name, colour,
        category and `suspendable`. If that is true, the second is given what the first returned.
        """
        return None

    def emit_mark(self, span: Span) -> None:
        """Mark an instant, with its domain, colour, fields and context at hand."""
        self.mark(span.name)

    def emit_counter(self, span: Span, value: float) -> None:
        """Take a sample of the counter `span.name`."""
        return None

    def event_done(self, event: Event) -> bool:
        """Whether the device has passed the event. Never waits; False if there is no telling."""
        return False

    def release_event(self, event: Event) -> None:
        """Take back an event that will not be used again."""
        return None

    def synchronize_queue(self) -> None:
        """Wait for the queue that `record` would use. `Synchronize` calls this."""
        self.synchronize()

    def read_counters(self) -> Mapping[str, float]:
        """The devices' present gauges. A recording calls this from a thread of its own."""
        return {}

    def list_devices(self) -> list[str]:
        """A line on each device, for `profstubs doctor`."""
        return []

    def versions(self) -> Mapping[str, str]:
        """The versions of its libraries and drivers by name, for `profstubs doctor --check`."""
        return {}

    def check_work(self) -> Iterator[Callable[[], object]]:
        """Make each device current in turn, and yield a call that queues some work on it.

        Only `profstubs doctor --check` calls this, in a process of its own, so it may initialise
        the devices. With nothing yielded, the check times a pause of the host's.
        """
        return iter(())

    def device_label(self, device: int | None) -> str | None:
        """What reports call an event's device, if not by the backend's name."""
        return None

    def disabled_reason(self) -> str:
        """Why `enabled()` is false, and the remedy."""
        return "Its enabled() is false."

    def untimed_reason(self) -> str | None:
        """Why it cannot time ranges on a device, or None if it can."""
        return None


def _open_with(
    span: Span, open: Callable[..., Any], close: Callable[..., object]
) -> Callable[[], object]:
    """For a caller other than the core, such as a backend that wraps this one."""
    handle = open(before := span.values)
    return lambda: close(handle, span.values, changes_between(before, span.values))


class HostStubs(ProfilerStubs):
    """A backend with no device. Its events read the host's clock."""

    def record(self) -> Event:
        return Event(None, None, time.perf_counter_ns())

    def elapsed(self, start: Event, end: Event) -> float:
        return (end.cpu_ns - start.cpu_ns) / 1000

    def on_each_device(self, op: Callable[[int], None]) -> None:
        """Never calls `op`, as there is no device."""

    def synchronize(self) -> None:
        """Returns at once, as nothing is queued."""

    def untimed_reason(self) -> str | None:
        return "It has no device." if type(self).record is HostStubs.record else None


class DefaultStubs(ProfilerStubs):
    """Stands for a backend that is not registered, and fails loudly when used."""

    _name: str

    def __init__(self, name: str) -> None:
        object.__setattr__(self, "_name", name)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("DefaultStubs cannot be changed; register a backend instead")

    def __delattr__(self, name: str) -> NoReturn:
        self.__setattr__(name, None)

    def __repr__(self) -> str:
        return f"DefaultStubs({self._name!r})"

    def enabled(self) -> bool:
        return False

    def disabled_reason(self) -> str:
        name = self._name
        if name in BUILT_IN:
            return f"Install profstubs-{name}, or call register_{name}_methods()."
        return f"Install its plugin, or call register_methods({name!r}, stubs)."

    def _fail(self, *_: object, **__: object) -> NoReturn:
        advice = "`profstubs doctor` shows the state of each backend."
        raise not_enabled(self._name, f"{self.disabled_reason()} {advice}")

    mark = range_push = range_pop = record = elapsed = on_each_device = synchronize = _fail


def not_enabled(name: str, reason: str) -> BackendNotEnabledError:
    """The error for a backend that is used and cannot work."""
    return BackendNotEnabledError(
        f"{BUILT_IN.get(name, name)} used in profiler but not enabled. {reason}"
    )
