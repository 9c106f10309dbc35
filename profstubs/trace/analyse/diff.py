"""Everything that a diff says, as data. `write/diff.py` lays it out, and `--json` prints it."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from statistics import median
from typing import Literal, NamedTuple, TypeAlias

from profstubs.errors import TraceError
from profstubs.trace.analyse import aligning, keys
from profstubs.trace.analyse.aligning import Node, Run
from profstubs.trace.analyse.changes import Change, Changes, Comparison
from profstubs.trace.analyse.folding import DOMINANT

Verdict: TypeAlias = Literal["slower", "faster", "new", "gone", "more calls", "fewer calls"]
Figure: TypeAlias = Literal["self", "typical", "waiting", "total", "calls"]

_FEWEST_RUNS = 2


@dataclass
class Side:
    runs: int
    """How many runs were compared."""
    unfinished: int
    """How many ranges were unfinished, in all those runs."""
    flaws: list[str]
    """A line for each run with partial sums. Such a run is left out if two whole ones remain."""
    is_sampled: bool
    is_timed: bool
    """Whether any run was recorded for a fixed time, in which slower code does less work."""


@dataclass
class Finding:
    """A real change, at the path where it arose."""

    name: str
    path: str
    """Empty for the program as a whole."""
    verdict: Verdict
    figure: Figure
    """Which figure changed.

    It is `total` for a path that is new or gone, and for a change that is spread over many paths
    below.
    """
    change: float | None
    """For a path that is new or gone, this is a share of its parent's earlier total."""
    low: float | None
    high: float | None
    difference_ns: float | None
    includes: list[str]
    """The functions that are merged into this path, because some runs retired them."""
    fails: bool = False
    others: int = 0
    """How many other paths beside this one are new or gone. The figures cover all of them."""


@dataclass(slots=True)
class DiffRow:
    name: str
    path: str
    depth: int
    domain: str
    module: str | None
    runs_before: int
    runs_after: int
    """How many runs of each side have the path."""
    calls: Change
    total_ns: Change
    self_ns: Change
    typical_ns: Change
    """Calls times the median call, for a path that has several calls and little below it."""
    verdict: Verdict | None
    """The verdict of the finding here, if any. Every one-sided path is `new` or `gone`."""
    folded_above: int


@dataclass
class DiffSummary:
    before: Side
    after: Side
    where: list[str]
    undecided: str | None
    """Why changes cannot be told from noise. None if they can."""
    whole_ns: Change
    """The sum of all self times."""
    common: Change | None
    """The change that most ranges share. Unless it is real, it is subtracted from each change."""
    least_ns: float
    """A change smaller than this is not reported."""
    resolution: float | None
    """The smallest change that would count as real for half of the tested times."""
    fail_above: float | None
    findings: list[Finding]
    rows: list[DiffRow]
    rows_left_out: int


def _usable(runs: Sequence[Run]) -> tuple[Sequence[Run], Side]:
    whole = [run for run in runs if not run.flaw]
    used = whole if len(whole) >= _FEWEST_RUNS else runs
    flaws = [
        f"run {number} is {'partial' if used is runs else 'left out'}, as {run.flaw}"
        for number, run in enumerate(runs, 1)
        if run.flaw
    ]
    is_sampled, is_timed = any(r.is_sampled for r in used), any(r.is_timed for r in used)
    return used, Side(len(used), sum(run.unfinished for run in used), flaws, is_sampled, is_timed)


def _undecided(before: Sequence[Run], after: Sequence[Run]) -> str | None:
    if min(len(before), len(after)) < _FEWEST_RUNS:
        return "a side with one run does not show how much the times vary by themselves"
    if any(run.flaw for run in (*before, *after)):
        return "a side has fewer than two whole runs"
    return None


def _finding(node: Node, figure: Figure, change: Change, ns: float | None) -> Finding:
    verdicts: tuple[Verdict, Verdict] = ("faster", "slower")
    verdicts = ("fewer calls", "more calls") if figure == "calls" else verdicts
    includes = [name for name, _ in node.includes.most_common()] if figure == "self" else []
    verdict, ends = verdicts[(change.difference or 0) > 0], (change.change, change.low, change.high)
    return Finding(node.name.name, node.path, verdict, figure, *ends, ns, includes)


def _own_finding(node: Node, changes: Changes, split: int) -> tuple[Node, Finding]:
    """The finding for a change in a node's own time, and the node to show it at.

    If paths that are new or gone account for most of the change, it is shown at the largest.
    """
    ns = changes.own.difference or 0
    side = slice(split, None) if ns > 0 else slice(split)
    sizes = {n: median(value or 0 for value in n.total_ns[side]) for n in node.one_sided}
    if 2 * sum(sizes.values()) < abs(ns):
        return node, _finding(node, "self", changes.own, ns)
    largest = max(sizes, key=sizes.__getitem__)
    part = Change(change=ns / changes.total.before if changes.total.before else None)
    finding = _finding(largest, "total", part, ns)
    finding.verdict = "new" if ns > 0 else "gone"
    finding.others = sum(size > 0 for size in sizes.values()) - 1
    return largest, finding


def _shows_in_the_median(changes: Changes) -> bool:
    """Whether the median call shows a change that the sum is too noisy to show.

    The sum must be consistent with it, or time may only have moved from some calls to others.
    """
    own, typical = changes.own, changes.typical.change
    if not changes.typical.is_real or not typical or own.low is None or own.high is None:
        return False
    return (own.change or 0) / typical > 0 and own.low <= typical <= own.high


