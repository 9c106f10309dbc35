"""How a state crosses to another process."""

from __future__ import annotations

from typing import Any

from profstubs._core import hot
from profstubs._core.text import MAX_TEXT, Value
from profstubs.annotating.values import describe
from profstubs.backend import routing
from profstubs.recorder import session


def reduce_state(state: hot.State) -> tuple[Any, ...]:
    """Values cross as they would be recorded, and modes stay behind."""
    info, entry = [], state.info
    while entry is not None:
        info.append((entry.kind, describe(entry.value, not state.disabled)))
        entry = entry.parent
    log = session.active()
    # A state that goes back and forth for ever would have an ever longer path.
    scope = hot.pack_scope(state.scope, MAX_TEXT)
    return _rebuild, (log and session.invitation_to(log), scope, info, state.keys)


def _rebuild(
    _invitation: object, scope: object, info: list[tuple[str, Value]], keys: hot._Keys
) -> hot.State:
    chain = None
    for kind, value in reversed(info):
        chain = hot.DebugInfo(kind, value, chain)
    if keys[0]:
        routing.expect_included()
    return hot.State(hot.unpack_scope(scope), chain, keys)
