"""Show where the time went."""

from __future__ import annotations

import argparse
import json
import sys
from typing import TYPE_CHECKING, Any, TextIO

from profstubs.cli import selection

if TYPE_CHECKING:
    from profstubs.trace import Trace


def configure(parser: argparse.ArgumentParser) -> None:
    selection.configure(parser)
    add = parser.add_argument
    add("--by", metavar="KEY", help="group by debug info, a field, process, thread, rank or host")
    add("--flat", action="store_true", help="one row for each name, not a tree")
    add(
        "--sort",
        metavar="COLUMN",
        help="total, self, calls, busy, p50, p99, max, device, errors, name",
    )
    add("--depth", type=int, metavar="N", help="show this many levels (16; all in JSON)")
    add("--limit", type=int, metavar="N", help="show about this many rows (60; all in JSON)")
    add(
        "--no-fold",
        action="store_false",
        dest="fold",
        default=None,
        help="show pass-through frames and nested imports, as JSON does",
    )
    add("--json", action="store_true", help="print the report as JSON")


def main(options: argparse.Namespace) -> int:
    names = ("by", "flat", "sort", "depth", "limit", "fold")
    given = {name: getattr(options, name) for name in names}
    given = {name: value for name, value in given.items() if value is not None}
    with selection.selected(options) as trace:
        if options.json:
            text = json.dumps(trace.to_dict(**given), allow_nan=False)
            selection.progress_line.erase()
            print(text)
        else:
            show(trace, sys.stdout, **given)
    return 0


def show(trace: Trace, file: TextIO, **options: Any) -> None:
    from rich.console import Console

    console = Console(file=file)
    text = trace.render(width=console.width, **options)
    selection.progress_line.erase()
    console.print(text, soft_wrap=True)
