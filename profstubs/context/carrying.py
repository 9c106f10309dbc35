"""The uncompiled part of carrying context: `wrap`'s slow path, and resetting forked workers."""

from __future__ import annotations

import sys

from profstubs._core import hot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def wrap_any(function: Callable[..., Any], state: hot.State) -> Callable[..., Any]:
    """The slow path of `wrap`, for every callable that is not a plain Python function."""
    if not callable(function):
        raise TypeError(f"wrap() takes a callable, not {type(function).__name__}")
    import functools
    import inspect

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("wrap() cannot bind a generator function: use restore() inside it")
    if not inspect.iscoroutinefunction(function):
        return hot.carried(function, state)

    @functools.wraps(function)
    async def carried(*args: Any, **kwargs: Any) -> Any:
        with hot.overlay_block(state):
            return await function(*args, **kwargs)

    return carried


def start_workers_empty() -> None:
    """Make a forked `multiprocessing` worker start with an empty context.

    This runs in every forked child, but only multiprocessing runs the callback that it registers.
    After a bare `os.fork` the child goes on with the same code, so it keeps the context.
    """
    util = sys.modules.get("multiprocessing.util")
    if util is not None:
        util.register_after_fork(hot, _forget)


def _forget(_: object) -> None:
    hot.restore(hot.EMPTY).__enter__()  # Never exited, so it lasts for the worker's life.
    hot.restart_numbering(False)
