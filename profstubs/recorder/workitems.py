"""While a recording runs, work given to a pool carries its submitter's state."""

from __future__ import annotations

import functools
import multiprocessing.pool
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from profstubs._core import hot
from profstubs.context.carrying import Carried

# Each takes the function to run as its first argument. The pools' other methods call these.
_SUBMITTERS: dict[type, list[str]] = {
    ThreadPoolExecutor: ["submit"],
    ProcessPoolExecutor: ["submit"],
    multiprocessing.pool.Pool: [
        "apply_async",
        "imap",
        "imap_unordered",
        "map",
        "map_async",
        "starmap",
        "starmap_async",
    ],
}

_patches: dict[tuple[type, str], Any] = {}
_carrying = False


def _patched(submit: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(submit)
    def patched(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subinterpreter could not import the extension to unpickle the state.
        if _carrying and type(pool).__name__ != "InterpreterPoolExecutor":
            if args:
                args = (Carried(args[0], hot.capture()), *args[1:])
            elif "func" in kwargs:
                kwargs["func"] = Carried(kwargs["func"], hot.capture())
        return submit(pool, *args, **kwargs)

    return patched


def carry(wanted: bool) -> None:
    global _carrying
    _carrying = wanted
    for pool, names in _SUBMITTERS.items():
        for name in names:
            present = getattr(pool, name)
            if wanted and (pool, name) not in _patches:
                _patches[pool, name] = _patched(present)
                setattr(pool, name, _patches[pool, name])
            elif not wanted and present is _patches.get((pool, name)):
                # A patch that another library has since wrapped stays, and does nothing.
                setattr(pool, name, _patches.pop((pool, name)).__wrapped__)
