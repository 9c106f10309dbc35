"""Laying the rows of several runs over each other, in one tree."""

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

_MOST_UNFINISHED = 0.1  # Of a row's calls. With more, its times say too little.
_FEWEST_FOR_MEDIAN = 5
_MOSTLY_SELF = 0.9
_USUAL_ENDS = (None, 0, -signal.SIGINT, -signal.SIGTERM)  # A server is stopped by a signal.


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
    """What a diff keeps of a recording's summary, which must have every row of the tree."""

    def __init__(self, summary: Summary) -> None:
        rows = summary.rows
        self.entries = list(map(_entry, rows))
        self.where, self.unfinished = summary.where, summary.unfinished
        self.is_sampled = summary.is_sampled
        self.is_timed = bool(summary.window and summary.window.duration_seconds is not None)
        self.flaw = _flaw(summary)
        """Why its sums are too small, if they are."""
        includers = [*rows, summary.outside] if summary.outside else rows
        self.retired = {name for row in includers for name in row.includes}
        # A thousand coroutines that wait together must not make all else seem small.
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
    # A source's caveat is about the program, and holds for every run of it alike.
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
    """Self time, with that of the paths below it which only one side has. Renaming a range, or
    adding or removing an annotation, leaves this as it was."""
    typical_ns: Series
    """Calls times the median call, which few disturbances move. It is known for a path that has
    several calls and little below it."""
    waiting_ns: Series
    children: dict[Name, Node] = field(default_factory=dict)
    one_sided: list[Node] = field(default_factory=list)
    """The outermost of those paths."""
    includes: Counter[str] = field(default_factory=Counter)
    """The time of each function that counts as part of it, because some runs retired that."""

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
        """Itself and all below it, parents first."""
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
    """The runs before `split` are one side. The root's total sums the known self times."""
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
        # A scope has no calls and no time, so what it gathers goes on to the range above it.
        if node.parent and (node.is_on_one_side(split) or not any(node.calls)):
            _add_all(node.parent.own_ns, node.own_ns)
            node.parent.one_sided += [node] if any(node.calls) else node.one_sided
            node.own_ns, node.one_sided = [0] * len(runs), []
    return root


def by_name(tree: Node) -> Node:
    """One child for each name. Recursion counts once in a total."""
    root = Node.empty(tree.name, None, len(tree.calls))
    root.total_ns, root.own_ns, root.one_sided = tree.total_ns, tree.own_ns, tree.one_sided
    above: list[Node] = []
    of_name: dict[Name, list[Node]] = defaultdict(list)  # Those of `above` that have calls.
    outside: dict[Node, Series] = {}  # Its total, less that of the nearest of its name below it.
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
        # What is below a range may have outlived it, and so takes none of its self time.
        pairs = zip(totals, node.self_ns, strict=True)
        _add_all(flat.total_ns, [ns if ns is None else max(ns, own or 0) for ns, own in pairs])
    return root
