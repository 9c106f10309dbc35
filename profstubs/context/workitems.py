"""While a recording or a tool watches, work given to a pool carries its submitter's state."""

from __future__ import annotations

import functools
import sys

from profstubs._core import hot, importing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Where each takes functions to run, by position and by name. The pools' other methods call these.
# A callback counts, as it often submits more work: joblib's does.
_FUNCTION = {0: "func"}
_WITH_CALLBACKS = {0: "func", 3: "callback", 4: "error_callback"}
_POOL_METHODS = {
    **dict.fromkeys(("imap", "imap_unordered", "map", "starmap"), _FUNCTION),
    **dict.fromkeys(("apply_async", "map_async", "starmap_async"), _WITH_CALLBACKS),
}
# Libraries such as joblib have their own copies of these. Any other executor is left alone, as it
# may look at the function, or run it where profstubs is not installed.
_EXECUTORS = ("ThreadPoolExecutor", "ProcessPoolExecutor")
_FUTURES, _POOLS = "concurrent.futures._base", "multiprocessing.pool"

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
    if executor.__name__ in _EXECUTORS and sys.modules[_FUTURES].Executor in executor.__bases__:
        _patch(executor, "submit", _FUNCTION)


def _on_new_executor(executor: Any, /, **options: Any) -> None:
    super(sys.modules[_FUTURES].Executor, executor).__init_subclass__(**options)
    _patch_executor(executor)


_WATCH = classmethod(_on_new_executor)


def _patch_futures() -> None:
    future, base = sys.modules[_FUTURES].Future, sys.modules[_FUTURES].Executor
    _patch(future, "add_done_callback", {0: "fn"})
    for executor in base.__subclasses__():
        _patch_executor(executor)
    present = vars(base).get("__init_subclass__")
    if _carrying and present is None:
        base.__init_subclass__ = _WATCH
    elif not _carrying and present is _WATCH:
        del base.__init_subclass__


def _patch_pools() -> None:
    for name, places in _POOL_METHODS.items():
        _patch(sys.modules[_POOLS].Pool, name, places)


def carry(wanted: bool) -> None:
    """It imports neither kind of pool, which would slow the start of every process."""
    global _carrying
    _carrying = wanted
    for module, patch in ((_FUTURES, _patch_futures), (_POOLS, _patch_pools)):
        importing.cancel(patch)
        importing.when_imported(module, patch)
        if not wanted:
            importing.cancel(patch)
