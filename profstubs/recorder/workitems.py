"""While a recording runs, work given to a pool carries its submitter's state."""

from __future__ import annotations

import functools
import multiprocessing.pool
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from profstubs._core import hot

# Each takes the function to run as its first argument. The pools' other methods call these.
_POOL_METHODS = (
    "apply_async",
    "imap",
    "imap_unordered",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
)
# Libraries such as joblib have their own copies of these. Any other executor is left alone, as it
# may look at the function, or run it where profstubs is not installed.
_EXECUTORS = (ThreadPoolExecutor.__name__, ProcessPoolExecutor.__name__)

_patches: dict[tuple[type, str], Any] = {}
_carrying = False


def _carrying_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def patched(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subinterpreter could not import the extension to unpickle the state.
        if _carrying and type(pool).__name__ != "InterpreterPoolExecutor":
            if args:
                args = (hot.carried(args[0], hot.capture()), *args[1:])
            elif "func" in kwargs:
                kwargs["func"] = hot.carried(kwargs["func"], hot.capture())
        return submit(pool, *args, **kwargs)

    return patched


def _patch(owner: type, name: str) -> None:
    present = getattr(owner, name)
    if _carrying and (owner, name) not in _patches:
        _patches[owner, name] = _carrying_submit(present)
        setattr(owner, name, _patches[owner, name])
    elif not _carrying and present is _patches.get((owner, name)):
        # A patch that another library has since wrapped stays, and does nothing.
        setattr(owner, name, _patches.pop((owner, name)).__wrapped__)


def _patch_executor(executor: type) -> None:
    if executor.__name__ in _EXECUTORS and Executor in executor.__bases__:
        _patch(executor, "submit")


def _on_new_executor(executor: Any, /, **options: Any) -> None:
    super(Executor, executor).__init_subclass__(**options)
    _patch_executor(executor)


_WATCH = classmethod(_on_new_executor)


def carry(wanted: bool) -> None:
    global _carrying
    _carrying = wanted
    for name in _POOL_METHODS:
        _patch(multiprocessing.pool.Pool, name)
    for executor in Executor.__subclasses__():
        _patch_executor(executor)
    present = vars(Executor).get("__init_subclass__")
    if wanted and present is None:
        Executor.__init_subclass__ = _WATCH  # type: ignore[method-assign, assignment]
    elif not wanted and present is _WATCH:
        del Executor.__init_subclass__
