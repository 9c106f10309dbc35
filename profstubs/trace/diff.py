"""`Diff`, the questions that two sets of runs answer."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from profstubs._core.text import printable
from profstubs.errors import TraceError
from profstubs.trace.analyse.aligning import Run
from profstubs.trace.analyse.diff import DiffRow, DiffSummary, Finding, compare
from profstubs.trace.analyse.summary import Summary

if TYPE_CHECKING:
    from rich.text import Text

TEXT_OPTIONS: dict[str, Any] = {"depth": 16, "limit": 30, "fold": True}


class Diff:
    """What changed between two sides. It keeps each run's sums, and none of its ranges."""

    def __init__(self, before: Iterable[Summary], after: Iterable[Summary]) -> None:
        self._before, self._after = list(map(Run, before)), list(map(Run, after))
        if not self._before or not self._after:
            raise TraceError("each side of a diff needs at least one recording")

    def summarize(
        self,
        *,
        flat: bool = False,
        depth: int | None = None,
        limit: int | None = None,
        fail_above: float | None = None,
        fold: bool = False,
    ) -> DiffSummary:
        """All that a diff says, as data. A slowdown `fails` above `fail_above`, such as 0.1."""
        return compare(self._before, self._after, flat, depth, limit, fail_above, fold)

    def findings(self, **options: Any) -> list[Finding]:
        """The real changes, largest first. Takes the options of `summarize`."""
        return self.summarize(**options).findings

    def rows(self, **options: Any) -> list[DiffRow]:
        """The rows of the tree, parents first. Takes the options of `summarize`."""
        return self.summarize(**options).rows

    def to_dict(self, **options: Any) -> dict[str, Any]:
        """What `profstubs diff --json` prints. Takes the options of `summarize`."""
        from profstubs.trace.write import strictjson

        return strictjson.strict(self.summarize(**options))  # type: ignore[no-any-return]

    def render(self, *, width: int = 80, **options: Any) -> Text:
        """The diff, styled for Rich. Takes the options of `summarize`."""
        from profstubs.trace.write import diff

        return diff.render(self.summarize(**TEXT_OPTIONS | options), width)

    def summary(self, **options: Any) -> str:
        """The diff as plain text. Takes the options of `render`."""
        return self.render(**options).plain

    def export(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the page, whose name ends in `.html`. Takes the options of `summarize`."""
        from profstubs.trace.write import target

        target.format_of(path, target.PAGE_FORMATS)
        with target.replacing(path) as file:
            file.write(self._page(False, options).encode())

    def _page(self, is_framed: bool, options: dict[str, Any]) -> str:
        from profstubs.trace.analyse.survey import DEEPEST
        from profstubs.trace.write.page import diff, document

        most = {"depth": DEEPEST, "limit": document.rows_for(is_framed)}
        asked = {key: value for key, value in options.items() if value is not None}
        asked |= {key: min(asked.get(key, number), number) for key, number in most.items()}
        return diff.render(self.summarize(**{"fold": True} | asked), is_framed)

    def __repr__(self) -> str:
        from profstubs.trace.write.layout import count

        where = self._before[0].where
        selection = printable(f" where {' and '.join(where)}" * bool(where), 200)
        runs = f"{count(len(self._before), 'run')} before and {len(self._after)} after"
        return f"<Diff: {runs}{selection}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from profstubs.trace.write import notebooks

        notebooks.show(printer, self, self.summary)

    def _repr_html_(self) -> str:
        return self._page(True, {})
