"""Tracking which module call made each node of an autograd graph.

Autograd gives the nodes that a thread makes increasing sequence numbers. So the forward pass only
records the number at which each call begins and ends, and leaves the graph unchanged.
"""

from __future__ import annotations

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, TypeAlias

from torch import Tensor

from profstubs_torch.internals import (
    AccumulateGrad,
    next_sequence_nr,
    sequence_nr,
    without_torch_function,
)

Node: TypeAlias = Any
Call: TypeAlias = "tuple[int, int, Call] | None"
"""A module call: its first sequence number, the number of its backward range, and its caller.

It is a tuple because the garbage collector stops tracking tuples that hold only numbers and such
tuples, so many can be kept cheaply.
"""

MARKS_KEPT = 1 << 16
"""How many of a timeline's marks are always kept. Each module call makes two."""

_TAG = "profstubs_timeline"
_first = itemgetter(0)


class Timeline:
    """One thread's module calls. Each mark is a sequence number and the call current from there."""

    __slots__ = ("call", "marks")

    def __init__(self) -> None:
        self.call: Call = None
        self.marks: list[tuple[int, Call]] = [(0, None)]

    def switch_to(self, call: Call) -> None:
        """Attribute the nodes that this thread makes from now on to `call`."""
        self.call = call
        marks = self.marks
        marks.append((next_sequence_nr(), call))
        if len(marks) > 2 * MARKS_KEPT:  # A new list, as another thread may be reading the old.
            self.marks = [(0, None), *marks[MARKS_KEPT:]]

    def mark_for(self, number: int) -> tuple[int, Call]:
        marks = self.marks
        return marks[bisect_right(marks, number, key=_first) - 1]

    def tag(self, outputs: object, depth: int = 3) -> None:
        """Tag the outputs' nodes with this timeline, as a node does not know its thread."""
        if issubclass(type(outputs), Tensor):
            try:
                with without_torch_function():
                    node = outputs.grad_fn  # type: ignore[attr-defined]
            except RuntimeError:  # A view that an in-place operation has made unusable.
                return
            if node is not None:
                self.tag_node(node)
        elif depth:
            for part in _parts(outputs):
                self.tag(part, depth - 1)

    def tag_node(self, node: Node) -> None:
        node.metadata.setdefault(_TAG, self)
        if len(_taggers) < 2:
            _taggers.add(self)


def _parts(outputs: Any) -> Iterable[object]:
    kind = type(outputs)
    if issubclass(kind, dict):
        return list(dict.values(outputs))
    if issubclass(kind, tuple | list):
        return (tuple if issubclass(kind, tuple) else list).__iter__(outputs)
    return [getattr(outputs, name, None) for name in getattr(kind, "__dataclass_fields__", ())]


class _Local(threading.local):
    def __init__(self) -> None:
        self.timeline = Timeline()


local = _Local()
# Up to two timelines that have tagged nodes: enough to tell whether any but this thread's has.
_taggers: set[Timeline] = set()


def forget_all() -> None:
    global local
    local = _Local()
    _taggers.clear()


def turning_points(roots: list[Node], *, all_run: bool, keep_tags: bool) -> list[tuple[Node, Call]]:
    """The nodes before which a backward pass has to switch ranges, each with its module call.

    The engine runs nodes in descending order of sequence number. So if all of them run, and one
    thread made them, only the first node of each call's stretch needs a hook. A gradient is
    accumulated right after the node that computed it, and counts as part of that node.
    """
    nodes = _walk(roots)
    own = local.timeline
    makers = {} if _taggers <= {own} else _makers(nodes, own)
    if keep_tags:  # With create_graph, this pass may extend the graph from another thread.
        for node in nodes:
            if maker := makers.get(node, own):
                maker.tag_node(node)
    if makers or not all_run:
        return [
            (node, maker.mark_for(sequence_nr(node))[1] if maker else None)
            for node in nodes
            for maker in [makers.get(node, own)]
        ]
    by_number = dict(zip(map(sequence_nr, nodes), nodes, strict=True))
    numbers = sorted(by_number)
    points: list[tuple[Node, Call]] = []
    while numbers:
        stretch_start, call = own.mark_for(numbers[-1])
        if not points or points[-1][1] is not call:
            points.append((by_number[numbers[-1]], call))
        del numbers[bisect_left(numbers, stretch_start) :]
    return points


def _walk(roots: list[Node]) -> list[Node]:
    """The graph's nodes except AccumulateGrad. Each but the roots follows one that leads to it."""
    nodes = [root for root in dict.fromkeys(roots) if type(root) is not AccumulateGrad]
    seen = {None, *nodes}
    for node in nodes:
        for following, _ in node.next_functions:
            if type(following) is not AccumulateGrad and following not in seen:
                seen.add(following)
                nodes.append(following)
    return nodes


def _makers(nodes: list[Node], own: Timeline) -> dict[Node, Timeline | None]:
    """The timeline that made each node, from the nearest tag above it. Empty if all are `own`."""
    tags = {node: node.metadata[_TAG] for node in nodes if _TAG in node.metadata}
    tagged = set(tags.values())
    if tagged <= {own}:
        return {}
    makers: dict[Node, Timeline | None] = dict(tags)
    for node in nodes:
        if (maker := makers.get(node)) is not None:
            for following, _ in node.next_functions:
                makers.setdefault(following, maker)
    return {node: makers.get(node, own if own in tagged else None) for node in nodes}
