"""The modes that come with profstubs."""

from __future__ import annotations

from profstubs._core.hot import Span
from profstubs.context.modes import Mode
from profstubs.errors import EventUnavailableError

_MAX_NAMES = 10_000


class Sample(Mode):
    """Of the outermost ranges of each name, keep the first and every `every`-th after it, whole."""

    def __init__(self, every: int) -> None:
        if not isinstance(every, int) or every < 1:
            raise ValueError(f"every must be a whole number from 1 up, not {every!r}")
        self.every = every
        self._seen: dict[str, int] = {}

    def on_start(self, span: Span) -> bool:
        parent = span.parent
        while parent is not None:
            if parent.modes and self in parent.modes:
                return True
            parent = parent.parent
        if len(self._seen) >= _MAX_NAMES and span.name not in self._seen:
            self._seen.clear()
        seen = self._seen.get(span.name, 0)
        self._seen[span.name] = seen + 1
        return seen % self.every == 0


class Synchronize(Mode):
    """Wait for the devices of a range's backends at both ends, so that its time includes theirs."""

    def on_start(self, span: Span) -> None:
        for backend in span.route.backends:
            try:
                if backend.can_time():
                    backend.stubs.synchronize()
            except EventUnavailableError:
                pass
            except Exception as error:
                backend.set_aside(error)

    on_end = on_start
