"""Timing a function with no wrapper, through `sys.monitoring`, which came with Python 3.12.

The decorated function is a copy with its own code object. Monitoring events for that code are on
only while ranges go to a recording or a backend. At other times the copy runs at full speed.
"""

from __future__ import annotations

import os
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from profstubs._core import hot

_MONITORING: Any = getattr(sys, "monitoring", None)
_UNASSIGNED_TOOLS = (4, 3)  # The other tool ids are for debuggers, coverage, cProfile and JITs.

_CALLBACKS: dict[str, Callable[..., object]] = {
    "PY_START": hot.on_start,
    "PY_RESUME": hot.on_resume,
    "PY_YIELD": hot.on_yield,
    "PY_RETURN": hot.on_return,
    "PY_THROW": hot.on_throw,
    "PY_UNWIND": hot.on_unwind,
}
_GLOBAL_ONLY = ("PY_THROW", "PY_UNWIND")

# The monitored code objects, keyed by id() because a copy of a code object compares equal to it.
_codes: weakref.WeakValueDictionary[int, types.CodeType] = weakref.WeakValueDictionary()
_locks: dict[int, threading.RLock] = {}


def _lock() -> threading.RLock:
    """This process's lock. A forked child gets a new one, as it may inherit the old one held."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def claim(name: str, callbacks: Mapping[str, Callable[..., object]]) -> int | None:
    """Take a free tool id of `sys.monitoring` and register the callbacks. None if no id is free."""
    for tool in _UNASSIGNED_TOOLS if _MONITORING else ():
        if _MONITORING.get_tool(tool) is None:
            _MONITORING.use_tool_id(tool, name)
            for event, callback in callbacks.items():
                _MONITORING.register_callback(tool, getattr(_MONITORING.events, event), callback)
            return tool
    return None


@cache
def _claim_tool() -> int | None:
    return claim("profstubs", _CALLBACKS)


def is_available() -> bool:
    with _lock():
        return _claim_tool() is not None


@cache
def _events(local: bool) -> int:
    names = [name for name in _CALLBACKS if (name in _GLOBAL_ONLY) != local]
    return sum(getattr(_MONITORING.events, name) for name in names)


class Watched:
    """Gives a function its own code object, and makes each call of that code a range.

    This object is an attribute of the function. So a process that receives the function pickled by
    value, as with cloudpickle, sets up the monitoring again.
    """

    def __init__(self, function: Any, blocks: tuple[hot.Block, ...], hides: bool) -> None:
        self._function, self._blocks, self._hides = weakref.ref(function), blocks, hides
        if is_available():
            self._watch(None)

    def _watch(self, _: object) -> None:
        if (function := self._function()) is not None and (tool := _claim_tool()) is not None:
            bytecode = hot.always_reporting_close(function.__code__.co_code)
            code = function.__code__ = function.__code__.replace(co_code=bytecode)
            # This makes CPython allocate the code's monitoring data, which the tripwire points to
            # (see _core/doorbell.pxi).
            _MONITORING.set_local_events(tool, code, 0)
            hot.watch_code(code, self._blocks, self._hides, tool)
            _add(code)
            # Start again if the code is replaced, as by `types.coroutine` or a reloader.
            self._code = weakref.ref(code, self._watch)

    def __reduce__(self) -> tuple[Any, ...]:
        # The function is gone, and another decorator has copied this attribute from it.
        if (function := self._function()) is None:
            return type(None), ()
        return Watched, (function, self._blocks, self._hides)


def follow(generator: Any) -> None:
    """Turn on monitoring events for a generator or coroutine whose function is not decorated."""
    for attribute in ("gi_code", "cr_code", "ag_code"):
        code = getattr(generator, attribute, None)
        if code is not None and id(code) not in _codes:
            _add(code)


def _add(code: types.CodeType) -> None:
    with _lock():
        _codes[id(code)] = code
        if hot.is_monitoring():
            _MONITORING.set_local_events(_claim_tool(), code, _events(local=True))


def monitor() -> None:
    """Turn the events of all monitored code on or off, to match `hot.is_monitoring()`."""
    with _lock():
        tool = _claim_tool()
        _MONITORING.set_events(tool, _events(local=False) * hot.is_monitoring())
        for reference in _codes.valuerefs():
            if (code := reference()) is not None:
                _MONITORING.set_local_events(tool, code, _events(local=True) * hot.is_monitoring())
