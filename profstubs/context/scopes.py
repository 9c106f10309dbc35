"""Scopes, which say where in the program a range is: a numbered path, and optionally frames."""

from __future__ import annotations

import os
import sys

from profstubs._core import hot
from profstubs._core.hot import current_scope, frames_enabled, scope, set_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from types import FrameType

__all__ = [
    "Metadata",
    "SourceLocation",
    "current_scope",
    "frames_enabled",
    "long_form",
    "metadata",
    "reset_scopes",
    "scope",
    "set_frames",
    "short_form",
]


# The file name of generated wrappers. `warnings` and `logging` skip any frame whose file name has
# "importlib" and "_bootstrap" in it, so `stacklevel` does not count our wrappers.
WRAPPER_FILE = "<profstubs wrapper, skipped like importlib._bootstrap>"


def reset_scopes() -> None:
    """Number this thread's outermost scopes from 1 again. Raises if a scope is open."""
    if path := current_scope():
        raise RuntimeError(f"cannot reset the scopes while {path} is open")
    hot.restart_numbering(False)


class SourceLocation:
    """A function, a file and a line. It prints as `function@file.py:12`."""

    __slots__ = ("file", "function", "line")

    def __init__(self, function: str, file: str, line: int) -> None:
        self.function = function
        self.file = file
        self.line = line

    def __str__(self) -> str:
        return f"{self.function}@{os.path.basename(self.file)}:{self.line}"


class Metadata:
    """The result of `metadata()`: a scope's path, and source frames with the innermost first."""

    __slots__ = ("frames", "scope")

    def __init__(self, scope: str, frames: list[SourceLocation]) -> None:
        self.scope = scope
        self.frames = frames


def metadata() -> Metadata:
    """The current scope and the frames, innermost first.

    Both are empty until `set_frames(True)`.
    """
    return Metadata(current_scope(), list(_frames())) if frames_enabled() else Metadata("", [])


def short_form(frames: Sequence[SourceLocation]) -> str:
    """The innermost frame, as `location=fn@file.py:12`."""
    return f"location={frames[0]}" if frames else ""


def long_form(frames: Sequence[SourceLocation]) -> str:
    """Every frame with its whole path, a line each."""
    return "Frames:\n" + "".join(f"  {f.function} ({f.file}:{f.line})\n" for f in frames)


def _frames() -> Iterator[SourceLocation]:
    frame = sys._getframe().f_back
    while frame is not None:
        if location := _location_of(frame):
            yield location
        frame = frame.f_back


def _location_of(frame: FrameType) -> SourceLocation | None:
    """The frame's source location, or None if the frame belongs to profstubs."""
    code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
    if package == "profstubs" or code.co_filename == WRAPPER_FILE:
        return None
    return SourceLocation(code.co_name, code.co_filename, frame.f_lineno)


def locate(frame: FrameType) -> str | None:
    location = _location_of(frame)
    return None if location is None else str(location)
