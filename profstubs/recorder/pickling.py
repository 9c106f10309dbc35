"""Pickling a captured state, so that it can be sent to another process."""

from __future__ import annotations

from typing import Any

from profstubs._core import hot
from profstubs._core.text import MAX_TEXT, Value
from profstubs.annotating.values import describe
from profstubs.backend import routing
from profstubs.recorder import session


def reduce_state(state: hot.State) -> tuple[Any, ...]:
    """Reduce a state for pickle. Debug info is sent as it would be recorded. Modes are not sent."""
    info, entry = [], state.info
    while entry is not None:
        info.append((entry.kind, describe(entry.value, not state.disabled)))
        entry = entry.parent
    log = session.active()
    # Limit the path, which would keep growing in a state that is passed back and forth.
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
