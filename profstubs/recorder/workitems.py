"""While a recording runs, work given to a pool carries its submitter's state.

Children older than the recording, such as a data loader's persistent workers, hear of it through
the queues that they read.
"""

from __future__ import annotations

import functools
import multiprocessing.pool
import operator
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.queues import JoinableQueue, Queue
from typing import Any

from profstubs._core import hot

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
_invitation: object = None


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


class _Invited:
    """Unpickles as the item alone, once the invitation has done its work."""

    def __init__(self, item: object) -> None:
        self._pair = _invitation, item

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._pair, 1)


def _inviting_put(put: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(put)
    def patched(queue: Any, /, obj: object, *args: Any, **kwargs: Any) -> Any:
        # A subclass may look at its items, as ProcessPoolExecutor's does.
        invited = _invitation is not None and type(queue) in (Queue, JoinableQueue)
        return put(queue, _Invited(obj) if invited else obj, *args, **kwargs)

    return patched


def _patch(owner: type, name: str, wrap: Callable[[Any], Any], wanted: bool) -> None:
    present = getattr(owner, name)
    if wanted and (owner, name) not in _patches:
        _patches[owner, name] = wrap(present)
        setattr(owner, name, _patches[owner, name])
    elif not wanted and present is _patches.get((owner, name)):
        # A patch that another library has since wrapped stays, and does nothing.
        setattr(owner, name, _patches.pop((owner, name)).__wrapped__)


def carry(invitation: object) -> None:
    """Start or, given None, stop."""
    global _carrying, _invitation
    _carrying = invitation is not None
    # Not active_children(), which would reap those that have ended.
    _invitation = invitation if vars(multiprocessing.process)["_children"] else None
    for pool, names in _SUBMITTERS.items():
        for name in names:
            _patch(pool, name, _carrying_submit, _carrying)
    for queue in (Queue, JoinableQueue):
        _patch(queue, "put", _inviting_put, _invitation is not None)
