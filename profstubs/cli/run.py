"""Run a script, a module or any command, record it, and print the report."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from contextlib import suppress
from typing import NoReturn

from profstubs._core.text import printable
from profstubs.backend import registry
from profstubs.cli import report
from profstubs.cli.supervisor import exit_like, supervise
from profstubs.errors import ProfstubsError, RecordingError
from profstubs.recorder.control import VARIABLE, Options, Recording

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
_BYTES = {"": 1, "b": 1} | {
    prefix + unit: base**power
    for power, prefix in enumerate("kmgt", 1)
    for unit, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _quantity(text: str, units: dict[str, float] | dict[str, int], example: str) -> float:
    match = re.fullmatch(r"\s*(\d{1,20}\.?\d*|\.\d+)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in units:
        raise argparse.ArgumentTypeError(f"{text!r} is not an amount such as {example}")
    return float(match[1]) * units[match[2]]


def _seconds(text: str) -> float:
    return _quantity(text, _SECONDS, "30, 500ms or 2min")


def _window(text: str) -> tuple[str, int, int]:
    match = re.fullmatch(r"(.*):\s*(\d+)\s*(?:(?:-|\.\.)\s*(\d+)\s*)?", text, re.DOTALL)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME:FIRST-LAST, such as step:10-20")
    return match[1].strip(), int(match[2]), int(match[3] or match[2])


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (script.py | -m module | -- command) [argument ...]"
    parser.allow_abbrev = False
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", help="a new folder; by default it is named after the time")
    add("--backend", action="append", default=[], metavar="NAME", help="switch a backend on")
    add("--frames", action="store_true", help="record each range's source location")
    add(
        "--max-bytes",
        type=lambda text: int(_quantity(text, _BYTES, "500MB")),
        metavar="SIZE",
        help="stop at this size, and count what is dropped",
    )
    add("--delay", type=_seconds, metavar="SECONDS", help="wait this long before recording")
    add("--duration", type=_seconds, metavar="SECONDS", help="record for this long")
    add("--window", type=_window, metavar="NAME:FIRST-LAST", help="record those occurrences")
    add("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does")
    add("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _command(options: argparse.Namespace) -> list[str]:
    program: list[str] = options.program
    if options.module:
        return [sys.executable, "-m", *options.module, *program]
    if program[:1] == ["--"] and program[1:]:
        if shutil.which(program[1]):
            return program[1:]
        if not (program[1].endswith(".py") and os.path.exists(program[1])):
            raise RecordingError(f"cannot run {program[1]}: there is no such command")
        del program[0]
    if program in ([], ["--"]):
        raise RecordingError("say what to run: script.py, -m module, or -- command")
    if program[0] != "-" and not os.path.exists(program[0]):
        hint = f"; for a command, use `profstubs run -- {program[0]} ...`" * bool(
            shutil.which(program[0])
        )
        raise RecordingError(f"cannot run {program[0]}: there is no such file{hint}")
    return [sys.executable, *program]


def main(options: argparse.Namespace) -> NoReturn:
    command = _command(options)
    names = [name for given in options.backend for name in given.split(",") if name.strip()]
    settings = Options(
        tuple(registry.require(name, may_wait=True) for name in names),
        options.frames,
        options.max_bytes,
        options.delay,
        options.duration,
        options.window,
    )
    try:
        settings.check()
    except ValueError as error:
        raise RecordingError(str(error)) from None
    recording = Recording.create(options.output, settings)
    environment = {**os.environ, VARIABLE: recording.folder}
    try:
        status = supervise(command, environment, lambda: recording.keep_time(recording.stop))
    finally:
        recording.stop()
    # Whatever becomes of the report, the exit status is the program's.
    with suppress(KeyboardInterrupt, OSError):
        _report(
            os.path.relpath(recording.folder) if options.output is None else options.output,
            settings,
        )
    exit_like(status)


def _report(folder: str, settings: Options) -> None:
    from profstubs.trace import Trace

    if sys.stderr is None:  # Standard output is the program's.
        return
    print(file=sys.stderr)
    try:
        trace = Trace.load(folder)
    except ProfstubsError as error:
        print(f"profstubs: {printable(str(error), 2000)}", file=sys.stderr)
        return
    if (settings.delay or settings.window) and not trace.dropped and not len(trace.ranges()):
        print("No range began inside the window that was asked for.", file=sys.stderr)
    else:
        report.show(trace, sys.stderr)
    print(f"\nRecorded in {printable(folder, 1000)}", file=sys.stderr, flush=True)
