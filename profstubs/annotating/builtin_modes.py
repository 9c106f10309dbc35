"""The modes that come with profstubs."""

from __future__ import annotations

from profstubs._core.hot import Span, sample_on_start
from profstubs.context.modes import Mode
from profstubs.errors import EventUnavailableError


class Sample(Mode):
    """Of the outermost ranges of each name, keep the first and every `every`-th after it, whole."""

    def __init__(self, every: int) -> None:
        if not isinstance(every, int) or every < 1:
            raise ValueError(f"every must be a whole number from 1 up, not {every!r}")
        self.every = every
        self._countdowns: dict[str, object] = {}

    on_start = sample_on_start  # Compiled, as it sees every range.


class Synchronize(Mode):
    """Wait for each device's current queue at both ends of a range, so that its time counts."""

    def on_start(self, span: Span) -> None:
        for backend in span.route.backends:
            try:
                if backend.can_time():
                    backend.stubs.synchronize_queue()
            except EventUnavailableError:
                pass
            except Exception as error:
                backend.set_aside(error)

    on_end = on_start
