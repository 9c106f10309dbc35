"""The modes that come with profstubs."""

from __future__ import annotations

from profstubs._core.hot import Span, sample_on_start
from profstubs.context.modes import Mode
from profstubs.errors import EventUnavailableError


class Sample(Mode):
    """Keep one in `every` of the outermost ranges of each name, with all that is inside it.

    The first range of each name is kept.
    """

    def __init__(self, every: int) -> None:
        if not isinstance(every, int) or every < 1:
            raise ValueError(f"every must be a whole number from 1 up, not {every!r}")
        self.every = every
        self._countdowns: dict[str, object] = {}

    on_start = sample_on_start  # This hook runs for every range, so it is compiled.


class Synchronize(Mode):
    """Wait for each device's current queue at both ends of a range.

    The range's duration then includes the device work that it queued.
    """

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
