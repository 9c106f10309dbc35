"""Choosing the rows to hide in a tree from `--auto`, such as thin wrappers and nested imports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from profstubs.trace.analyse.passes import Paths

DOMINANT = 0.9  # A function "passes through" if one callee has this share of its time.
_LONGEST_OWN_RUN = 3
_WAITING_MODULES = {
    *("threading", "queue", "concurrent.futures.thread", "socket", "socketserver"),
    *(f"multiprocessing.{name}" for name in ("connection", "queues", "synchronize", "pool")),
}
_HELPER_MODULES = {
    *("multiprocessing.resource_tracker", "multiprocessing.forkserver"),
    "joblib.externals.loky.backend.resource_tracker",
}
_LEAST_SHARE = 0.01  # A row is folded if it has less than this share of its outermost range.
_NOTABLE_PAUSE_NS = 10_000_000
_LEAST_ROOT = 0.001  # An outermost range is folded under this share of the largest one.


class Place(NamedTuple):
    shown_as: int
    """The path itself, or if it is folded, its nearest ancestor that is shown."""
    parent: int = 0
    """The nearest ancestor that is shown."""
    depth: int = -1
    folded_above: int = 0
    own_run: int = 0
    """How many of the program's own pass-through functions are shown in a row, down to here."""
    in_import: bool = False
    in_own_code: bool = False
    least_ns: float = 0
    """A function below this path is folded if it has less time than this."""


def idle_times(paths: Paths, self_ns: Mapping[int, float]) -> dict[int, float]:
    """The paths at which a library's own thread waits for work, with the time that it waits.

    None of the program's code is above such a wait, so the wait does not delay the program.
    """
    found = {}
    for path, own in self_ns.items():
        origin = paths.origin(path)
        if origin and origin.module in _HELPER_MODULES:
            found[path] = own
        elif origin and origin.module in _WAITING_MODULES:
            above = path
            while above and _is_a_librarys_function(paths, above):
                above = paths.parent(above)
            if not above:
                found[path] = own
    return found


def _is_a_librarys_function(paths: Paths, path: int) -> bool:
    origin = paths.origin(path)
    return bool(origin and origin.module and not origin.is_own) and paths.name(path) != "<module>"


class Times(NamedTuple):
    total_ns: float = 0
    self_ns: float = 0
    max_ns: float = 0
    waiting_ns: float = 0


class Folding:
    """Decides where each path is shown. If `times` is empty, nothing is folded."""

    def __init__(self, paths: Paths, times: Mapping[int, Times]) -> None:
        self._paths, self._times = paths, times
        self._places = {0: Place(0)}
        self._largest_child: dict[int, float] = defaultdict(float)
        self.sizes_ns: dict[int, float] = defaultdict(float)
        """Each row's total. A function's leaves out idle waits and a generator's pauses."""
        idle_ns = idle_times(paths, {path: figures.self_ns for path, figures in times.items()})
        for path in sorted(times, reverse=True):  # Children first.
            total_ns, self_ns, _, waiting_ns = times[path]
            origin, parent = paths.origin(path), paths.parent(path)
            size_ns = self.sizes_ns[path] + self_ns + waiting_ns - idle_ns.get(path, 0)
            if total_ns:  # With no total it is unfinished, and only its children's times are known.
                size_ns = min(size_ns, total_ns) if origin and origin.module else total_ns
            self.sizes_ns[path] = size_ns
            self.sizes_ns[parent] += size_ns
            self._largest_child[parent] = max(self._largest_child[parent], size_ns)

    def place(self, path: int) -> Place:
        missing = []
        while path not in self._places:
            missing.append(path)
            path = self._paths.parent(path)
        for below in reversed(missing):
            self._places[below] = self._place_below(path, below)
            path = below
        return self._places[path]

    def _place_below(self, parent: int, path: int) -> Place:
        above, times = self._places[parent], self._times.get(path, Times())
        size_ns = self.sizes_ns[path]
        folded_above = above.folded_above if above.shown_as != parent else 0
        least_ns = above.least_ns or size_ns * _LEAST_SHARE
        shown = Place(path, above.shown_as, above.depth + 1, folded_above, least_ns=least_ns)
        origin = self._paths.origin(path) if path in self._times else None
        if origin is None or origin.source not in ("functions", "gc", "imports"):
            return shown
        folded = above._replace(folded_above=folded_above + 1, least_ns=least_ns)
        if above.in_import:
            return folded
        is_small = size_ns < (above.least_ns or self._largest_child[0] * _LEAST_ROOT)
        if is_small and not (origin.source == "gc" and times.max_ns >= _NOTABLE_PAUSE_NS):
            return folded._replace(least_ns=inf)
        shown = shown._replace(in_import=origin.source == "imports", in_own_code=origin.is_own)
        in_one_callee = min(self._largest_child[path], size_ns - times.self_ns - times.waiting_ns)
        if origin.source != "functions" or in_one_callee < DOMINANT * size_ns:
            return shown
        # Fold pass-through functions, except the program's own and its first call into a library.
        if origin.is_own:
            is_kept = above.own_run < _LONGEST_OWN_RUN
        else:
            is_kept = above.in_own_code and "<locals>" not in self._paths.name(path)
        return shown._replace(own_run=(above.own_run + 1) * origin.is_own) if is_kept else folded
