"""`profile`, the way to record from inside a program."""

from __future__ import annotations

from profstubs.backend import registry
from profstubs.errors import RecordingError

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Iterable
    from typing import Self

    from profstubs.recorder.session import Session


class profile:
    """Record this process and its children into a new folder, in a `with` or from any thread.

    Args:
        path: The folder, which must not exist. By default it is named after the time.
        backends: Backends to switch on. One with a device also times each range on it.
        frames: Record each range's source location.
        max_bytes: Stop at this size, and count what is dropped.
        delay: Seconds to wait before recording.
        duration: Seconds after which the recording stops by itself.
        window: `("step", 10, 20)` records from the 10th range called `step` to the 20th.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        backends: Iterable[str] = (),
        frames: bool = False,
        max_bytes: int | None = None,
        delay: float | None = None,
        duration: float | None = None,
        window: tuple[str, int, int] | None = None,
    ) -> None:
        from profstubs.recorder.control import Options

        names = tuple(backends.split(",") if isinstance(backends, str) else backends)
        self._options = Options(names, bool(frames), max_bytes, delay, duration, window)
        self._options.check()
        self._path = path
        self._session: Session | None = None

    @property
    def path(self) -> str:
        """The recording's folder."""
        if self._session is None:
            raise RecordingError("the recording has no folder until it starts")
        return self._session.control.folder

    def start(self) -> Self:
        from profstubs.recorder import session

        names = tuple(registry.require(name) for name in self._options.backends)
        self._session = session.start(self._path, self._options._replace(backends=names))
        return self

    def stop(self) -> None:
        """Stop every process of the recording. Stopping again does nothing."""
        if self._session is not None:
            self._session.stop()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
