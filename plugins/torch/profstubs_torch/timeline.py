"""Which call of a module made each node of an autograd graph.

Autograd numbers the nodes of a thread in order. So a forward pass only has to note the number at
which each call begins and ends, and leaves the graph as it is.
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
"""Its first sequence number, the number of its backward range, and the call around it.

The garbage collector stops tracking tuples that hold only numbers, so keeping many costs it
nothing.
"""

MARKS_KEPT = 1 << 16
"""A call makes two."""

_TAG = "profstubs_timeline"
_first = itemgetter(0)


class Timeline:
    """The calls of one thread."""

    __slots__ = ("call", "marks")

    def __init__(self) -> None:
        self.call: Call = None
        self.marks: list[tuple[int, Call]] = [(0, None)]

    def switch_to(self, call: Call) -> None:
        """The nodes that this thread makes from now on are that call's."""
        self.call = call
        marks = self.marks
        marks.append((next_sequence_nr(), call))
        if len(marks) > 2 * MARKS_KEPT:  # A new list, as another thread may be reading the old.
            self.marks = [(0, None), *marks[MARKS_KEPT:]]

    def mark_for(self, number: int) -> tuple[int, Call]:
        marks = self.marks
        return marks[bisect_right(marks, number, key=_first) - 1]

    def tag(self, outputs: object, depth: int = 3) -> None:
        """Note on the outputs' nodes which thread made them. A node does not say so itself."""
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
_taggers: set[Timeline] = set()  # Two are enough to know that a pass has to read the tags.


def forget_all() -> None:
    global local
    local = _Local()
    _taggers.clear()


def turning_points(roots: list[Node], *, all_run: bool, keep_tags: bool) -> list[tuple[Node, Call]]:
    """The nodes before which a backward pass has to change its ranges, with the call of each.

    The engine runs nodes by falling number. So if all of them run, and one thread made them, it
    is enough to know the first of each stretch. Gradients are accumulated right after the node
    that computed them, and count with it.
    """
    nodes = _walk(roots)
    own = local.timeline
    makers = {} if _taggers <= {own} else _makers(nodes, own)
    if keep_tags:  # This pass may build on them from another thread.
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
    """Each node but the roots comes after one that leads to it."""
    nodes = [root for root in dict.fromkeys(roots) if type(root) is not AccumulateGrad]
    seen = {None, *nodes}
    for node in nodes:
        for following, _ in node.next_functions:
            if type(following) is not AccumulateGrad and following not in seen:
                seen.add(following)
                nodes.append(following)
    return nodes


def _makers(nodes: list[Node], own: Timeline) -> dict[Node, Timeline | None]:
    """Each node's thread, taken from the nearest tag above it. Empty if all are this thread's."""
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
