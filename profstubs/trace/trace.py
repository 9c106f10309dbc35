"""`Trace`, the questions that a recording answers."""

from __future__ import annotations

import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from profstubs._core.text import Value, printable
from profstubs.errors import TraceError
from profstubs.trace.analyse import conditions, keys, passes
from profstubs.trace.analyse.conditions import Seconds
from profstubs.trace.analyse.records import CounterSample, Mark, Range, Records
from profstubs.trace.analyse.stats import Row
from profstubs.trace.analyse.summary import Summary, sum_up
from profstubs.trace.read import folder
from profstubs.trace.read.recording import Progress, Recording

if TYPE_CHECKING:
    from rich.text import Text

    from profstubs.trace.diff import Diff
    from profstubs.trace.write.slowest import SlowestReport

DEFAULT_DEPTH = 16
DEFAULT_LIMIT = 60


class Trace:
    """A recording as it stood when it was loaded, or the part of one that `where` chose."""

    def __init__(
        self, recording: Recording, selection: list[keys.Condition], where: list[str]
    ) -> None:
        self._recording = recording
        self._conditions = selection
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

    @property
    def live(self) -> bool:
        """Whether the recording was still going on when it was loaded."""
        return self._recording.is_live

    def _in_order(self, kind: int) -> Records[Any]:
        return self._records.setdefault(kind, Records(self._recording, self._conditions, kind))

    def ranges(self) -> Sequence[Range]:
        return self._in_order(passes.RANGES)

    def marks(self) -> Sequence[Mark]:
        return self._in_order(passes.MARKS)

    def counters(self) -> Sequence[CounterSample]:
        return self._in_order(passes.COUNTERS)

    def where(self, /, *comparisons: str, **values: object) -> Trace:
        """What has all those values, with what lies inside it and the batches linked to it.

        A comparison is a text, such as `"duration>100ms"` or `"status!=200"`.
        """
        asked = [*map(conditions.parse, comparisons)]
        asked += [conditions.Comparison(key, "=", value) for key, value in values.items()]
        every = list(self._conditions)
        for comparison in asked:
            every.append(conditions.on_key(self._recording, comparison, every))
        return Trace(self._recording, every, [*self._where, *map(str, asked)])

    def between(self, start: Seconds | None = None, end: Seconds | None = None) -> Trace:
        """What begins in that stretch. Times count from the first range, as `10` or `"1m30s"`."""
        from profstubs.trace.write.layout import duration

        from_ns = 0 if start is None else conditions.nanoseconds(start)
        to_ns = None if end is None else conditions.nanoseconds(end)
        said = f"{duration(from_ns)}<=" * bool(from_ns) + "start"
        said += "" if to_ns is None else f"<{duration(to_ns)}"
        if to_ns is not None and to_ns <= from_ns:
            raise TraceError(f"{said} is no stretch of time: it must end after it begins")
        if not (new := conditions.on_time(self._recording, from_ns, to_ns, self._conditions)):
            lasts = duration(self._recording.end_ns - self._recording.start_ns)
            raise TraceError(f"no range has {said}; the recording lasts {lasts}")
        return Trace(self._recording, [*self._conditions, new], [*self._where, said])

    def by(self, key: str) -> dict[Value, Trace]:
        """A trace for each value of the key. Values that are equal, as 0 and 0.0 are, share one."""
        found = keys.find_for_groups(self._recording, key)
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
        return sum_up(
            self._recording, self._conditions, self._where, by, flat, sort, depth, limit, fold
        ).summary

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
        from profstubs.trace.diff import Diff

        return Diff(summaries(self), summaries(after))

    def slowest(self, name: str, limit: int = 10) -> SlowestReport:
        """The `limit` slowest ranges of that name, and why the slow ones are slow."""
        from profstubs.trace.analyse.slowest import slowest
        from profstubs.trace.write.slowest import SlowestReport

        found = slowest(self._recording, self._conditions, self._where, name, limit)
        return SlowestReport(**vars(found))

    def export(
        self,
        path: str | os.PathLike[str],
        progress: Progress | None = None,
        *,
        min_duration: Seconds | None = None,
        depth: int | None = None,
    ) -> None:
        """Write `.html`, `.pftrace`, `.json`, `.json.gz` or `.parquet`.

        It warns if Perfetto cannot hold the file.
        """
        from profstubs.trace.write import target

        recording = copy.copy(self._recording)
        recording.progress = progress or recording.progress
        if (suffix := target.format_of(path)) in target.PAGE_FORMATS:
            with target.replacing(path) as file:
                file.write(self._page(recording, min_duration, depth).encode())
            return
        from profstubs.trace.write import export

        thinning = conditions.thinning(recording, min_duration, depth)
        is_table = suffix == ".parquet"
        chosen = self._conditions if is_table else conditions.with_overlap(self._conditions)
        export.export(path, recording, [*chosen, *thinning])

    def _page(
        self,
        recording: Recording,
        min_duration: Seconds | None = None,
        depth: int | None = None,
        is_framed: bool = False,
    ) -> str:
        from profstubs.trace.analyse.survey import Survey
        from profstubs.trace.write.layout import duration
        from profstubs.trace.write.page import document
        from profstubs.trace.write.page import recording as page

        # The sums are of the longer ranges alone, so the heading has to say that.
        thinning = conditions.thinning(recording, min_duration, None)
        where = self._where + [f"duration>={duration(c.whole_bounds()[0])}" for c in thinning]
        rows = document.rows_for(is_framed)
        survey = Survey(recording, self._conditions + thinning, where, depth, rows)
        return page.render(survey, is_framed)

    def __repr__(self) -> str:
        """It does not read the recording again, so it cannot count what a selection holds."""
        from profstubs.trace.write.layout import count

        recording = self._recording
        ranges, processes = recording.index.ranges, len(recording.processes)
        text = f"{count(ranges, 'range')} of {count(processes, 'process')}"
        where = f", narrowed to {' and '.join(self._where)}" * bool(self._where)
        return f"<Trace: {text}{', still recording' * self.live}{printable(where, 200)}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from profstubs.trace.write import notebooks

        notebooks.show(printer, self, lambda: notebooks.for_a_cell(self.summary()))

    def _repr_html_(self) -> str:
        return self._page(self._recording, is_framed=True)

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
        yield from (Trace.load(path).summarize() for path in folder.runs_in(side))
    elif isinstance(side, Iterable):
        yield from (summary for part in side for summary in summaries(part))
    else:
        raise TypeError(f"a side of a diff is a path, a Trace or a list of them, not {side!r}")
