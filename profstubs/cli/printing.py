"""Printing lines that may hold users' text."""

import sys

from profstubs._core.text import printable, wrap

_WIDTH = 80


def say(line: str) -> None:
    """Print on standard error, unless the command was started without one."""
    if sys.stderr is not None:
        print(printable(line, 2000), file=sys.stderr, flush=True)


def print_entry(heading: str, lines: list[str]) -> None:
    """One of the findings of `doctor`."""
    print(printable(heading, 200))
    for line in lines:
        print(*wrap(f"  {printable(line, 2000)}", _WIDTH), sep="\n", flush=True)
