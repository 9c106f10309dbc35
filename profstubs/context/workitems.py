"""Patching pools so that each work item carries the context of the code that submitted it.

The patches are in place only while a recording or a tool receives every thread's ranges. An item
also carries a `Ticket`, with which its worker records how long the item waited in the queue.
"""

from __future__ import annotations

import functools
import sys

from profstubs._core import hot, importing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# For each method of `multiprocessing.Pool`, the position and name of the arguments that are
# functions to run. The other methods call these ones. Callbacks are included because they often
# submit more work, as joblib's do.
_FUNCTION = {0: "func"}
_WITH_CALLBACKS = {0: "func", 3: "callback", 4: "error_callback"}
_POOL_METHODS = {
    **dict.fromkeys(("imap", "imap_unordered", "map", "starmap"), _FUNCTION),
    **dict.fromkeys(("apply_async", "map_async", "starmap_async"), _WITH_CALLBACKS),
}
# These methods read their items from an iterator, so an item may be queued long after the call.
_LAZY_METHODS = ("imap", "imap_unordered")
# Executors are matched by class name, because libraries such as joblib have their own copies. Any
# other executor is left alone: it may inspect the function, or run it where profstubs is not
# installed.
_EXECUTORS = ("ThreadPoolExecutor", "ProcessPoolExecutor")
_FUTURES, _POOLS, _ANYIO = "concurrent.futures._base", "multiprocessing.pool", "anyio.to_thread"

_patches: dict[tuple[object, str], Any] = {}
_calls_of_limiter: dict[int, int] = {}
_carrying = False


def _with_size(name: str, workers: object) -> str:
    return f"{name} ({workers} worker{'s' * (workers != 1)})" if type(workers) is int else name


def _name_of(pool: object) -> str:
    """The pool's name and size for reports. All use of the pools' private attributes is here."""
    facts = vars(pool)
    name = facts.get("_thread_name_prefix")
    if not isinstance(name, str) or name.startswith("ThreadPoolExecutor-"):
        name = type(pool).__name__
    elif name in ("asyncio", "uvloop"):
        name = "the loop's default executor"
    return _with_size(name, facts.get("_max_workers", facts.get("_processes")))


def _carrying_submit(
    submit: Callable[..., Any], places: dict[int, str], queues: bool
) -> Callable[..., Any]:
    def carried(function: Any, pool: object, place: int) -> Any:
        if function is None:
            return None
        state = hot.capture()
        ticket = hot.Ticket(state, _name_of(pool)) if queues and place == 0 else None
        return hot.carried(function, state, ticket)

    @functools.wraps(submit)
    def patched(pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subinterpreter could not import the extension to unpickle the state.
        if _carrying and type(pool).__name__ != "InterpreterPoolExecutor":
            for place, name in places.items():
                if place < len(args):
                    args = (*args[:place], carried(args[place], pool, place), *args[place + 1 :])
                elif name in kwargs:
                    kwargs[name] = carried(kwargs[name], pool, place)
        return submit(pool, *args, **kwargs)

    return patched


def _ticketing_run_sync(run_sync: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap AnyIO's `run_sync` to record time in its queue.

    FastAPI runs plain `def` endpoints through it. AnyIO carries the context itself.
    """

    @functools.wraps(run_sync)
    async def patched(func: Any, *args: Any, **kwargs: Any) -> Any:
        limiter = kwargs.get("limiter") or sys.modules[_ANYIO].current_default_thread_limiter()
        if not _carrying or not hasattr(limiter, "available_tokens"):
            return await run_sync(func, *args, **kwargs)
        # If a thread is free, the call waits only for the event loop, which is not queueing time.
        calls = _calls_of_limiter.get(id(limiter), 0)
        if calls >= limiter.total_tokens or limiter.available_tokens < 1:
            name = _with_size("AnyIO's threads", limiter.total_tokens)
            func = hot.carried(func, None, hot.Ticket(hot.capture(), name))
        _calls_of_limiter[id(limiter)] = calls + 1
        try:
            return await run_sync(func, *args, **kwargs)
        finally:
            if calls := _calls_of_limiter.pop(id(limiter), 1) - 1:
                _calls_of_limiter[id(limiter)] = calls

    return patched


def _patch(owner: object, name: str, patching: Callable[..., Any], *options: object) -> None:
    present = getattr(owner, name)
    if _carrying and (owner, name) not in _patches:
        _patches[owner, name] = patching(present, *options)
        setattr(owner, name, _patches[owner, name])
    elif not _carrying and present is _patches.get((owner, name)):
        # Only our own patch is removed. If another library has wrapped it, it stays but is inert.
        setattr(owner, name, _patches.pop((owner, name)).__wrapped__)


def _patch_executor(executor: type) -> None:
    if executor.__name__ in _EXECUTORS and sys.modules[_FUTURES].Executor in executor.__bases__:
        _patch(executor, "submit", _carrying_submit, _FUNCTION, True)


def _on_new_executor(executor: Any, /, **options: Any) -> None:
    super(sys.modules[_FUTURES].Executor, executor).__init_subclass__(**options)
    _patch_executor(executor)


_WATCH = classmethod(_on_new_executor)


def _patch_futures() -> None:
    future, base = sys.modules[_FUTURES].Future, sys.modules[_FUTURES].Executor
    _patch(future, "add_done_callback", _carrying_submit, {0: "fn"}, False)
    for executor in base.__subclasses__():
        _patch_executor(executor)
    present = vars(base).get("__init_subclass__")
    if _carrying and present is None:
        base.__init_subclass__ = _WATCH
    elif not _carrying and present is _WATCH:
        del base.__init_subclass__


def _patch_pools() -> None:
    for name, places in _POOL_METHODS.items():
        _patch(sys.modules[_POOLS].Pool, name, _carrying_submit, places, name not in _LAZY_METHODS)


def _patch_anyio() -> None:
    _patch(sys.modules[_ANYIO], "run_sync", _ticketing_run_sync)


def carry(wanted: bool) -> None:
    """Patch the pools, or undo the patches.

    A pool's module is patched only once the program has imported it. Importing it here would slow
    the start of every process.
    """
    global _carrying
    _carrying = wanted
    for module, patch in (
        (_FUTURES, _patch_futures),
        (_POOLS, _patch_pools),
        (_ANYIO, _patch_anyio),
    ):
        importing.cancel(patch)
        importing.when_imported(module, patch)
        if not wanted:
            importing.cancel(patch)
