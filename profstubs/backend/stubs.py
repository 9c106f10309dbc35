"""The interface that a backend implements."""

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
    """A point in a device's queue of work.

    `handle` is the backend's own event object. `cpu_ns` is `time.perf_counter_ns()` when the event
    was recorded. `queue` is any hashable value that tells this queue from the backend's others.
    """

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
    """The base class of backends.

    The eight abstract methods are required, and the rest optional.
    """

    interface_version: ClassVar[int] = 1
    """The `INTERFACE_VERSION` that the backend was written for."""

    read_interval_seconds: float = 0.00025
    """The shortest time between two polls of the events. Raise it if polling slows the device."""

    @abstractmethod
    def enabled(self) -> bool:
        """Whether the backend can work here. Must not raise, and must not initialise a device."""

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

        If `span.suspendable`, the range may close out of order and on another thread. Push and pop
        cannot show that, so by default such a range becomes two marks, `[start]` and `[end]`.
        """
        if (calls := self.prepare_with_values(span)) is not None:
            return _open_with(span, *calls) if calls else None
        if span.suspendable:
            self.mark(f"{span.name} [start]")
            return lambda: self.mark(f"{span.name} [end]")
        self.range_push(span.name)
        return self.range_pop

    def prepare_with_values(self, span: Span) -> Calls | tuple[()] | None:
        """Return the two functions `(open, close)` that handle every range like this one.

        The core caches them for all ranges with the same domain, name, colour, category and
        `suspendable`. It calls `handle = open(values)`, then `close(handle, values, changes)`.
        `values` is `span.values`, and `changes` has the values that were added or altered since
        `open`.

        Return `()` to ignore such ranges, or None to have the other methods handle them.
        """
        return None

    def prepare_range(self, span: Span) -> tuple[Callable[[], Any], Callable[..., object]] | None:
        """Return `(open, close)` to be called in place of `begin_range`, or None to use that.

        The core may cache the pair for ranges with no fields and the same domain, name, colour,
        category and `suspendable`. `open` takes no argument. For a suspendable range, `close`
        receives the handle that `open` returned. Otherwise it takes no argument.
        """
        return None

    def emit_mark(self, span: Span) -> None:
        """Mark an instant. Override this to use the mark's domain, colour, fields or context."""
        self.mark(span.name)

    def emit_counter(self, span: Span, value: float) -> None:
        """Take a sample of the counter `span.name`."""
        return None

    def event_done(self, event: Event) -> bool:
        """Whether the device has passed the event. Must not wait. False if that cannot be known."""
        return False

    def release_event(self, event: Event) -> None:
        """Called when the core has finished with an event, so that the backend can reuse it."""
        return None

    def synchronize_queue(self) -> None:
        """Wait for the queue that `record` would use. `Synchronize` calls this."""
        self.synchronize()

    def read_counters(self) -> Mapping[str, float]:
        """The devices' current gauges, by name. A recording calls this from a background thread."""
        return {}

    def list_devices(self) -> list[str]:
        """One line about each device, for `profstubs doctor`."""
        return []

    def versions(self) -> Mapping[str, str]:
        """The versions of the backend's libraries and drivers, for `profstubs doctor --check`."""
        return {}

    def check_work(self) -> Iterator[Callable[[], object]]:
        """Make each device current in turn, and yield a call that queues some work on it.

        Only `profstubs doctor --check` calls this, in a separate process, so it may initialise the
        devices. If nothing is yielded, the check times a pause on the CPU instead.
        """
        return iter(())

    def device_label(self, device: int | None) -> str | None:
        """The name of an event's device in reports. With None, they use the backend's name."""
        return None

    def disabled_reason(self) -> str:
        """Why `enabled()` is false, and the remedy."""
        return "Its enabled() is false."

    def untimed_reason(self) -> str | None:
        """Why the backend cannot time ranges on a device, or None if it can."""
        return None


def _open_with(
    span: Span, open: Callable[..., Any], close: Callable[..., object]
) -> Callable[[], object]:
    """Implement `begin_range` with the calls from `prepare_with_values`.

    The core makes those calls itself. This is for other callers, such as a wrapping backend.
    """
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
    """The placeholder for a backend that is not registered. Using it raises a helpful error."""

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
