"""What `run` and `attach` share: the options of a recording, and the report at its end."""

from __future__ import annotations

import argparse
import os
import signal
import site
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from profstubs._core.text import describe_error
from profstubs.backend import registry
from profstubs.cli import report, selection
from profstubs.cli.arguments import seconds, size_bytes, window
from profstubs.cli.printing import say
from profstubs.errors import ProfstubsError, RecordingError
from profstubs.recorder.control import Recording
from profstubs.recorder.options import Options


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
        type=size_bytes,
        metavar="SIZE",
        help="stop at this size, and count what is dropped (a quarter of the free space, or 16GiB)",
    )
    add(
        "--keep-last",
        type=size_bytes,
        metavar="SIZE",
        help="delete the oldest to stay within it",
    )
    add("--delay", type=seconds, metavar="SECONDS", help="wait this long before recording")
    add("--duration", type=seconds, metavar="SECONDS", help="record for this long")
    add("--window", type=window, metavar="NAME:FIRST-LAST", help="record those occurrences")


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
    """Print the report on standard error. No failure of it changes this process's status."""
    if sys.stderr is None:
        return
    with suppress(KeyboardInterrupt, OSError):
        folder = os.path.relpath(recording.folder) if output is None else output
        say("")
        if _in_a_child(partial(_print_report, folder, _if_empty(recording.options))) < 0:
            say("profstubs: the report was killed")
        say("")
        say(f"Recorded in {folder}")


def _in_a_child(work: Callable[[], None]) -> int:
    """Returns the child's status. A fork is spared Python's start-up and our imports."""
    if sys.platform == "win32":
        work()
        return 0
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, there is no status.
    # Python warns if there are other threads, but `work` takes none of their locks.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            work()
        finally:
            os._exit(0)
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except KeyboardInterrupt:
        os.kill(child, signal.SIGKILL)
        raise


def _if_empty(options: Options) -> str:
    """What to say if the recording has no ranges. Empty if the report says it better."""
    if options.delay or options.window:
        return ""
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    if options.has_sources and not any(os.path.exists(f"{f}/profstubs.pth") for f in folders):
        return (
            "No source was started, because profstubs is not installed in this Python's "
            "site-packages. Install it there, or add `import profstubs` to the program."
        )
    if options.functions:
        return (
            f"No function was called whose module.qualname matches {', '.join(options.functions)}."
        )
    return "The sources found no range." * options.has_sources


def _print_report(folder: str, if_empty: str) -> None:
    try:
        with selection.reading(folder) as trace:
            if if_empty and not trace.dropped and not len(trace.ranges()):
                say(if_empty)
            else:
                report.show(trace.render, sys.stderr)
    except (KeyboardInterrupt, BrokenPipeError):
        pass
    except Exception as error:
        cause = str(error) if isinstance(error, ProfstubsError) else describe_error(error)
        say(f"profstubs: no report: {cause}")