def _findings(root: Node, comparison: Comparison, split: int, flat: bool) -> dict[Node, Finding]:
    found: dict[Node, Finding] = {}
    explained_ns: dict[Node | None, float] = defaultdict(float)
    for node in reversed(list(root.walk())):  # Children first.
        calls, total, _, own, typical = changes = comparison.of[node]
        if own.is_real:
            place, finding = _own_finding(node, changes, split)
            found[place] = finding
            explained_ns[node] += own.difference or 0
        elif _shows_in_the_median(changes):
            ns = (own.before or 0) * (typical.change or 0)
            found[node] = _finding(node, "typical", typical, ns)
            explained_ns[node] += ns
        if node not in found and not node.is_on_one_side(split):
            ns = total.difference or 0
            # A flat diff has no tree, so it cannot tell whether other rows explain a total.
            if total.is_real and explained_ns[node] / ns < 0.5 and (node is root or not flat):
                waits = [wait or 0 for wait in node.waiting_ns]
                waited = (median(waits[split:]) - median(waits[:split])) / ns > 0.5
                found[node] = _finding(node, "waiting" if waited else "total", total, ns)
                explained_ns[node] = ns
            elif calls.is_real:
                found[node] = _finding(node, "calls", calls, None)
        explained_ns[node.parent] += explained_ns[node]
    return found


def _passes_through(node: Node, comparison: Comparison) -> bool:
    """Whether this is a traced function with nearly all its time in one callee, on both sides."""
    total = comparison.of[node].total
    return node.name.module is not None and any(
        (inner.before or 0) >= DOMINANT * (total.before or 0)
        and (inner.after or 0) >= DOMINANT * (total.after or 0)
        for inner in (comparison.of[child].total for child in node.children.values())
    )


class _Place(NamedTuple):
    parent: Node | None
    depth: int
    folded_above: int = 0


def _shown(
    root: Node,
    comparison: Comparison,
    found: dict[Node, Finding],
    depth: float,
    limit: int | None,
    fold: bool,
) -> Iterator[tuple[Node, _Place]]:
    """The nodes to show, parents first.

    A path ranks by the largest finding at or below it, and then by the size of its change.
    """
    nodes = list(root.walk())[1:]
    ranks: dict[Node | None, tuple[float, float]] = defaultdict(lambda: (0, 0))
    for node in reversed(nodes):
        real_ns = abs(found[node].difference_ns or 1) if node in found else 0
        ranks[node] = max(ranks[node], (real_ns, abs(comparison.of[node].total.difference or 0)))
        ranks[node.parent] = max(ranks[node.parent], ranks[node])
    inside: dict[Node | None, _Place] = {root: _Place(root, 0)}
    shallow = []
    for node in nodes:
        place = inside[node.parent]
        if fold and node not in found and _passes_through(node, comparison):
            inside[node] = place._replace(folded_above=place.folded_above + 1)
        else:
            inside[node] = _Place(node, place.depth + 1)
            shallow += [node] * (place.depth < depth)
    # A parent never ranks below its child and wins ties, so every chosen node has its parent.
    children = defaultdict(list)
    for node in heapq.nlargest(limit or len(shallow), shallow, key=ranks.__getitem__):
        children[inside[node.parent].parent].append(node)
    stack = children[root][::-1]
    while stack:
        yield (node := stack.pop()), inside[node.parent]
        stack += reversed(children[node])


def _row(
    node: Node, place: _Place, changes: Changes, split: int, finding: Finding | None
) -> DiffRow:
    before, after = sum(map(bool, node.calls[:split])), sum(map(bool, node.calls[split:]))
    verdict = finding.verdict if finding else None
    if node.is_on_one_side(split):
        verdict = "new" if after else "gone"
    return DiffRow(
        name=node.name.name,
        path=node.path,
        depth=place.depth,
        domain=node.name.domain,
        module=node.name.module,
        runs_before=before,
        runs_after=after,
        calls=changes.calls,
        total_ns=changes.total,
        self_ns=changes.self,
        typical_ns=changes.typical,
        verdict=verdict,
        folded_above=place.folded_above,
    )


def compare(
    before: Sequence[Run],
    after: Sequence[Run],
    flat: bool,
    depth: int | None,
    limit: int | None,
    fail_above: float | None,
    fold: bool = False,
) -> DiffSummary:
    keys.require_positive(depth=depth, limit=limit)
    if type(fail_above) is int and fail_above > 1:
        raise TraceError(f"fail_above is a fraction, such as 0.1 for 10%, not {fail_above}")
    (before, first), (after, second) = _usable(before), _usable(after)
    split, undecided = len(before), _undecided(before, after)
    root = aligning.align([*before, *after], split)
    root = aligning.by_name(root) if flat else root
    size_ns = min(median(run.size_ns for run in side) for side in (before, after))
    comparison = Comparison(root, split, size_ns, may_judge=not undecided)
    found = _findings(root, comparison, split, flat)
    for finding in found.values():
        if fail_above is not None and finding.verdict in ("slower", "new"):
            finding.fails = finding.change is None or finding.change > fail_above
    shown = list(_shown(root, comparison, found, depth or inf, limit, fold))
    return DiffSummary(
        before=first,
        after=second,
        where=before[0].where,
        undecided=undecided,
        whole_ns=comparison.of[root].total,
        common=comparison.common,
        least_ns=comparison.least_ns,
        resolution=comparison.resolution,
        fail_above=fail_above,
        findings=sorted(found.values(), key=lambda finding: -abs(finding.difference_ns or 0)),
        rows=[_row(n, place, comparison.of[n], split, found.get(n)) for n, place in shown],
        rows_left_out=len(comparison.of) - 1 - len(shown),
    )
