"""Which rows a tree of found ranges can do without: pass-through frames and nested imports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from profstubs.trace.analyse.passes import Paths

_DOMINANT = 0.9  # A frame passes through if one callee has this much of its time.
_LONGEST_OWN_RUN = 3
_WAITING_MODULES = {
    *("threading", "queue", "concurrent.futures.thread", "socket", "socketserver"),
    *(f"multiprocessing.{name}" for name in ("connection", "queues", "synchronize", "pool")),
}
_HELPER_MODULES = {
    *("multiprocessing.resource_tracker", "multiprocessing.forkserver"),
    "joblib.externals.loky.backend.resource_tracker",
}
_LEAST_SHARE = 0.01  # Of the outermost range.
_NOTABLE_PAUSE_NS = 10_000_000
_LEAST_ROOT = 0.001  # Of the largest outermost range.


class Place(NamedTuple):
    shown_as: int
    """The path itself, or if it is folded, the nearest above it that is not."""
    parent: int = 0
    """The nearest above it that is shown."""
    depth: int = -1
    folded_above: int = 0
    own_run: int = 0
    """How many of the program's own pass-through frames are shown in a row, down to here."""
    in_import: bool = False
    in_own_code: bool = False
    least_ns: float = 0
    """A function below it that has less is not worth a row."""


def idle_times(paths: Paths, self_ns: Mapping[int, float]) -> dict[int, float]:
    """The paths at which a library's own thread waits for work, with the time that it waits.

    Nothing of the program's is above such a wait, so it holds nothing up.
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


class Folding:
    """Given the times of no path, it folds nothing."""

    def __init__(self, paths: Paths, times: Mapping[int, Times]) -> None:
        self._paths, self._times = paths, dict(times)
        for path, idle_ns in idle_times(paths, {p: t.self_ns for p, t in times.items()}).items():
            while path:  # A total of 0 would stand for an unfinished range.
                if (old := self._times.get(path)) and old.total_ns:
                    self._times[path] = old._replace(total_ns=max(old.total_ns - idle_ns, 1))
                path = paths.parent(path)
        self._places = {0: Place(0)}
        self._largest_child: dict[int, float] = defaultdict(float)
        self._all_children: dict[int, float] = defaultdict(float)
        for path, figures in self._times.items():
            parent = paths.parent(path)
            self._largest_child[parent] = max(self._largest_child[parent], figures.total_ns)
            self._all_children[parent] += figures.total_ns

    def size_ns(self, path: int) -> float:
        """Its total, without idle waits and a generator's pauses."""
        times, origin = self._times[path], self._paths.origin(path)
        if origin is None or origin.module is None:
            return times.total_ns
        return min(times.total_ns, times.self_ns + self._all_children[path])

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
        folded_above = above.folded_above if above.shown_as != parent else 0
        least_ns = above.least_ns or times.total_ns * _LEAST_SHARE
        shown = Place(path, above.shown_as, above.depth + 1, folded_above, least_ns=least_ns)
        origin = self._paths.origin(path) if path in self._times else None
        if origin is None or origin.source not in ("functions", "gc", "imports"):
            return shown
        folded = above._replace(folded_above=folded_above + 1, least_ns=least_ns)
        if above.in_import:
            return folded
        least_here_ns = above.least_ns or self._largest_child[0] * _LEAST_ROOT
        is_small = times.total_ns and self.size_ns(path) < least_here_ns  # Else it is unfinished.
        if is_small and not (origin.source == "gc" and times.max_ns >= _NOTABLE_PAUSE_NS):
            return folded._replace(least_ns=inf)
        shown = shown._replace(in_import=origin.source == "imports", in_own_code=origin.is_own)
        in_one_callee = min(self._largest_child[path], times.total_ns - times.self_ns)
        if origin.source != "functions" or in_one_callee < _DOMINANT * times.total_ns:
            return shown
        # Of the frames that pass through, the program's own stay, and its call into a library.
        if origin.is_own:
            is_kept = above.own_run < _LONGEST_OWN_RUN
        else:
            is_kept = above.in_own_code and "<locals>" not in self._paths.name(path)
        return shown._replace(own_run=(above.own_run + 1) * origin.is_own) if is_kept else folded
