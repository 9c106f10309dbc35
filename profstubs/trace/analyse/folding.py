"""Which rows a tree of found ranges can do without: pass-through frames and nested imports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from profstubs.trace.analyse.passes import Paths

_DOMINANT = 0.9  # A frame passes through if one callee has this much of its time.
_LONGEST_OWN_RUN = 3
_LEAST_SHARE = 0.01  # Of the outermost range.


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


class Folding:
    """Given no times, it folds nothing."""

    def __init__(self, paths: Paths, times: Mapping[int, tuple[float, float]] | None) -> None:
        """`times` has the total and the self time of each path that has a row."""
        self._paths, self._times = paths, times
        self._places = {0: Place(0)}
        self._largest_child: dict[int, float] = {}
        for path, (total, _) in (times or {}).items():
            parent = paths.parent(path)
            self._largest_child[parent] = max(self._largest_child.get(parent, 0), total)

    def place(self, path: int) -> Place:
        missing = []
        while path not in self._places:
            missing.append(path)
            path = self._paths.parent(path)
        place, is_folded = self._places[path], self._places[path].shown_as != path
        for path in reversed(missing):
            place = self._places[path] = self._below(place, place.folded_above * is_folded, path)
            is_folded = place.shown_as != path
        return place

    def _below(self, above: Place, folded_above: int, path: int) -> Place:
        total, own = self._times.get(path, (0, 0)) if self._times else (0, 0)
        least_ns = above.least_ns or total * _LEAST_SHARE
        shown = Place(path, above.shown_as, above.depth + 1, folded_above, least_ns=least_ns)
        if self._times is None or (origin := self._paths.origin(path)) is None:
            return shown
        folded = above._replace(folded_above=folded_above + 1, least_ns=least_ns)
        if above.in_import and origin.source in ("imports", "gc"):
            return folded
        shown = shown._replace(in_import=origin.source == "imports", in_own_code=origin.is_own)
        if origin.module is None or not total:
            return shown
        if total < least_ns:
            return folded
        if min(self._largest_child.get(path, 0), total - own) < _DOMINANT * total:
            return shown
        # What stays is the program's own, and the call by which it enters a library.
        if "<locals>" in self._paths.name(path):
            return folded
        if origin.is_own and above.own_run < _LONGEST_OWN_RUN:
            return shown._replace(own_run=above.own_run + 1)
        return shown if above.in_own_code and not origin.is_own else folded
