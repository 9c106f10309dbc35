"""Debug info: labels that say whose range this is, such as a request's id.

It is a chain of (kind, value) links. Of the links of one kind, the most recently added counts.
"""

from __future__ import annotations

from profstubs._core import hot
from profstubs._core.hot import DebugInfo, debug_info
from profstubs._core.hot import get_debug_info as get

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
    """The chain of debug info in force. A chain is immutable, so it is safe to keep."""
    return hot.capture().info


def force_current(chain: DebugInfo | None) -> None:
    """Replace the whole chain."""
    hot.set_info(chain)


def push(kind: str, value: object) -> None:
    """Add a value to the top of the chain, until `pop(kind)` removes it."""
    hot.push_info(kind, value)


def peek(kind: str) -> Any:
    """The top value. Raises unless the top entry has that kind."""
    top = _top(kind)
    return None if top is None else top.value


def pop(kind: str) -> Any:
    """Remove and return the top value. Raises unless the top entry has that kind."""
    top = _top(kind)
    if top is None:
        return None
    hot.pop_info(top.parent)
    return top.value


def _top(kind: str) -> DebugInfo | None:
    top = hot.capture().info
    if top is None or top.kind != kind:
        if hot.is_closing_abandoned():  # Its entry is out of reach, and its clean-up must go on.
            return None
        found = "there is none" if top is None else f"the top entry is {top.kind!r}"
        raise RuntimeError(f"expected debug info of kind {kind!r}, but {found}")
    return top


def DebugInfoGuard(kind: str, value: object) -> hot.Block:
    """Add one value for a block, and then put the chain back. Given None, it does nothing."""
    return hot.one_info_block(kind, value)


def ChainGuard(chain: DebugInfo | None) -> hot.Block:
    """Put a chain from `current()` in force for a block. Given None, it does nothing."""
    return hot.chain_block(chain)
