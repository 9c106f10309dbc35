"""Finding where one group, such as a straggling rank, is much slower than the others."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from profstubs.trace.analyse.paths import Paths
from profstubs.trace.analyse.stats import Groups
from profstubs.trace.analyse.view import View
from profstubs.trace.read.forest import blocks, rows_where

_MOST_CELLS = 8_000_000
_MOST_EXAMINED = 1000
_MOST_GAPS = 3
_LEAST_RATIO = 1.5
_LEAST_SHARE = 0.05  # Of the group's total. Below that, a difference explains nothing.


class Outlier(NamedTuple):
    place: int
    """Of its group."""
    path: int
    self_ns: int
    others_ns: int
    """The median of the other groups."""


def outliers(view: View, paths: Paths, groups: Groups, compared: int) -> list[Outlier]:
    """The largest gaps among the first `compared` groups, whether or not a report shows them."""
    if compared < 2:
        return []
    place_of = np.full(groups.numbers[-1] + 2, -1, np.int32)
    place_of[groups.numbers[:compared]] = np.arange(compared)
    rows = rows_where((view.self_ns > 0) & (place_of[view.group] >= 0))
    totals = np.zeros(len(paths.name))
    for block in blocks(rows):
        np.add.at(totals, paths.of_row[block], view.self_ns[block].astype(float))
    # With very many groups, only the largest paths fit. The others share a last line.
    largest = np.argsort(-totals)[: max(_MOST_CELLS // compared, 1)]
    line_of = np.full(len(totals), len(largest))
    line_of[largest] = np.arange(len(largest))
    times = np.zeros((len(largest) + 1, compared))
    for block in blocks(rows):
        cells = line_of[paths.of_row[block]] * compared + place_of[view.group[block]]
        np.add.at(times.ravel(), cells, view.self_ns[block].astype(float))

    times = times[:-1]
    slowest, most = times.argmax(axis=1), times.max(axis=1)
    floor = _LEAST_SHARE * groups.sums.total[slowest]
    having, found = np.count_nonzero(times, axis=1), []
    for line in np.argsort(-most * (most > floor))[:_MOST_EXAMINED].tolist():
        place = int(slowest[line])
        # A group that lacks the path counts as 0, if it does the same kind of work otherwise.
        commonest = np.argmax(having * (times[:, place] > 0))
        peers = (times[line] > 0) | (times[commonest] > 0)
        peers[place] = False
        usual = np.median(times[line, peers]) if peers.any() else np.inf
        if most[line] > max(_LEAST_RATIO * usual, usual + floor[line]):
            found.append(Outlier(place, largest[line], int(most[line]), int(usual)))
    return sorted(found, key=lambda gap: gap.others_ns - gap.self_ns)[:_MOST_GAPS]
