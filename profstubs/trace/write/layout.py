"""Figures, names, paragraphs and tables, for a report, a diff and `--slowest`.

Users' text is never read as markup or as terminal codes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Protocol

from rich.cells import cell_len, chop_cells
from rich.text import Text

from profstubs._core.text import Value, printable, wrap
from profstubs.trace.read.reading import with_domain

LONGEST_NAME = 160
_LONGEST_VALUE = 40
_MOST_VALUES = 12
_MOST_LISTED = 3
_DEEPEST_INDENT = 12
_LONGEST_WITH_MODULE = 58


class TreeRow(Protocol):
    name: str
    path: str
    depth: int
    domain: str
    module: str | None
    folded_above: int


def duration(ns: float | None) -> str:
    """Three significant digits, in at most six cells."""
    if ns is None:
        return ""
    for unit, size, below in (
        ("ns", 1, 999.5),
        ("µs", 1e3, 999.5),
        ("ms", 1e6, 999.5),
        ("s", 1e9, 9999.5),
        ("h", 3.6e12, float("inf")),
    ):
        if (value := ns / size) < below:
            decimals = 0 if size == 1 or value >= 99.95 else 1 if value >= 9.995 else 2
            return f"{value:.{decimals}f}{unit}"
    return "inf"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "<1%"


def count(number: int, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{plural}"


def listed(names: list[str]) -> str:
    shown = ", ".join(printable(name, LONGEST_NAME) for name in names[:_MOST_LISTED])
    return shown + f" and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)


def _label(row: TreeRow, needs_domain: bool) -> str:
    name = with_domain(row.name, row.domain if needs_domain else None)
    name = "… " * bool(row.folded_above) + printable(name, LONGEST_NAME)
    if row.module not in (None, "", "__main__") and not row.depth:
        whole = f"{name} ({printable(row.module or '', LONGEST_NAME)})"
        name = whole if len(whole) <= _LONGEST_WITH_MODULE else name
    if row.depth > _DEEPEST_INDENT:
        return f"{'  ' * _DEEPEST_INDENT}({row.depth + 1}) {name}"
    return "  " * row.depth + name


def labels(rows: Sequence[TreeRow]) -> list[str]:
    """Indented names, each with its domain if two domains have that name, as in `Reader.label`."""
    domains = defaultdict(set)
    for row in rows:
        domains[row.name].add(row.domain)
    return [_label(row, len(domains[row.name]) > 1) for row in rows]


def values(pairs: Mapping[str, Value], longest: int = _LONGEST_VALUE) -> str:
    shown = (f"{key}={printable(str(value), longest)}" for key, value in pairs.items())
    return " ".join(islice(shown, _MOST_VALUES)) + " …" * (len(pairs) > _MOST_VALUES)


def last_part(path: str, longest: int = LONGEST_NAME) -> str:
    """Shorten a long path by dropping its outer parts. The innermost one always stays."""
    if len(path) <= longest:
        return path
    start = path.find("/", len(path) - longest)
    start = path.rfind("/") if start < 0 else start
    return "…" + path[start:][-LONGEST_NAME:] if start > 0 else printable(path, LONGEST_NAME)


def wrapped(line: str, width: int, style: str = "") -> Iterator[Text]:
    return (Text(part, style) for part in wrap(printable(line, 1000), width))


def paragraph(lines: Iterable[str], width: int, style: str = "") -> list[Text]:
    """An empty line and then those lines, wrapped. Nothing if there are none."""
    parts = [part for line in lines for part in wrapped(line, width, style)]
    return [Text(), *parts] if parts else []


def table(
    labels: Sequence[str], columns: Sequence[Sequence[str]], width: int, page_width: int
) -> Iterator[list[Text]]:
    """The lines of each row, of which the last has its figures. Empty columns are left out.

    The first label and the first cell of each column are headings. The figures end within `width`,
    and a name on a line of its own within `page_width`.

    Rich's `Table` would cut or fold a long name within its column, and takes some thirty times as
    long to print: over a millisecond for each row.
    """
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    room = max(min(width - sum(widths) - len(widths), max(map(cell_len, labels))), 0)
    for i, label in enumerate(labels):
        figures = "".join(f" {c[i]:>{w}}" for c, w in zip(columns, widths, strict=True))
        # A long name is not cut: it runs into the blanks before its figures, or has its own line.
        blanks, lines = room + len(figures) - len(figures.lstrip()), []
        if cell_len(label) >= blanks:
            lines, label = chop_cells(label, page_width), ""
        if label or figures.strip() or not lines:
            lines.append(label + " " * (blanks - cell_len(label)) + figures.lstrip())
        yield [Text(line) for line in lines]
