"""`Trace`, the questions that a recording answers."""

from __future__ import annotations

import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from profstubs._core.text import Value
from profstubs.trace.analyse import keys, passes
from profstubs.trace.analyse.records import CounterSample, Mark, Range, Records
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import Summary, summarize
from profstubs.trace.diff import Diff
from profstubs.trace.read import runs
from profstubs.trace.read.recording import Progress, Recording

if TYPE_CHECKING:
    from rich.text import Text

DEFAULT_DEPTH = 16
DEFAULT_LIMIT = 60


class Trace:
    """A recording as it stood when it was loaded, or the part of one that `where` chose."""

    def __init__(
        self, recording: Recording, conditions: list[keys.Condition], where: list[str]
    ) -> None:
        self._recording = recording
        self._conditions = conditions
        self._where = where
        self._records: dict[int, Records[Any]] = {}

    @classmethod
    def load(cls, path: str | os.PathLike[str], progress: Progress | None = None) -> Trace:
        """`progress(done, total)` is called now and then in each pass over the recording."""
        return cls(Recording(path, progress), [], [])

    @property
    def dropped(self) -> int:
        """How many ranges, marks and counter samples found no room, in all the recording."""
        return self._recording.dropped

    @property
    def drops(self) -> dict[str, int]:
        """The same by cause."""
        return dict(self._recording.drops)

    @property
    def problems(self) -> list[str]:
        """A line for each damaged or missing file, and for details that found no room."""
        return list(self._recording.problems)

    def _in_order(self, kind: int) -> Records[Any]:
        return self._records.setdefault(kind, Records(self._recording, self._conditions, kind))

    def ranges(self) -> Sequence[Range]:
        return self._in_order(passes.RANGES)

    def marks(self) -> Sequence[Mark]:
        return self._in_order(passes.MARKS)

    def counters(self) -> Sequence[CounterSample]:
        return self._in_order(passes.COUNTERS)

    def where(self, /, **conditions: object) -> Trace:
        """What has all those values, with what lies inside it and the batches linked to it."""
        every = list(self._conditions)
        for name, value in conditions.items():
            every.append(keys.condition(keys.find(self._recording, name), value, every))
        described = [f"{name}={value}" for name, value in conditions.items()]
        return Trace(self._recording, every, self._where + described)

    def by(self, key: str) -> dict[Value, Trace]:
        """A trace for each value of the key. Values that are equal, as 0 and 0.0 are, share one."""
        found = keys.find(self._recording, key)
        spellings = defaultdict(list)
        for value in keys.values_present(found, self._conditions):
            spellings[value].append(str(value))
        return {
            value: Trace(
                self._recording,
                [*self._conditions, keys.Condition(found, frozenset(texts))],
                [*self._where, f"{found.name}={value}"],
            )
            for value, texts in spellings.items()
        }

    def summarize(
        self,
        *,
        by: str | None = None,
        flat: bool = False,
        sort: str | None = None,
        depth: int | None = None,
        limit: int | None = None,
        fold: bool = False,
    ) -> Summary:
        """All that a report says, as data. `fold` hides pass-through frames and nested imports."""
        return summarize(
            self._recording, self._conditions, self._where, by, flat, sort, depth, limit, fold
        )

    def rows(self, **options: Any) -> list[Row]:
        """The rows of the report, parents first. Takes the options of `summarize`."""
        return self.summarize(**options).rows

    def to_dict(self, **options: Any) -> dict[str, Any]:
        """What `profstubs report --json` prints. Takes the options of `summarize`."""
        from profstubs.trace.write import strictjson

        return strictjson.strict(self.summarize(**options))  # type: ignore[no-any-return]

    def render(self, *, width: int = 80, **options: Any) -> Text:
        """The report, styled for Rich. Takes the options of `summarize`."""
        from profstubs.trace.write import report

        options = {"depth": DEFAULT_DEPTH, "limit": DEFAULT_LIMIT, "fold": True, **options}
        return report.render(self.summarize(**options), width)

    def summary(self, **options: Any) -> str:
        """The report as plain text. Takes the options of `render`."""
        return self.render(**options).plain

    def diff(self, after: Runs) -> Diff:
        """What changed from here to `after`. `profstubs.diff` takes several runs on both sides."""
        return Diff(summaries(self), summaries(after))

    def export(self, path: str | os.PathLike[str], progress: Progress | None = None) -> None:
        """Write `.json`, `.json.gz` or `.parquet`, replacing the file only once all is written."""
        from profstubs.trace.write import export

        recording = copy.copy(self._recording)
        recording.progress = progress or recording.progress
        export.export(path, recording, self._conditions)

    def to_arrow(self) -> Any:
        """The ranges as a `pyarrow.Table`."""
        from profstubs.trace.write import arrow

        return arrow.table(self._recording, self._conditions)


Runs: TypeAlias = "Trace | str | os.PathLike[str] | Iterable[Runs]"


def summaries(side: Runs) -> Iterator[Summary]:
    """Of each run on one side of a diff. Only one recording is loaded at a time."""
    if isinstance(side, Trace):
        yield side.summarize()
    elif isinstance(side, (str, os.PathLike)):
        yield from (Trace.load(path).summarize() for path in runs.find(side))
    elif isinstance(side, Iterable):
        yield from (summary for part in side for summary in summaries(part))
    else:
        raise TypeError(f"a side of a diff is a path, a Trace or a list of them, not {side!r}")
