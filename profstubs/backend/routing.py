"""Deciding where a domain's ranges go. The compiled core caches each route until `refresh()`."""

from __future__ import annotations

import os

from profstubs._core import hot
from profstubs.backend import registry
from profstubs.backend.registry import Backend
from profstubs.context.keys import DOMAIN, PROCESS_EXCLUDED, RECORD, clean_key, keys_in
from profstubs.errors import UnknownKeyError, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_TOOL_VARIABLES = {"cuda": "NVTX_INJECTION64_PATH", "itt": "INTEL_LIBITTNOTIFY64"}
_MAX_ROUTES = 1024

_attached = {name for name, variable in _TOOL_VARIABLES.items() if os.getenv(variable)}
_named = keys_in("PROFSTUBS_BACKENDS")
_ever_included = False
_is_watched = False  # Whether a recording or a backend receives the ranges of every thread.
_recorder: hot.Log | None = None
_routes: dict[tuple[str, bool, hot._Keys], hot.Route] = {}

on_listeners: list[Callable[[], None]] = []
"""Callbacks to run when `listeners()` may have changed. They run on the thread that changed it."""


def refresh() -> None:
    global _routes, _is_watched
    _routes = {}
    hot.reroute(bool(_attached or _named or _ever_included or _recorder))
    if _is_watched != bool((_attached | _named) - PROCESS_EXCLUDED or _recorder):
        from profstubs.context import workitems

        _is_watched = not _is_watched
        workitems.carry(_is_watched)


def listeners() -> tuple[int | None, frozenset[str]]:
    """The active recording's id, and the backends that are switched on for every thread."""
    return None if _recorder is None else _recorder.recording, frozenset(_named)


def _listeners_changed() -> None:
    refresh()
    for callback in on_listeners:
        callback()


def set_recorder(recorder: hot.Log | None) -> None:
    global _recorder
    _recorder = recorder
    hot.time_turns(recorder is not None)
    _listeners_changed()


def set_attached(name: str, attached: bool) -> None:
    """Say that a backend's tool has started or stopped.

    While the tool is attached, the backend gets every thread's ranges, unless they exclude it.
    """
    (_attached.add if attached else _attached.discard)(registry.clean_name(name))
    refresh()


def set_named(name: str, named: bool) -> None:
    """Switch a backend on or off for every thread, as `PROFSTUBS_BACKENDS` would."""
    global _named
    _named = _named | {name} if named else _named - {name}
    _listeners_changed()


def expect_included() -> None:
    """Some context includes a backend, so from now on every range must check its keys."""
    global _ever_included
    if not _ever_included:
        _ever_included = True
        refresh()


def check_keys(keys: tuple[str, ...], including: bool) -> frozenset[str]:
    """Normalise the keys.

    Raises for an unknown key, or for including a backend that cannot work.
    """
    clean = frozenset(map(clean_key, keys))
    for key in sorted(clean):
        if key != RECORD and not key.startswith(DOMAIN):
            registry.check_name(key, also=(RECORD, DOMAIN + key))
            if including:
                registry.require(key)
                expect_included()
    return clean


def route(domain: str, default: bool, keys: hot._Keys) -> hot.Route:
    # If refresh() runs meanwhile, the stale route goes into the old dict, which has been discarded.
    routes = _routes
    found = routes.get((domain, default, keys))
    if found is None:
        if len(routes) >= _MAX_ROUTES:
            routes.clear()
        found = routes[domain, default, keys] = _resolve(domain, default, keys)
    return found


def _resolve(domain: str, default: bool, keys: hot._Keys) -> hot.Route:
    recorder = _recorder
    included, excluded = keys[0] | _named, keys[1] | PROCESS_EXCLUDED
    own_key = clean_key(DOMAIN + domain)
    if own_key in excluded or not (default or own_key in included):
        return hot.Route(None, (), None)
    asked = included | recorder.backends if recorder else included
    wanted = [key for key in (asked | _attached) - excluded - {RECORD} if ":" not in key]
    backends = [b for name in sorted(wanted) if (b := _working(name, name in asked))]
    if recorder is None or RECORD in excluded:
        return hot.Route(None, tuple(backends), None)
    timer = recorder.timer_for([b for b in backends if b.name in asked and b.can_time()])
    return hot.Route(recorder, tuple(backends), timer)


def _working(name: str, asked: bool) -> Backend | None:
    backend = registry.lookup(name)
    obstacle = backend.obstacle()
    if obstacle is None:
        return backend
    if backend.waiting_for or registry.is_loading(name):
        # The backend may be ready later, so the next range must look for its route again.
        refresh()
    elif backend.failure is None and (asked or name not in registry.plugins()):
        try:
            registry.check_name(name)
        except UnknownKeyError as error:
            obstacle = str(error)
        warn_once(f"ranges do not reach backend {name!r}. {obstacle}")
    return None
