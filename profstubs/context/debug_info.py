"""Whose range is it? A chain of (kind, value) entries, in which the nearest of a kind wins."""

from __future__ import annotations

import sys

from profstubs._core import hot
from profstubs._core.hot import DebugInfo
from profstubs.context.guard import Guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = [
    "ChainGuard",
    "DebugInfo",
    "DebugInfoGuard",
    "current",
    "debug_info",
    "force_current",
    "get",
    "peek",
    "pop",
    "push",
]


def current() -> DebugInfo | None:
    """The whole chain, which never changes and so can be kept."""
    return hot.get_state().info


def is_current(chain: DebugInfo | None) -> bool:
    """Whether that chain is in force, with no guard's entries over it."""
    entry = current()
    while entry is not chain and entry is not None and entry.guard is None:
        entry = entry.parent
    return entry is chain


def force_current(chain: DebugInfo | None) -> None:
    """Replace the whole chain."""
    hot.update(info=chain)


def get(kind: str) -> Any:
    """The nearest value of that kind, or None."""
    entry = current()
    while entry is not None and entry.kind != kind:
        entry = entry.parent
    return None if entry is None else entry.value


def push(kind: str, value: object) -> None:
    force_current(DebugInfo(kind, value, current()))


def peek(kind: str) -> Any:
    """The top value. Raises unless the top entry has that kind."""
    return _top(kind).value


def pop(kind: str) -> Any:
    """Remove and return the top value. Raises unless the top entry has that kind."""
    top = _top(kind)
    force_current(top.parent)
    return top.value


def _top(kind: str) -> DebugInfo:
    top = current()
    if top is None or top.kind != kind:
        found = "there is none" if top is None else f"the top entry is {top.kind!r}"
        raise RuntimeError(f"expected debug info of kind {kind!r}, but {found}")
    return top


class _Entries(Guard):
    def __init__(self, entries: dict[str, object]) -> None:
        self._pairs = [(kind, value) for kind, value in entries.items() if value is not None]

    def _apply(self) -> tuple[_Block, DebugInfo | None, DebugInfo | None] | None:
        if not self._pairs:
            return None
        block = _Block()
        chain = before = current()
        for kind, value in self._pairs:
            chain = DebugInfo(kind, value, chain, block)
        force_current(chain)
        return block, before, chain

    def _undo(self, saved: tuple[_Block, DebugInfo | None, DebugInfo | None] | None) -> None:
        if saved is None:
            return
        block, before, inside = saved
        if current() is inside:
            force_current(before)
        elif block.in_generator:
            # Its consumer has changed the chain since: take back only what is this block's.
            block.withdrawn = True
            force_current(_without_withdrawn(current()))
        else:
            force_current(_without_withdrawn(before))


class _Block:
    """One entry into a guard, which the entries that it adds point to."""

    __slots__ = ("in_generator", "withdrawn")

    def __init__(self) -> None:
        self.in_generator = hot.is_held_by_generator(sys._getframe(3))
        self.withdrawn = False


def _without_withdrawn(chain: DebugInfo | None) -> DebugInfo | None:
    entries = []
    while chain is not None:
        entries.append(chain)
        chain = chain.parent
    for entry in reversed(entries):
        if not (isinstance(entry.guard, _Block) and entry.guard.withdrawn):
            same = entry.parent is chain
            chain = entry if same else DebugInfo(entry.kind, entry.value, chain, entry.guard)
    return chain


class DebugInfoGuard(_Entries):
    """Adds one entry for a block, and then puts the chain back. Given None, it does nothing."""

    def __init__(self, kind: str, value: object) -> None:
        super().__init__({kind: value})


def debug_info(**entries: object) -> Guard:
    """Label every range in a block, as in `with debug_info(request=17):`."""
    return _Entries(entries)


class ChainGuard(Guard):
    """Puts a chain from `current()` in force for a block. Given None, it does nothing."""

    def __init__(self, chain: DebugInfo | None) -> None:
        self._chain = chain

    def _apply(self) -> DebugInfo | None:
        before = current()
        if self._chain is not None:
            force_current(self._chain)
        return before

    def _is_untouched(self) -> bool:
        return is_current(self._chain)

    def _undo(self, saved: DebugInfo | None) -> None:
        if self._chain is not None:
            force_current(saved)
