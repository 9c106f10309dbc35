"""Which stretches of time a recording lacks, because of drops, or of segments that are gone."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from profstubs._core.logformat import State
from profstubs.trace.read.segments import Segment

_EVER = 2**63


def _lane_gaps(lane: list[Segment], is_live: bool) -> Iterator[tuple[int, int, str | None]]:
    """The start and end of each gap, and a problem to report, unless it is reported elsewhere."""
    first, last = lane[0], lane[-1]
    if first.header.sequence:
        yield -_EVER, first.base_ns, _missing(first.header.sequence, "before", first)
    for segment, following in zip(lane, [*lane[1:], None], strict=True):
        end_ns = _EVER if segment.header.state == State.OPEN else segment.until_ns
        for start_ns, stop_ns in segment.gaps:
            stop_ns = end_ns if stop_ns is None else segment.base_ns + stop_ns
            yield segment.base_ns + start_ns, stop_ns, None
        if segment.header.count > segment.slots:
            yield segment.base_ns + segment.latest_ns, end_ns, None
        if any(segment.header.dropped):  # Drops come after a segment's last node.
            stop_ns = segment.header.until_ns + segment.wall_offset_ns
            yield segment.base_ns + segment.latest_ns, stop_ns, None
        if following and segment.header.state == State.OPEN:  # Its writer could not close it.
            yield segment.base_ns + segment.latest_ns, following.base_ns, None
        if following and (count := following.header.sequence - segment.header.sequence - 1) > 0:
            yield segment.until_ns, following.base_ns, _missing(count, "after", segment)
    # A live process may have made the next segment since the folder was listed.
    if last.header.state == State.CONTINUED and not is_live:
        yield last.until_ns, _EVER, f"the segments after {last.path.name} are missing"


def _missing(count: int, side: str, segment: Segment) -> str:
    what = f"the segment {side} {{}} is" if count == 1 else f"{count} segments {side} {{}} are"
    return what.format(segment.path.name) + " missing"


def find_gaps(
    segments: list[Segment], horizon_ns: int | None, live: set[int]
) -> tuple[list[list[int]], list[str]]:
    """The gaps, in order and apart, and a line for each that the horizon does not explain.

    The horizon is the time before which a flight recorder has deleted its ranges.
    The segments are in order of process, lane and sequence. `live` has the processes that are
    still writing. A gap counts for all processes, since a child can be in any of them.
    """
    gaps = [] if horizon_ns is None else [(-_EVER, horizon_ns)]
    problems = []
    in_lanes = (segment for segment in segments if segment.version != 1)
    for (process, _), lane in groupby(in_lanes, lambda s: (s.process, s.header.lane)):
        for start_ns, end_ns, problem in _lane_gaps(list(lane), process in live):
            gaps.append((min(start_ns, end_ns), max(start_ns, end_ns)))
            is_explained = horizon_ns is not None and (start_ns == -_EVER or end_ns <= horizon_ns)
            if problem and not is_explained:
                problems.append(problem)
    merged: list[list[int]] = []
    for start_ns, end_ns in sorted(gaps):
        if merged and start_ns <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end_ns)
        else:
            merged.append([start_ns, end_ns])
    return merged, problems
