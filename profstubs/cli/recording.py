"""What `run` and `attach` share: the options of a recording, and the report at its end."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from profstubs._core import units
from profstubs._core.text import describe_error, printable
from profstubs.backend import registry
from profstubs.cli import report, selection
from profstubs.errors import ProfstubsError, RecordingError
from profstubs.recorder.control import VARIABLE, Recording
from profstubs.recorder.options import Options

T = TypeVar("T")

_WINDOWS = (r"(.*):\s*(\d+)\s*(?:-|\.\.|:)\s*(\d+)\s*", r"(.*):\s*((\d+))\s*")


def _argument(read: Callable[[str], T]) -> Callable[[str], T]:
    def checked(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


seconds = _argument(lambda text: units.nanoseconds(text) / 1e9)
_bytes = _argument(units.size_bytes)


def _window(text: str) -> tuple[str, int, int]:
    for pattern in _WINDOWS:
        if match := re.fullmatch(pattern, text, re.DOTALL):
            return match[1].strip(), int(match[2]), int(match[3])
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME:FIRST-LAST, such as step:10-20")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="a new folder; by default it is named after the time")
    add("--overwrite", action="store_true", help="replace a finished recording in that folder")
    add("--backend", action="append", default=[], metavar="NAME", help="switch a backend on")
    add("--auto", action="store_true", help="find ranges in code that nobody annotated")
    add("--source", action="append", default=[], metavar="NAME", help="the same, with this source")
    add(
        "--functions",
        action="append",
        default=[],
        metavar="PATTERN",
        help="trace just the functions whose module.qualname matches, as in 'mypkg.*'",
    )
    add("--frames", action="store_true", help="record each range's source location")
    add(
        "--max-bytes",
        type=_bytes,
        metavar="SIZE",
        help="stop at this size, and count what is dropped (a quarter of the free space, or 16GiB)",
    )
    add("--keep-last", type=_bytes, metavar="SIZE", help="delete the oldest to stay in this size")
    add("--delay", type=seconds, metavar="SECONDS", help="wait this long before recording")
    add("--duration", type=seconds, metavar="SECONDS", help="record for this long")
    add("--window", type=_window, metavar="NAME:FIRST-LAST", help="record those occurrences")


def settings(options: argparse.Namespace) -> Options:
    names = [name for given in options.backend for name in given.split(",") if name.strip()]
    chosen = Options(
        tuple(registry.require(name, may_wait=True) for name in names),
        *(getattr(options, name) for name in Options._fields[1:-2]),
    ).with_sources(options.auto, options.source, options.functions)
    try:
        chosen.check()
    except ValueError as error:
        raise RecordingError(str(error)) from None
    return chosen


def report_on(recording: Recording, output: str | None) -> None:
    """Print to standard error, from a process of its own, so that no failure can end this one."""
    if sys.stderr is None:
        return
    command = [sys.executable, "-P", "-c", f"import {__name__} as m; m._print_report()"]
    environment = {**os.environ, VARIABLE: "", "PYTHONPATH": os.pathsep.join(sys.path)}
    with suppress(KeyboardInterrupt, OSError):
        folder = os.path.relpath(recording.folder) if output is None else output
        print(file=sys.stderr, flush=True)
        if subprocess.call([*command, folder, _if_empty(recording.options)], env=environment) < 0:
            print("profstubs: the report was killed", file=sys.stderr)
        print(f"\nRecorded in {printable(folder, 1000)}", file=sys.stderr, flush=True)


def _if_empty(options: Options) -> str:
    """What to say of a recording with no ranges, if not how to get some."""
    if options.delay or options.window:
        return ""  # The report explains.
    if options.functions:
        return (
            f"No function was called whose module.qualname matches {', '.join(options.functions)}."
        )
    return "The sources found no range." * options.has_sources


def _print_report() -> None:
    try:
        with selection.reading(sys.argv[1]) as trace:
            if sys.argv[2] and not trace.dropped and not len(trace.ranges()):
                print(printable(sys.argv[2], 1000), file=sys.stderr)
            else:
                report.show(trace.render, sys.stderr)
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    except Exception as error:
        cause = str(error) if isinstance(error, ProfstubsError) else describe_error(error)
        print(f"profstubs: no report: {printable(cause, 2000)}", file=sys.stderr)
