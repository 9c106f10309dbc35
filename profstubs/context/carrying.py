"""Taking a captured state along with a work item."""

from __future__ import annotations

import os
import sys

from profstubs._core import hot
from profstubs.context.debug_info import is_current
from profstubs.context.guard import Guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ParamSpec, TypeVar

    P = ParamSpec("P")
    R = TypeVar("R")


class _Restore(Guard):
    def __init__(self, state: hot.State) -> None:
        self._state = state

    def _apply(self) -> hot.State:
        return hot.pin_state(self._state)

    def _is_untouched(self) -> bool:
        return is_current(self._state.info)

    def _undo(self, saved: hot.State) -> None:
        hot.set_state(saved)


def restore(state: hot.State) -> Guard:
    """Put a state from `capture()` in force for a block."""
    if not isinstance(state, hot.State):
        raise TypeError(f"restore() takes a state from capture(), not {type(state).__name__}")
    return _Restore(state)


class Carried:
    """A function with the state to call it in. It pickles if the function does."""

    def __init__(self, function: Callable[..., Any], state: hot.State) -> None:
        self.__wrapped__ = function
        self._state = state

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        before = hot.pin_state(self._state)
        try:
            return self.__wrapped__(*args, **kwargs)
        finally:
            hot.set_state(before)

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return getattr(self.__wrapped__, name)
        raise AttributeError(name)


def wrap(function: Callable[P, R]) -> Callable[P, R]:
    """Bind a function to the current context, to be run on another thread or in another process."""
    if not callable(function):
        raise TypeError(f"wrap() takes a callable, not {type(function).__name__}")
    import functools
    import inspect

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            "wrap() cannot bind a generator function: decorate it, and use restore() inside it"
        )
    state = hot.capture()
    if not inspect.iscoroutinefunction(function):
        return Carried(function, state)

    @functools.wraps(function)
    async def carried(*args: Any, **kwargs: Any) -> Any:
        with _Restore(state):
            return await function(*args, **kwargs)

    return carried  # type: ignore[return-value]


def _start_workers_empty() -> None:
    # Only multiprocessing runs this callback. After a bare fork the child goes on with the same
    # code, and keeps the context.
    util = sys.modules.get("multiprocessing.util")
    if util is not None:
        util.register_after_fork(hot, _forget)


def _forget(_: object) -> None:
    hot.set_state(hot.EMPTY)
    hot.restart_numbering(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_workers_empty)
