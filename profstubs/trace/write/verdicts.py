"""The sentences and figures of a diff, in the text and on the page."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from profstubs._core.text import printable
from profstubs.trace.analyse.changes import LEAST_CHANGE, Change
from profstubs.trace.analyse.diff import DiffRow, DiffSummary, Finding, Verdict
from profstubs.trace.write import layout
from profstubs.trace.write.layout import LONGEST_NAME, count, duration

Tone = str
"""`worse`, `better`, `caveat` or empty."""

MOST_FINDINGS = 10
_MOST_FLAWS = 3
_LONGEST_ABOVE = 50
_NOTABLE_DRIFT = 0.01
_WHERE_IT_SHOWS = {
    "self": " in self time",
    "typical": " by its median call",
    "waiting": " in its total, by waiting",
    "total": " spread over its parts",
    "calls": "",
}


def percent(change: float | None) -> str:
    if change is None:
        return ""
    return f"{change + 1:,.0f}x" if change >= 9 else f"{round(100 * change):+}%"


def interval(change: Change | Finding) -> str:
    return "" if change.low is None else f" ({percent(change.low)} to {percent(change.high)})"


def from_to(change: Change, spell: Callable[[float], str] = duration) -> str:
    ends = [
        "?" if value is None else spell(value) if value else "0"
        for value in (change.before, change.after)
    ]
    return "" if ends == ["0", "0"] else "→".join(dict.fromkeys(ends))


def calls(number: float) -> str:
    return f"{number:.1f}".removesuffix(".0")


def estimate(change: Change) -> str:
    return percent(change.change) if change.after else ""


def _change(change: Change) -> str:
    """Both ends of the interval if there is one, as it is too lopsided for a ± to describe."""
    if not change.after or change.low is None:
        return estimate(change)
    low, high = percent(change.low), percent(change.high)
    return f"{low.removesuffix('%') if high.endswith('%') else low}..{high}"


def note(row: DiffRow, summary: DiffSummary) -> str:
    counts = (row.runs_before, summary.before.runs), (row.runs_after, summary.after.runs)
    if any(0 < some < runs for some, runs in counts):
        return f"{row.verdict or ''} in {row.runs_before}→{row.runs_after} runs".strip()
    return row.verdict or ""


def figures(row: DiffRow) -> list[str]:
    """The calls, the total and its change, and the self time and its change."""
    has_self = (row.self_ns.before, row.self_ns.after) != (row.total_ns.before, row.total_ns.after)
    own = [from_to(row.self_ns), _change(row.self_ns)] if has_self else ["", ""]
    return [from_to(row.calls, calls), from_to(row.total_ns), _change(row.total_ns), *own]


def _short_path(finding: Finding) -> str:
    name, above = finding.name, finding.path.removesuffix(finding.name)
    if len(above) > _LONGEST_ABOVE:
        above = "…/" + above[-_LONGEST_ABOVE:].partition("/")[2]
    return above + printable(name, LONGEST_NAME) or "the whole program"


def describe(finding: Finding) -> str:
    text = f"{finding.verdict.capitalize()}: {_short_path(finding)}"
    text += f" and {finding.others:,} more" * bool(finding.others)
    if (ns := finding.difference_ns) is not None:
        text += f", {'+' if ns > 0 else '-'}{duration(abs(ns))}"
    if finding.change is not None:
        text += f", {percent(finding.change)}{interval(finding)}"
    if finding.verdict in ("new", "gone"):
        whole = "the whole program" if finding.path == finding.name else "what it is in"
        return text + f" of {whole}" * (finding.change is not None)
    text += _WHERE_IT_SHOWS[finding.figure] + "; --flat may find which" * (not finding.path)
    return text + f", which includes {layout.listed(finding.includes)}" * bool(finding.includes)


def tone_of(verdict: Verdict | None) -> Tone:
    return "worse" if verdict in ("slower", "new") else "better" * (verdict in ("faster", "gone"))


def tones(summary: DiffSummary) -> list[Tone]:
    """Of each row. A path that is new or gone has one only if it is a finding."""
    found = {(finding.path, finding.verdict) for finding in summary.findings}
    return [tone_of(row.verdict) * ((row.path, row.verdict) in found) for row in summary.rows]


def on_threshold(summary: DiffSummary) -> Iterator[tuple[str, Tone]]:
    """What came of `--fail-above`, if it was given."""
    if summary.fail_above is None:
        return
    option = f"--fail-above {summary.fail_above * 100:g}%"
    if summary.undecided:
        yield f"{option} cannot decide, as {summary.undecided}.", "caveat"
    elif failures := [finding for finding in summary.findings if finding.fails]:
        more = f" and {len(failures) - 1:,} more" * (len(failures) > 1)
        yield f"{option} failed, because of {_short_path(failures[0])}{more}.", "worse"
    else:
        yield f"{option} passed.", ""


def on_changes(summary: DiffSummary) -> Iterator[tuple[str, Tone]]:
    """The first lines are those of the findings, in their order."""
    for finding in summary.findings[:MOST_FINDINGS]:
        yield describe(finding), tone_of(finding.verdict)
    if len(summary.findings) > MOST_FINDINGS:
        yield f"and {len(summary.findings) - MOST_FINDINGS:,} more; see --json.", ""
    if summary.undecided:
        yield (
            f"No time is known to have changed: {summary.undecided}. The same code can "
            "differ by half. Record each side with `profstubs run --repeat 5`.",
            "caveat",
        )
    elif not summary.findings:
        noise = f", which is about {summary.resolution:.0%}" if summary.resolution else ""
        yield f"No range changed by more than the noise{noise}.", ""
    if (common := summary.common) and abs(common.change or 0) >= LEAST_CHANGE:
        text = f"Most ranges changed together, by {percent(common.change)}{interval(common)}. "
        if common.is_real:
            text += "That is beyond the noise: it is the code, or the machine was not the same."
        else:
            text += (
                "That may be the machine, so it is taken out of each change. But it could hide "
                "a change to all the code; more runs would tell."
            )
        yield text, "caveat"


def on_margins(summary: DiffSummary) -> Iterator[str]:
    if any(row.total_ns.low is not None for row in summary.rows):
        drift = summary.common.change if summary.common and not summary.common.is_real else None
        net = f" Changes allow for a drift of {percent(drift)} in most ranges."
        yield "Each change is given as its 95% interval." + net * (
            abs(drift or 0) >= _NOTABLE_DRIFT
        )


def warnings(summary: DiffSummary) -> Iterator[str]:
    for title, side in (("Before", summary.before), ("After", summary.after)):
        yield from (f"{title}: {flaw}." for flaw in side.flaws[:_MOST_FLAWS])
        if len(side.flaws) > _MOST_FLAWS:
            yield f"{title}: {count(len(side.flaws) - _MOST_FLAWS, 'more such run')}."
        if side.unfinished:
            yield f"{title}: {count(side.unfinished, 'unfinished range')}, not in the times."
        if side.is_sampled:
            yield f"{title}: some figures are estimates, because of sampling."
        if side.is_timed:
            yield f"{title}: it was recorded for a fixed time, so slower code shows as fewer calls."


def heading(summary: DiffSummary) -> str:
    where = f" where {' and '.join(summary.where)}" if summary.where else ""
    text = f"{count(summary.before.runs, 'run')} before and {summary.after.runs} after{where}"
    if (whole := summary.whole_ns).before and whole.after:
        text += f"; all self time {duration(whole.before)}→{duration(whole.after)}"
    return text
