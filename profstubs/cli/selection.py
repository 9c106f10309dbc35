"""The arguments that choose a recording and a part of it."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from profstubs._core.text import printable

if TYPE_CHECKING:
    from profstubs.trace import Trace


def _condition(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as request=17")
    return key.strip(), value


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="by default the newest one here")
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        type=_condition,
        metavar="KEY=VALUE",
        help="keep what has this debug info, field, process or thread; may be repeated",
    )


def load(options: argparse.Namespace) -> Trace:
    from profstubs.trace import Trace
    from profstubs.trace.read import folder

    path = options.folder
    if path is None:
        path = folder.newest(Path())
        print(f"Reading {printable(str(path), 1000)}", file=sys.stderr)
    trace = Trace.load(path)
    for key, value in options.where:
        trace = trace.where(**{key: value})
    return trace
