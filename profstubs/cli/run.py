"""Run a script, a module or any command, record it, and print the report."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from typing import NoReturn

from profstubs.cli import recording
from profstubs.cli.supervisor import exit_like, supervise
from profstubs.errors import RecordingError
from profstubs.recorder import folder
from profstubs.recorder.control import VARIABLE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (script.py | -m module | -- command) [argument ...]"
    recording.configure(parser)
    add = parser.add_argument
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
    shared = folder.begin(options.output, recording.settings(options), options.overwrite)
    environment = {**os.environ, VARIABLE: shared.path}
    try:
        status = supervise(command, environment, lambda: shared.keep_time(shared.stop))
    finally:
        shared.stop()
    recording.report_on(shared, options.output)
    exit_like(status)
