"""Timing a function with no wrapper, through `sys.monitoring`, which came with Python 3.12.

The decorated function is a copy with a code object of its own. The events of that code are on only
while something listens, so at other times it is the plain function.
"""

from __future__ import annotations

import sys
import threading
import types
import weakref
from functools import cache
from typing import Any

from profstubs._core import hot

_MONITORING: Any = getattr(sys, "monitoring", None)
_UNASSIGNED_TOOLS = (4, 3)  # The other numbers are for debuggers, coverage, cProfile and JITs.

_CALLBACKS = {
    "PY_START": hot.on_start,
    "PY_RESUME": hot.on_resume,
    "PY_YIELD": hot.on_yield,
    "PY_RETURN": hot.on_return,
    "PY_THROW": hot.on_throw,
    "PY_UNWIND": hot.on_unwind,
}
_GLOBAL_ONLY = ("PY_THROW", "PY_UNWIND")

# By id, because a copy of a code object is equal to it.
_codes: weakref.WeakValueDictionary[int, types.CodeType] = weakref.WeakValueDictionary()
_lock = threading.RLock()


@cache
def _claim_tool() -> int | None:
    for tool in _UNASSIGNED_TOOLS if _MONITORING else ():
        if _MONITORING.get_tool(tool) is None:
            _MONITORING.use_tool_id(tool, "profstubs")
            for event, callback in _CALLBACKS.items():
                _MONITORING.register_callback(tool, getattr(_MONITORING.events, event), callback)
            return tool
    return None


def is_available() -> bool:
    with _lock:
        return _claim_tool() is not None


@cache
def _events(local: bool) -> int:
    names = [name for name in _CALLBACKS if (name in _GLOBAL_ONLY) != local]
    return sum(getattr(_MONITORING.events, name) for name in names)


class Watched:
    """Turns on the events of a code object, also in a process that gets the function by value."""

    def __init__(self, code: types.CodeType, blocks: tuple[hot.Block, ...], hides: bool) -> None:
        self._arguments = code, blocks, hides
        if is_available():
            hot.watch_code(code, blocks, hides)
            _add(code)

    def __reduce__(self) -> tuple[Any, ...]:
        return Watched, self._arguments


def watched_copy(
    block: hot.Block, function: types.FunctionType, hides: bool
) -> tuple[Any, Watched]:
    original = function.__code__
    code = original.replace(co_code=hot.always_reporting_close(original.co_code))
    copy = types.FunctionType(code, function.__globals__, closure=function.__closure__)
    return copy, Watched(code, (block, *hot.blocks_watching(original)), hides)


def follow(generator: Any) -> None:
    """Get the events of a generator or coroutine whose function was not decorated."""
    for attribute in ("gi_code", "cr_code", "ag_code"):
        code = getattr(generator, attribute, None)
        if code is not None and id(code) not in _codes:
            _add(code)


def _add(code: types.CodeType) -> None:
    with _lock:
        _codes[id(code)] = code
        if hot.is_monitoring():
            _MONITORING.set_local_events(_claim_tool(), code, _events(local=True))


def monitor() -> None:
    """Turn the events on or off, as the core now wants them."""
    with _lock:
        tool = _claim_tool()
        # No call may begin while the event that would end it is off.
        if hot.is_monitoring():
            _MONITORING.set_events(tool, _events(local=False))
        for reference in _codes.valuerefs():
            if (code := reference()) is not None:
                _MONITORING.set_local_events(tool, code, _events(local=True) * hot.is_monitoring())
        if not hot.is_monitoring():
            _MONITORING.set_events(tool, 0)
