"""`Trace`, the questions that a recording answers."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from rich.text import Text

from profstubs._core.format1 import Kind
from profstubs._core.text import Value
from profstubs.trace.analyse import keys, records
from profstubs.trace.analyse.records import CounterSample, Mark, Range, Records
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import Summary, summarize
from profstubs.trace.analyse.view import View
from profstubs.trace.read.forest import Array
from profstubs.trace.read.tables import Tables
from profstubs.trace.write import export, report, strictjson

DEFAULT_DEPTH = 16
DEFAULT_LIMIT = 60


class Trace:
    """A recording as it stood when it was loaded, or the part of one that `where` chose."""

    def __init__(self, tables: Tables, select: Callable[[], View], where: list[str]) -> None:
        self._tables = tables
        self._select = select
        self._where = where

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Trace:
        tables = Tables(path)
        return cls(tables, partial(View.whole, tables), [])

    @cached_property
    def _view(self) -> View:
        return self._select()

    @property
    def dropped(self) -> int:
        """How many ranges, marks and counter samples found no room, in all the recording."""
        return self._tables.dropped

    @property
    def problems(self) -> list[str]:
        """A line for each damaged file, and for details that found no room."""
        return list(self._tables.problems)

    def _in_order(self, kind: Kind) -> Array:
        rows = self._view.rows(kind)
        ordered: Array = rows[np.argsort(self._tables.start[rows], kind="stable")]
        return ordered

    def ranges(self) -> Sequence[Range]:
        return Records(self._tables, self._in_order(Kind.RANGE), records.ranges)

    def marks(self) -> Sequence[Mark]:
        return Records(self._tables, self._in_order(Kind.MARK), records.marks)

    def counters(self) -> Sequence[CounterSample]:
        return Records(self._tables, self._in_order(Kind.COUNTER), records.counters)

    def where(self, /, **conditions: object) -> Trace:
        """What has all those values, with what lies inside it and the batches linked to it."""
        view = self._view
        for name, value in conditions.items():
            view = view.where(name, value)
        described = [f"{name}={value}" for name, value in conditions.items()]
        return Trace(self._tables, lambda: view, self._where + described)

    def by(self, key: str) -> dict[Value, Trace]:
        """A trace for each value of the key."""
        found = keys.find(self._tables, key)
        values = (found.values[i] for i in self._view.values_present(found))
        return {
            value: Trace(
                self._tables,
                partial(self._view.where, found.name, value),
                [*self._where, f"{found.name}={value}"],
            )
            for value in values
        }

    def summarize(
        self,
        *,
        by: str | None = None,
        flat: bool = False,
        sort: str | None = None,
        depth: int | None = None,
        limit: int | None = None,
    ) -> Summary:
        """All that a report says, as data."""
        return summarize(self._view, self._where, by, flat, sort, depth, limit)

    def rows(self, **options: Any) -> list[Row]:
        """The rows of the report, parents first. Takes the options of `summarize`."""
        return self.summarize(**options).rows

    def to_dict(self, **options: Any) -> dict[str, Any]:
        """What `profstubs report --json` prints. Takes the options of `summarize`."""
        return strictjson.strict(self.summarize(**options))  # type: ignore[no-any-return]

    def render(self, *, width: int = 80, **options: Any) -> Text:
        """The report, styled for Rich. Takes the options of `summarize`."""
        options = {"depth": DEFAULT_DEPTH, "limit": DEFAULT_LIMIT, **options}
        return report.render(self.summarize(**options), width)

    def summary(self, **options: Any) -> str:
        """The report as plain text. Takes the options of `render`."""
        return self.render(**options).plain

    def export(
        self, path: str | os.PathLike[str], progress: Callable[[int, int], object] | None = None
    ) -> None:
        """Write `.json`, `.json.gz` or `.parquet`, replacing the file only once all is written."""
        rows = {kind: self._in_order(kind) for kind in (Kind.RANGE, Kind.MARK, Kind.COUNTER)}
        export.export(path, self._tables, rows, progress)

    def to_arrow(self) -> Any:
        """The ranges as a `pyarrow.Table`."""
        from profstubs.trace.write import arrow

        return arrow.table(self._tables, self._in_order(Kind.RANGE))
