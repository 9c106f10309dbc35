"""Who blocked an event loop, and which pools kept work waiting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from profstubs._core.text import Value
from profstubs.trace.analyse.passes import Walk
from profstubs.trace.analyse.stats import LONGEST_PATH


@dataclass
class Wait:
    """The sum of the times that one range blocked its event loop, or work waited for one pool."""

    kind: Literal["event loop", "queue"]
    name: str
    """The range, or failing that the coroutine or callback. For a queue, the pool."""
    count: int
    total_ns: int
    max_ns: int
    waiting_ns: int
    """How much waiting time it has caused in other ranges."""
    scope: str
    """The scope of the longest one. `info` is that one's debug info."""
    info: dict[str, Value]


def summed(walk: Walk, most: int | None) -> tuple[list[Wait], int]:
    """The `most` largest waits of a walk that has been run, and how many are left out."""
    reader, found = walk.reader, walk.waits()
    found.sort(key=lambda each: -each[2]["total_ns"] - each[2]["waiting_ns"])
    return [
        Wait(
            "queue" if is_queue else "event loop",
            reader.names[title],
            sums["count"],
            round(sums["total_ns"]),
            sums["longest_ns"],
            round(sums["waiting_ns"]),
            reader.scope(sums["parent"], LONGEST_PATH),
            reader.info_of(sums["longest"]),
        )
        for is_queue, title, sums in found[:most]
    ], len(found) - len(found[:most])
