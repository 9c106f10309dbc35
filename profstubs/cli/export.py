"""Write a recording for Perfetto, or as Parquet."""

from __future__ import annotations

import argparse
import signal
import sys

from profstubs._core.text import printable
from profstubs.cli import selection
from profstubs.errors import TraceError


def configure(parser: argparse.ArgumentParser) -> None:
    selection.configure(parser)
    add = parser.add_argument
    add("--min-duration", metavar="TIME", help="leave out shorter ranges, as in 1ms")
    add("--depth", type=int, metavar="N", help="leave out ranges below this many levels")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="ends in .json, .json.gz or .parquet"
    )


def main(options: argparse.Namespace) -> int:
    from profstubs.trace.write.export import format_of

    format_of(options.output)  # Before a large recording is read.
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):  # So that the partial file is removed.
        if signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with selection.selected(options) as trace:
        try:
            trace.export(options.output, min_duration=options.min_duration, depth=options.depth)
        except OSError as error:
            raise TraceError(f"cannot write {options.output}: {error.strerror or error}") from None
    dropped = (f"{count} were dropped while recording: {why}" for why, count in trace.drops.items())
    for line in (f"wrote {options.output}", *dropped, *trace.problems):
        print(f"profstubs: {printable(line, 1000)}", file=sys.stderr)
    return 0
