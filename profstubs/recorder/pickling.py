"""How a state crosses to another process."""

from __future__ import annotations

from typing import Any

from profstubs._core import hot
from profstubs._core.text import MAX_TEXT, Value
from profstubs.annotating.values import describe
from profstubs.backend import routing
from profstubs.recorder import session

_Scope = tuple[str, bool, tuple[int, int, int] | None]


def reduce_state(state: hot.State) -> tuple[Any, ...]:
    """Values cross as they would be recorded, and modes stay behind."""
    info, entry = [], state.info
    while entry is not None:
        info.append((entry.kind, describe(entry.value, not state.disabled)))
        entry = entry.parent
    log = session.active()
    scope = None
    if state.scope is not None:
        slot = log.adopt(state.scope) if log else 0
        place = (log.recording, log.token, slot) if log and slot else None
        # A state that goes back and forth for ever would have an ever longer path.
        path = state.scope.scope
        scope = (
            path if len(path) <= MAX_TEXT else "…" + path[-MAX_TEXT // 2 :],
            state.scope.muted,
            place,
        )
    invitation = log and session.invitation_to(log)
    return _rebuild, (invitation, scope, info, state.keys)


def _rebuild(
    _invitation: object, scope: _Scope | None, info: list[tuple[str, Value]], keys: hot._Keys
) -> hot.State:
    chain = None
    for kind, value in reversed(info):
        chain = hot.DebugInfo(kind, value, chain)
    parent = None if scope is None else hot.distant_scope(*scope)
    if keys[0]:
        routing.expect_included()
    return hot.State(parent, chain, keys)
