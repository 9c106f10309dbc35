"""What the rows of every tree on a page share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from profstubs._core.text import printable
from profstubs.trace.analyse.diff import DiffRow
from profstubs.trace.analyse.stats import Row
from profstubs.trace.write import layout
from profstubs.trace.write.layout import LONGEST_NAME
from profstubs.trace.write.page.document import Budget, Data, compact


def named(rows: Sequence[Row | DiffRow]) -> list[Data]:
    """The script indents the names, and shows a module beside its function."""
    names = layout.labels([replace(row, depth=0, module=None) for row in rows])
    return [
        compact(name=name, depth=row.depth, module=printable(row.module or "", LONGEST_NAME))
        for name, row in zip(names, rows, strict=True)
    ]


def fitted(rows: list[Data], ranked: Iterable[int], budget: Budget, share: float) -> list[int]:
    """The places of those that fit, in order. No row may rank before its parent."""
    return sorted(place for place, _ in budget.take(((i, rows[i]) for i in ranked), share))
