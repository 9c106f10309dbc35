"""The arguments that choose a recording and a part of it."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from profstubs.cli.arguments import comparison, seconds
from profstubs.cli.printing import say
from profstubs.errors import TraceError

if TYPE_CHECKING:
    from profstubs.trace import Trace

_QUIET_SECONDS = 1.0
_UPDATE_SECONDS = 0.1
_MOST_FILES = 65536


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="by default the newest one here")
    configure_narrowing(parser)


def configure_narrowing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--where",
        action="append",
        default=[],
        type=comparison,
        metavar="KEY=VALUE",
        help="keep what matches, as in request=17, name=query or 'duration>100ms'; may be repeated",
    )
    add("--from", dest="start", type=seconds, metavar="TIME", help="keep what begins from then on")
    add("--to", dest="end", type=seconds, metavar="TIME", help="keep what begins before then")


class _ProgressLine:
    """One line on standard error, from when a read has taken long enough to be noticed."""

    def __init__(self) -> None:
        self._next_time = time.monotonic() + _QUIET_SECONDS
        self._passes, self._done, self._is_shown = 1, 0, False

    def __call__(self, done: int, total: int) -> None:
        self._passes, self._done = self._passes + (done < self._done), done
        if time.monotonic() >= self._next_time:
            self._next_time, self._is_shown = time.monotonic() + _UPDATE_SECONDS, True
            self._show(f"Reading, pass {self._passes}: {done / max(total, 1):.0%}")

    def _show(self, text: str) -> None:
        print(f"\r{text:30}\r", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._is_shown:
            self._show("")
        self._next_time, self._is_shown = time.monotonic() + _QUIET_SECONDS, False


progress_line = _ProgressLine()


def _allow_more_files() -> None:
    """Raise the limit on open files, as a segment that cannot be held open has to be copied."""
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_FILES)), hard))


@contextmanager
def reading(path: str | Path) -> Iterator[Trace]:
    """Load a recording. Until the block ends, long passes over it show progress on a terminal."""
    from profstubs.trace import Trace

    _allow_more_files()
    progress_line.erase()
    try:
        yield Trace.load(path, progress_line if sys.stderr and sys.stderr.isatty() else None)
    except MemoryError:
        raise TraceError(f"there is not enough memory to read {path} in this way") from None
    finally:
        progress_line.erase()


def folder_of(options: argparse.Namespace) -> str | Path:
    from profstubs.trace.read import folder

    if options.folder is None:
        options.folder = folder.newest(Path())
        say(f"Reading {options.folder}")
    return options.folder  # type: ignore[no-any-return]


def narrowed(trace: Trace, options: argparse.Namespace) -> Trace:
    if options.start is not None or options.end is not None:
        trace = trace.between(options.start, options.end)
    return trace.where(*options.where)


@contextmanager
def selected(options: argparse.Namespace) -> Iterator[Trace]:
    with reading(folder_of(options)) as trace:
        yield narrowed(trace, options)
