"""Show what changed between two recordings, or two folders of them."""

from __future__ import annotations

import argparse
import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from profstubs.cli import export, report, selection
from profstubs.cli.printing import say
from profstubs.errors import TraceError

if TYPE_CHECKING:
    from profstubs.trace.analyse.diff import DiffSummary
    from profstubs.trace.analyse.summary import Summary

_SLOWER_STATUS = 3


def _percentage(text: str) -> float:
    match = re.fullmatch(r"\s*\+?(\d{1,9}\.?\d*|\.\d+)\s*(%?)\s*", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 10%")
    if not match[2] and 0 < (number := float(match[1])) < 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is unclear: write {number * 100:g}% or {number:g}%"
        )
    return float(match[1]) / 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", metavar="BEFORE", help="a recording, or a folder of them as run --repeat makes")
    add("after", metavar="AFTER", help="the same")
    add(
        "--fail-above",
        type=_percentage,
        metavar="PERCENT",
        help="exit with status 3 if a range is really slower, by more than this",
    )
    selection.configure_narrowing(parser)
    add("--flat", action="store_true", help="one row for each name, not a tree")
    add("--depth", type=int, metavar="N", help="show this many levels (16; all in JSON)")
    add("--limit", type=int, metavar="N", help="show this many rows (30; all in JSON)")
    add("--json", action="store_true", help="print the diff as JSON")
    add("-o", "--output", metavar="FILE", help="also write it as a page; ends in .html")


def _summary(path: Path, options: argparse.Namespace) -> Summary:
    with selection.reading(path) as trace:
        try:
            trace = selection.narrowed(trace, options)
        except TraceError as error:
            raise TraceError(f"in {path}, {error}") from None
        return trace.summarize()


def _status(summary: DiffSummary) -> int:
    from profstubs.trace.write.verdicts import describe

    if summary.fail_above is None:
        return 0
    if summary.undecided:  # To pass would be to claim that nothing is slower.
        raise TraceError(f"--fail-above cannot decide, as {summary.undecided}")
    if not (failures := [finding for finding in summary.findings if finding.fails]):
        return 0
    more = f"; and {len(failures) - 1:,} more" * (len(failures) > 1)
    line = f"above {summary.fail_above * 100:g}%. {describe(failures[0])}{more}"
    say(f"profstubs: {line}")
    return _SLOWER_STATUS


def main(options: argparse.Namespace) -> int:
    from profstubs.trace import diff
    from profstubs.trace.read import folder
    from profstubs.trace.write import strictjson, target
    from profstubs.trace.write.diff import render

    if options.output is not None:
        target.format_of(options.output, target.PAGE_FORMATS)  # Before the recordings are read.
    sides = [folder.runs_in(side) for side in (options.before, options.after)]
    result = diff.Diff(*((_summary(path, options) for path in paths) for paths in sides))
    shape = {} if options.json else dict(diff.TEXT_OPTIONS)
    shape |= {name: n for name in ("depth", "limit") if (n := getattr(options, name)) is not None}
    summary = result.summarize(flat=options.flat, fail_above=options.fail_above, **shape)
    if options.output is not None:
        with export.writing(options.output):
            names = ("flat", "depth", "limit", "fail_above")
            result.export(options.output, **{name: getattr(options, name) for name in names})
    if options.json:
        report.show_json(strictjson.strict(summary))
    else:
        report.show(partial(render, summary), sys.stdout)
    sys.stdout.flush()
    if options.output is not None:
        say(f"profstubs: wrote {options.output}")
    return _status(summary)
