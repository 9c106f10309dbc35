"""Merging the report rows of several runs into one tree, for a diff."""

from __future__ import annotations

import signal
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeAlias

from profstubs.trace.analyse.stats import LONGEST_PATH, Row
from profstubs.trace.analyse.summary import Summary

Series: TypeAlias = list[float | None]
"""A figure in each run: 0 where the path does not occur, and None where it is unknown."""

# If more of a row's calls than this are unfinished, its times count as unknown.
_MOST_UNFINISHED = 0.1
_FEWEST_FOR_MEDIAN = 5
_MOSTLY_SELF = 0.9
_USUAL_ENDS = (None, 0, -signal.SIGINT, -signal.SIGTERM)  # Stopping a server by a signal is normal.


class Name(NamedTuple):
    name: str
    domain: str
    module: str | None


class Entry(NamedTuple):
    name: Name
    depth: int
    calls: int
    total_ns: int | None
    self_ns: int | None
    typical_ns: int | None = None
    waiting_ns: int = 0


def _entry(row: Row) -> Entry:
    name = Name(row.name, row.domain, row.module)
    if not row.calls:
        return Entry(name, row.depth, 0, 0, 0)
    if row.unfinished > _MOST_UNFINISHED * row.calls:
        return Entry(name, row.depth, row.calls, None, None)
    typical_ns = None
    if row.calls >= _FEWEST_FOR_MEDIAN and (row.self_ns or 0) > _MOSTLY_SELF * (row.total_ns or 0):
        typical_ns = row.calls * (row.p50_ns or 0)
    return Entry(
        name, row.depth, row.calls, row.total_ns, row.self_ns, typical_ns, row.waiting_ns or 0
    )


class Run:
    """What a diff keeps of one recording. The summary must have every row of the tree."""

    def __init__(self, summary: Summary) -> None:
        rows = summary.rows
        self.entries = list(map(_entry, rows))
        self.where, self.unfinished = summary.where, summary.unfinished
        self.is_sampled = summary.is_sampled
        self.is_timed = bool(summary.window and summary.window.duration_seconds is not None)
        self.flaw = _flaw(summary)
        """Why the run's sums are incomplete, or None if they are whole."""
        includers = [*rows, summary.outside] if summary.outside else rows
        self.retired = {name for row in includers for name in row.includes}
        # Use running time, so that a thousand coroutines that wait together do not dwarf all else.
        running_ns = sum(row.running_ns or 0 for row in rows) - summary.idle_ns
        self_ns = sum(row.self_ns or 0 for row in rows)
        self.size_ns = max(running_ns, min(self_ns, summary.wall_ns or 0))


def _flaw(summary: Summary) -> str | None:
    if summary.live:
        return "it is still being recorded"
    if summary.exit_status not in _USUAL_ENDS:
        return f"its program ended with status {summary.exit_status}"
    if summary.was_abandoned and summary.unfinished:
        return "it was never stopped, and has unfinished ranges"
    if summary.dropped:
        return f"it dropped {summary.dropped:,} of its records"
    if summary.holds:
        return "its older ranges were overwritten"
    # A source's caveat comes from the program, and applies to every run alike, so it is no flaw.
    damage = (problem for problem in summary.problems if not problem.startswith("source "))
    return next(damage, None if summary.ranges else "it has no ranges")


