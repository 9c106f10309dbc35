"""Tree algorithms on columns. A forest is an array of parent rows, with -1 for none.

Each walks up by pointer doubling, so 10,000 levels take 14 passes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

BLOCK_ROWS = 1 << 16


def blocks(rows: Array, size: int = BLOCK_ROWS) -> Iterator[Array]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def rows_where(mask: Array) -> Array:
    return np.flatnonzero(mask).astype(np.int32)


def pick(values: Array, rows: Array, missing: int = -1) -> Array:
    """`values[rows]`, with `missing` where a row is -1."""
    if not len(values):
        return np.full(len(rows), missing, values.dtype)
    picked: Array = values[rows]
    picked[rows < 0] = missing
    return picked


def runs(first: Array, count: Array) -> Array:
    """The numbers of each `range(first, first + count)`, one run after another."""
    joined: Array = np.repeat(first - np.cumsum(count) + count, count) + np.arange(count.sum())
    return joined


def numbered(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and each value's place among them. Leaner than np.unique."""
    distinct = np.sort(values)
    distinct = distinct[np.r_[True, distinct[1:] != distinct[:-1]][: len(distinct)]]
    return distinct, np.searchsorted(distinct, values).astype(np.int32)


def inherit(parent: Array, own: Array) -> Array:
    """Fill each -1 in `own` from the nearest ancestor that has a value."""
    result, up = own.copy(), parent.copy()
    todo = rows_where((result < 0) & (up >= 0))
    while len(todo):
        above = up[todo]
        result[todo], up[todo] = result[above], up[above]
        todo = todo[(result[todo] < 0) & (up[todo] >= 0)]
    return result


def nearest(parent: Array, wanted: Array) -> Array:
    """Each row itself if it is wanted, or else its nearest ancestor that is."""
    own = np.arange(len(parent), dtype=np.int32)
    own[~wanted] = -1
    return inherit(parent, own)


def depths(parent: Array) -> Array:
    """Each row's depth, or -1 if its ancestors run in a circle, as only damage can make them."""
    depth, up = (parent >= 0).astype(np.int32), parent.copy()
    todo = rows_where(up >= 0)
    for _ in range(len(parent).bit_length()):
        above = up[todo]
        depth[todo], up[todo] = depth[todo] + depth[above], up[above]
        todo = todo[up[todo] >= 0]
    depth[todo] = -1
    return depth


def _mixed(words: Array) -> Array:
    for _ in range(2):
        words *= np.uint64(0x9E3779B97F4A7C15)
        words ^= words >> np.uint64(29)
    return words


def path_ids(parent: Array, name: Array) -> Array:
    """Number the distinct sequences of names from a root, told apart by a 64-bit hash."""
    hashes, up = _mixed(name.astype(np.uint64) + np.uint64(1)), parent.copy()
    todo = rows_where(up >= 0)
    while len(todo):
        above = up[todo]
        joined = _mixed(hashes[above])
        joined += hashes[todo]
        hashes[todo], up[todo] = _mixed(joined), up[above]
        del joined
        todo = todo[up[todo] >= 0]
    return numbered(hashes)[1]


def self_times(parent: Array, start: Array, duration: Array, timed: Array) -> Array:
    """Duration minus the union of the `timed` children, or -1 where the duration is.

    An unfinished child covers the rest of its parent.
    """
    own = np.where(timed, duration, -1)
    children = rows_where(timed & (pick(own, parent) > 0))
    children = children[np.argsort(parent[children], kind="stable")]
    parents = parent[children]
    done = 0
    while done < len(children):
        # Whole families at a time, few enough that their lengths add up within 64 bits.
        family = parents[done : done + BLOCK_ROWS]
        firsts = family[np.r_[True, family[1:] != family[:-1]]]
        fitting = int(np.searchsorted(np.cumsum(duration[firsts], dtype=float), 2.0**62))
        firsts = firsts[: max(fitting, 1)]
        stop = int(np.searchsorted(parents, firsts[-1], side="right"))
        own[firsts] -= _covered(firsts, parents[done:stop], children[done:stop], start, duration)
        done = stop
    return own


def _covered(firsts: Array, parents: Array, rows: Array, start: Array, duration: Array) -> Array:
    # Lay the parents end to end on one line. On a line, a union stays the same when the starts
    # and the ends are sorted apart.
    edges = np.searchsorted(parents, firsts)
    begin = start[rows] - start[parents]
    length = duration[parents]
    end = duration[rows]
    end[end < 0] = 2**62
    end += begin
    np.clip(begin, 0, length, out=begin)
    np.clip(end, begin, length, out=end)
    del length
    offset = np.repeat(
        np.cumsum(duration[firsts]) - duration[firsts], np.diff(edges, append=len(rows))
    )
    for side in (begin, end):
        side += offset
        side.sort()
    np.maximum(begin[1:], end[:-1], out=begin[1:])
    end -= begin
    covered: Array = np.add.reduceat(end, edges)
    return covered


def subtrees(parent: Array, roots: Array) -> tuple[Array, Array]:
    """Copy each root's subtree. Returns the copied rows, roots first, and the copies' parents."""
    order = np.argsort(parent, kind="stable").astype(np.int32)
    ordered = parent[order]
    rows, parents, copied = [roots], [np.full(len(roots), -1)], 0
    while len(level := rows[-1]):
        first = np.searchsorted(ordered, level)
        count = np.searchsorted(ordered, level, side="right") - first
        rows.append(order[runs(first, count)])
        parents.append(np.repeat(copied + np.arange(len(level)), count))
        copied += len(level)
    return np.concatenate(rows), np.concatenate(parents)
