"""Run a script, a module or any command, record it, and print the report."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import time
from typing import NoReturn

from profstubs._core.logformat import FAILED_RUN_SUFFIX
from profstubs.cli import recording
from profstubs.cli.printing import say
from profstubs.cli.supervisor import exit_like, supervise
from profstubs.errors import RecordingError
from profstubs.recorder import folder, repeats
from profstubs.recorder.control import VARIABLE, Recording
from profstubs.recorder.options import Options

_MOST_RUNS = 10_000


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) <= _MOST_RUNS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {_MOST_RUNS:,}")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (script.py | -m module | -- command) [argument ...]"
    recording.configure(parser)
    add = parser.add_argument
    add("--repeat", type=_count, metavar="N", help="make a folder of N runs, for profstubs diff")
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


def _record(
    command: list[str], output: str | None, settings: Options, overwrite: bool
) -> tuple[Recording, int, set[int]]:
    """The recording, the command's status, and the signals that were sent to it."""
    shared, signals = folder.begin(output, settings, overwrite), set[int]()
    environment = {**os.environ, VARIABLE: shared.path}
    try:
        status = supervise(command, environment, lambda: shared.keep_time(shared.stop), signals)
    finally:
        shared.stop()
    shared.note_status(status)
    return shared, status, signals


def _repeat(command: list[str], settings: Options, runs: list[str]) -> int:
    """Stop at a run that fails or is interrupted, and keep that one out of comparisons."""
    home = os.path.dirname(runs[0])
    for number, run in enumerate(runs, 1):
        start, title = time.monotonic(), f"Run {number} of {len(runs)}"
        shared, status, signals = _record(command, run, settings, overwrite=False)
        # A program may catch Ctrl-C and exit with 0, though it did only part of its work.
        status = status or -min(signals & {signal.SIGINT, signal.SIGTERM}, default=0)
        if status:
            os.rename(run, failed := run + FAILED_RUN_SUFFIX)
            cause = f"status {status}" if status > 0 else f"signal {-status}"
            say(f"{title} ended with {cause}. It is in {failed}, which diff leaves out.")
            return status
        say(f"{title} took {time.monotonic() - start:.2f}s")
    recording.report_on(shared, runs[-1])
    say(f"That is the last run. All are in {home}, which `profstubs diff` takes as one side.")
    return 0


def main(options: argparse.Namespace) -> NoReturn:
    command, settings = _command(options), recording.settings(options)
    if options.repeat:
        runs = repeats.prepare(options.output, options.repeat, options.overwrite)
        exit_like(_repeat(command, settings, runs))
    shared, status, _ = _record(command, options.output, settings, options.overwrite)
    recording.report_on(shared, options.output)
    exit_like(status)