@dataclass(eq=False, slots=True)
class Node:
    name: Name
    parent: Node | None
    path: str
    depth: int
    calls: Series
    total_ns: Series
    self_ns: Series
    own_ns: Series
    """Self time, plus that of the paths below which only one side has.

    This does not change when a range is renamed, or an annotation is added or removed.
    """
    typical_ns: Series
    """Calls times the median call, which pauses on a busy machine hardly affect.

    It is known only for a path that has several calls and little time in its children.
    """
    waiting_ns: Series
    children: dict[Name, Node] = field(default_factory=dict)
    one_sided: list[Node] = field(default_factory=list)
    """The outermost paths below this one that only one side has."""
    includes: Counter[str] = field(default_factory=Counter)
    """The time of each function that is merged into this node, because some runs retired it."""

    @classmethod
    def empty(cls, name: Name, parent: Node | None, runs: int) -> Node:
        prefix = f"{parent.path}/" if parent and parent.parent else ""
        prefix = "…" + prefix[-LONGEST_PATH:] if len(prefix) > LONGEST_PATH else prefix
        depth = parent.depth + 1 if parent else -1
        zeros: Series = [0] * runs
        series = zeros, zeros[:], zeros[:], zeros[:], zeros[:], zeros[:]
        return cls(name, parent, prefix + name.name, depth, *series)

    def child(self, name: Name) -> Node:
        if name not in self.children:
            self.children[name] = Node.empty(name, self, len(self.calls))
        return self.children[name]

    def walk(self) -> Iterator[Node]:
        """This node and all below it, parents first."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.children.values())

    def is_on_one_side(self, split: int) -> bool:
        return any(self.calls[:split]) != any(self.calls[split:])


def _add(series: Series, run: int, value: float | None) -> None:
    old = series[run]
    series[run] = None if old is None or value is None else old + value


def _add_all(series: Series, values: Series) -> None:
    for run, value in enumerate(values):
        _add(series, run, value)


def _sometimes_retired(runs: Sequence[Run]) -> set[Name]:
    functions = [{e.name for e in run.entries if e.name.module is not None} for run in runs]
    every = set[Name]().union(*functions)
    return {
        function
        for run, traced in zip(runs, functions, strict=True)
        for function in every - traced
        if function.name in run.retired
    }


def align(runs: Sequence[Run], split: int) -> Node:
    """Merge the runs into one tree. Those before index `split` are the "before" side.

    The root's total is the sum of all the self times that are known.
    """
    root, retired = Node.empty(Name("", "", None), None, len(runs)), _sometimes_retired(runs)
    for number, run in enumerate(runs):
        above = [root]
        for entry in run.entries:
            del above[entry.depth + 1 :]
            node = above[-1]
            if entry.name not in retired:
                node = node.child(entry.name)
                _add(node.calls, number, entry.calls)
                _add(node.total_ns, number, entry.total_ns)
                _add(node.typical_ns, number, entry.typical_ns)
                _add(node.waiting_ns, number, entry.waiting_ns)
            else:
                node.includes[entry.name.name] += entry.self_ns or 0
            if node is not root:
                _add(node.self_ns, number, entry.self_ns)
            above.append(node)
    for node in reversed(list(root.walk())):
        _add_all(node.own_ns, node.self_ns)
        if None not in node.self_ns:
            _add_all(root.total_ns, node.self_ns)
        # Pass up the time of a one-sided path, and whatever a scope has gathered: it has no calls.
        if node.parent and (node.is_on_one_side(split) or not any(node.calls)):
            _add_all(node.parent.own_ns, node.own_ns)
            node.parent.one_sided += [node] if any(node.calls) else node.one_sided
            node.own_ns, node.one_sided = [0] * len(runs), []
    return root


def by_name(tree: Node) -> Node:
    """Flatten a tree to one node for each name. A recursion's time counts once in a total."""
    root = Node.empty(tree.name, None, len(tree.calls))
    root.total_ns, root.own_ns, root.one_sided = tree.total_ns, tree.own_ns, tree.one_sided
    above: list[Node] = []
    of_name: dict[Name, list[Node]] = defaultdict(list)  # The nodes of `above` that have calls.
    # Each node's total, less that of its nearest descendants with the same name.
    outside: dict[Node, Series] = {}
    for node in islice(tree.walk(), 1, None):
        while len(above) > node.depth:
            if (left := above.pop()) in outside:
                of_name[left.name].pop()
        above.append(node)
        if any(node.calls):
            if outer := of_name[node.name]:
                _add_all(outside[outer[-1]], [-(ns or 0) for ns in node.total_ns])
            outer.append(node)
            outside[node] = node.total_ns[:]
    for node, totals in outside.items():
        flat = root.child(node.name)
        _add_all(flat.calls, node.calls)
        _add_all(flat.self_ns, node.self_ns)
        _add_all(flat.own_ns, node.own_ns)
        _add_all(flat.typical_ns, node.typical_ns)
        flat.one_sided += node.one_sided
        flat.includes += node.includes
        # A descendant may have outlived the range, so the subtraction can go below its self time.
        pairs = zip(totals, node.self_ns, strict=True)
        _add_all(flat.total_ns, [ns if ns is None else max(ns, own or 0) for ns, own in pairs])
    return root
