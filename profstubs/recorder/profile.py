"""`profile`, the way to record from inside a program."""

from __future__ import annotations

from profstubs.backend import registry
from profstubs.errors import RecordingError

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Iterable
    from typing import Self


class profile:
    """Record this process and its children into a folder, as a block or with `start` and `stop`.

    Args:
        path: A new folder, which the ranks of one job may share. By default it is named after the
            time.
        backends: Backends to switch on. One with a device also times each range on it.
        frames: Record each range's source location.
        max_bytes: Stop at this size, and count what is dropped. By default it is a quarter of the
            free space or 16 GiB, whichever is less.
        keep_last: Never stop, but delete the oldest ranges so as to stay within this size.
        overwrite: Replace a finished recording at `path`.
        delay: Seconds to wait before recording.
        duration: Seconds after which the recording stops by itself.
        window: `("step", 10, 20)` records from the 10th range called `step` to the 20th.
        auto: Find ranges in code that nobody annotated, with every source that applies.
        sources: The same with only these sources.
        functions: Trace just the functions whose `module.qualname` matches one of these patterns.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        backends: Iterable[str] = (),
        frames: bool = False,
        max_bytes: int | None = None,
        keep_last: int | None = None,
        overwrite: bool = False,
        delay: float | None = None,
        duration: float | None = None,
        window: tuple[str, int, int] | None = None,
        auto: bool = False,
        sources: Iterable[str] = (),
        functions: Iterable[str] = (),
    ) -> None:
        from profstubs.recorder.options import Options

        names = tuple(backends.split(",") if isinstance(backends, str) else backends)
        options = Options(names, bool(frames), max_bytes, keep_last, delay, duration, window)
        self._options = options.with_sources(auto, sources, functions)
        self._options.check()
        self._path, self._overwrite = path, overwrite
        # Only plain data, so that an object which holds a profile can be copied and pickled.
        self._folder: str | None = None
        self._id = 0

    @property
    def path(self) -> str:
        """The recording's folder."""
        if self._folder is None:
            raise RecordingError("the recording has no folder until it starts")
        return self._folder

    def start(self) -> Self:
        from profstubs.recorder import session

        names = tuple(registry.require(name) for name in self._options.backends)
        started = session.start(self._path, self._options._replace(backends=names), self._overwrite)
        self._folder, self._id = started.folder, started.id
        return self

    def snapshot(self, path: str | os.PathLike[str] | None = None) -> str:
        """Copy the recording so far into a new folder, and return its path. Recording goes on."""
        from profstubs.recorder import session, snapshot

        if running := session.active():
            running.write_what_is_known()
        return snapshot.take(self.path, path)

    def stop(self) -> None:
        """Stop every process of the recording. Stopping again does nothing."""
        if self._id:
            from profstubs.recorder import session

            session.stop(self._id)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
