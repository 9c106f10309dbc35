"""Write a recording as a page to look at and to send, for Perfetto, or as Parquet."""

from __future__ import annotations

import argparse
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from profstubs.cli import selection
from profstubs.cli.arguments import seconds_with_unit
from profstubs.cli.printing import say
from profstubs.errors import ProfstubsWarning, TraceError


def configure(parser: argparse.ArgumentParser) -> None:
    selection.configure(parser)
    add = parser.add_argument
    add("--min-duration", type=seconds_with_unit, metavar="TIME", help="leave out shorter ranges")
    add("--depth", type=int, metavar="N", help="leave out ranges below this many levels")
    add(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="ends in .html for a page, .pftrace, .json or .json.gz for Perfetto, or .parquet",
    )


@contextmanager
def writing(path: str) -> Iterator[None]:
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):  # So that the partial file is removed.
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        yield
    except OSError as error:
        raise TraceError(f"cannot write {path}: {error.strerror or error}") from None


def main(options: argparse.Namespace) -> int:
    from profstubs.trace.write.target import format_of

    format_of(options.output)  # Before a large recording is read.
    with selection.selected(options) as trace, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ProfstubsWarning)
        with writing(options.output):
            trace.export(options.output, min_duration=options.min_duration, depth=options.depth)
    dropped = (f"{count} were dropped while recording: {why}" for why, count in trace.drops.items())
    advice = (str(warning.message).removeprefix("profstubs: ") for warning in warned)
    for line in (f"wrote {options.output}", *dropped, *trace.problems, *advice):
        say(f"profstubs: {line}")
    return 0
