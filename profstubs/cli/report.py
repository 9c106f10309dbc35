"""Show where the time went."""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TextIO

from profstubs.cli import selection
from profstubs.cli.printing import say
from profstubs.errors import TraceError

if TYPE_CHECKING:
    from rich.text import Text

    from profstubs.trace import Trace
    from profstubs.trace.write.slowest import SlowestReport

_OF_THE_TREE = ("by", "flat", "sort", "depth", "fold")
_WATCH_SECONDS = 1.0


def configure(parser: argparse.ArgumentParser) -> None:
    selection.configure(parser)
    add = parser.add_argument
    add("--slowest", metavar="NAME", help="why the slowest ranges of that name are slow")
    add("--by", metavar="KEY", help="group by debug info, a field, process, thread, rank or host")
    add("--flat", action="store_true", default=None, help="one row for each name, not a tree")
    add(
        "--sort",
        metavar="COLUMN",
        help="total, self, wait, calls, busy, p50, p99, max, device, errors, name",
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
    add("--watch", action="store_true", help="print it again and again, until the recording ends")


def _answer(trace: Trace, options: argparse.Namespace) -> None:
    given = {name: value for name in _OF_THE_TREE if (value := getattr(options, name)) is not None}
    given |= {} if options.limit is None else {"limit": options.limit}
    answer: Trace | SlowestReport = trace
    if options.slowest is not None:
        answer, given = trace.slowest(options.slowest, **given), {}
    if options.json:
        show_json(answer.to_dict(**given))
    else:
        show(partial(answer.render, **given), sys.stdout, is_passing=options.watch and trace.live)


def _watch(options: argparse.Namespace) -> None:
    """A missing name or value is an error only once the recording has ended."""
    while True:
        began = time.monotonic()
        with selection.reading(selection.folder_of(options)) as trace:
            try:
                _answer(selection.narrowed(trace, options), options)
            except TraceError as error:
                if not trace.live:
                    raise
                say(f"profstubs: so far, {error}")
        if not trace.live:
            return
        sys.stdout.flush()
        # It rests for longer than it reads, to leave the program most of the machine.
        time.sleep(max(_WATCH_SECONDS, 2 * (time.monotonic() - began)))


def main(options: argparse.Namespace) -> int:
    others = [name for name in _OF_THE_TREE if getattr(options, name) is not None]
    if options.slowest is not None and others:
        raise TraceError(f"--slowest does not go with --{others[0].replace('fold', 'no-fold')}")
    if options.watch:
        with suppress(KeyboardInterrupt):
            _watch(options)
    else:
        with selection.selected(options) as trace:
            _answer(trace, options)
    return 0


def show_json(data: object) -> None:
    text = json.dumps(data, allow_nan=False)
    selection.progress_line.erase()
    print(text)


def show(render: Callable[..., Text], file: TextIO, is_passing: bool = False) -> None:
    """`is_passing` says that another will follow. On a terminal it then fills just the screen."""
    from rich.console import Console
    from rich.text import Text

    console = Console(file=file)
    text = render(width=console.width)
    selection.progress_line.erase()
    if is_passing and console.is_terminal:
        console.clear()
        text = Text("\n").join(text.split(allow_blank=True)[: console.height - 1])
    elif is_passing:
        text.append("\n")
    console.print(text, soft_wrap=True)
