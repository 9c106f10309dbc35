"""While a recording runs, work given to a pool carries its submitter's state."""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future
from multiprocessing.pool import Pool
from typing import Any

from profstubs._core import hot

# Where each takes functions to run, by position and by name. The pools' other methods call these.
# A callback counts, as it often submits more work: joblib's does.
_FUNCTION = {0: "func"}
_WITH_CALLBACKS = {0: "func", 3: "callback", 4: "error_callback"}
_METHODS: dict[tuple[type, str], dict[int, str]] = {
    (Future, "add_done_callback"): {0: "fn"},
    **{(Pool, name): _FUNCTION for name in ("imap", "imap_unordered", "map", "starmap")},
    **{(Pool, name): _WITH_CALLBACKS for name in ("apply_async", "map_async", "starmap_async")},
}
# Libraries such as joblib have their own copies of these. Any other executor is left alone, as it
# may look at the function, or run it where profstubs is not installed.
_EXECUTORS = ("ThreadPoolExecutor", "ProcessPoolExecutor")

_patches: dict[tuple[type, str], Any] = {}
_carrying = False


def _carried(function: Any) -> Any:
    return None if function is None else hot.carried(function, hot.capture())


def _carrying_submit(submit: Callable[..., Any], places: dict[int, str]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def patched(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subinterpreter could not import the extension to unpickle the state.
        if _carrying and type(pool).__name__ != "InterpreterPoolExecutor":
            for place, name in places.items():
                if place < len(args):
                    args = (*args[:place], _carried(args[place]), *args[place + 1 :])
                elif name in kwargs:
                    kwargs[name] = _carried(kwargs[name])
        return submit(pool, *args, **kwargs)

    return patched


def _patch(owner: type, name: str, places: dict[int, str]) -> None:
    present = getattr(owner, name)
    if _carrying and (owner, name) not in _patches:
        _patches[owner, name] = _carrying_submit(present, places)
        setattr(owner, name, _patches[owner, name])
    elif not _carrying and present is _patches.get((owner, name)):
        # A patch that another library has since wrapped stays, and does nothing.
        setattr(owner, name, _patches.pop((owner, name)).__wrapped__)


def _patch_executor(executor: type) -> None:
    if executor.__name__ in _EXECUTORS and Executor in executor.__bases__:
        _patch(executor, "submit", _FUNCTION)


def _on_new_executor(executor: Any, /, **options: Any) -> None:
    super(Executor, executor).__init_subclass__(**options)
    _patch_executor(executor)


_WATCH = classmethod(_on_new_executor)


def carry(wanted: bool) -> None:
    global _carrying
    _carrying = wanted
    for (owner, name), places in _METHODS.items():
        _patch(owner, name, places)
    for executor in Executor.__subclasses__():
        _patch_executor(executor)
    present = vars(Executor).get("__init_subclass__")
    if wanted and present is None:
        Executor.__init_subclass__ = _WATCH  # type: ignore[method-assign, assignment]
    elif not wanted and present is _WATCH:
        del Executor.__init_subclass__
