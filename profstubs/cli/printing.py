"""The layout of what `doctor` prints."""

import textwrap

from profstubs._core.text import printable


def print_entry(heading: str, lines: list[str]) -> None:
    print(printable(heading, 200))
    for line in lines:
        text = printable(line, 2000)
        print(textwrap.fill(text, 80, initial_indent="  ", subsequent_indent="    "), flush=True)
