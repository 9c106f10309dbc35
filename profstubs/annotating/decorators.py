"""Wrapping a function in a range, as a function of the same kind with the same parameters.

The wrapper is generated from source. Its own parameter list makes it cheaper than one that takes
`*args, **kwargs`, and makes a wrong call to a generator function fail at once, as it would have.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from profstubs._core import hot
from profstubs.context.scopes import SourceLocation

_FUNCTION = """
    def wrapper({parameters}):
        _ps_span = _ps_begin(_ps_note)
        if _ps_span is None:
            return {call}
        try:
            _ps_result = {call}
        except _ps_Any as _ps_error:
            _ps_end(_ps_span, _ps_error)
            raise
        _ps_end(_ps_span, None)
        return _ps_result
"""

_GENERATOR = """
    def wrapper({parameters}):
        if _ps_compiling():
            return (yield from {call})
        return (yield from _ps_Resumable(_ps_note).over({call}))
"""

_COROUTINE = """
    async def wrapper({parameters}):
        return await _ps_Resumable(_ps_note).over(_ps_driven({call}))
"""

# The one-item list keeps this frame from holding on to a value that it has yielded.
_ASYNC_GENERATOR = """
    async def wrapper({parameters}):
        _ps_inner = {call}
        _ps_run = _ps_Resumable(_ps_note)
        _ps_step = _ps_first_step(_ps_inner)
        while True:
            try:
                _ps_item = [await _ps_run.step(_ps_step)]
            except _ps_Stop:
                return
            try:
                _ps_step = _ps_inner.asend((yield _ps_item.pop()))
            except _ps_Any as _ps_error:
                _ps_step = _ps_inner.athrow(_ps_error)
"""

# Another decorator hides a generator or coroutine function. It may hand on what that returns.
_HIDDEN = """
    def wrapper({parameters}):
        if _ps_compiling():
            return {call}
        return _ps_call_hidden(_ps_note, lambda: {call})
"""

_CONTINUATIONS = {
    types.GeneratorType: _GENERATOR,
    types.CoroutineType: _COROUTINE,
    types.AsyncGeneratorType: _ASYNC_GENERATOR,
}

_MANAGERS: list[Any] = [contextlib.contextmanager, contextlib.asynccontextmanager]
_MANAGER_BY_CODE = {manager(iter).__code__: manager for manager in _MANAGERS}


class _Unstarted:
    """Ends the range of a generator or coroutine that is dropped before it ever runs."""

    def __init__(self, run: hot.Resumable, result: Any) -> None:
        self._run, self._result = run, result

    def take(self) -> Any:
        result, self._result = self._result, None
        return result

    def __del__(self) -> None:
        if self._result is not None:
            self._run.finish()
            if isinstance(self._result, types.CoroutineType):
                self._result.close()  # Its wrapper has warned already, if that was due.


def _ps_call_hidden(note: hot.Annotation, call: Callable[[], Any]) -> Any:
    run = hot.Resumable(note)
    result = run.call(call)
    # Someone else may hold what is returned, as a cache does, and then it has to stay as it is.
    unshared = object()
    if sys.getrefcount(result) <= sys.getrefcount(unshared):
        if _is_unstarted(result):
            return _continued(run, result)
        if type(result).__module__ == "contextlib" and _is_unstarted(getattr(result, "gen", None)):
            result.gen = _continued(run, result.gen)
            return result
    run.finish()
    return result


def _is_unstarted(result: Any) -> bool:
    if type(result) is types.GeneratorType:
        created = inspect.getgeneratorstate(result) == inspect.GEN_CREATED
        return created and not _is_old_coroutine(result.gi_code)
    if type(result) is types.CoroutineType:
        return inspect.getcoroutinestate(result) == inspect.CORO_CREATED
    return type(result) is types.AsyncGeneratorType


def _continued(run: hot.Resumable, result: Any) -> Any:
    continuation = _factory(_CONTINUATIONS[type(result)], "", "")
    wrapper = continuation(None, _Unstarted(run, result).take, lambda _: run)()
    wrapper.__name__, wrapper.__qualname__ = result.__name__, result.__qualname__
    return wrapper


def _is_old_coroutine(code: types.CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_ITERABLE_COROUTINE)


def _ps_first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    # The wrapper closes the generator. If the event loop knew of both, it would close both at once.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, hooks.finalizer and (lambda _: None))
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _ps_driven(awaitable: Any) -> Any:
    # A function that is only marked as a coroutine function may return any awaitable.
    return awaitable if hasattr(awaitable, "send") else awaitable.__await__()


# The wrappers' globals, under names that no parameter will hide.
_ps_begin, _ps_end, _ps_compiling = hot.begin_call, hot.end_call, hot.compiling
_ps_Any, _ps_Stop = BaseException, StopAsyncIteration


@functools.lru_cache(maxsize=1024)
def _factory(template: str, parameters: str, arguments: str) -> Any:
    wrapper = template.format(parameters=parameters, call=f"_ps_function({arguments})")
    head = "def make(_ps_note, _ps_function, _ps_Resumable=hot.Resumable):"
    source = f"{head}{wrapper}    return wrapper"
    made: dict[str, Any] = {}
    exec(compile(source, "<profstubs>", "exec"), globals(), made)
    return made["make"]


def _signature(function: Callable[..., Any]) -> tuple[str, str]:
    """The parameter list, without its defaults, and the arguments that pass each one on."""
    if not isinstance(function, types.FunctionType):
        return "*args, **kwargs", "*args, **kwargs"
    code = function.__code__
    names = iter(code.co_varnames)
    arguments = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    stars = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    parameters = [*arguments, *(star or ["*"] * bool(keywords)), *keywords, *stars]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    arguments += [*star, *(f"{name}={name}" for name in keywords), *stars]
    return ", ".join(parameters), ", ".join(arguments)


def _template(function: Callable[..., Any]) -> str:
    for body in (function, type(function).__call__):
        if inspect.isasyncgenfunction(body):
            return _ASYNC_GENERATOR
        if inspect.isgeneratorfunction(body):
            return _GENERATOR
        if inspect.iscoroutinefunction(body):
            return _COROUTINE
    hidden = inspect.unwrap(function)
    return _FUNCTION if hidden is function or _template(hidden) is _FUNCTION else _HIDDEN


def decorate(note: hot.Annotation, function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(note, function.__func__))
    if note.is_scope:
        raise TypeError("scope() is for a `with` block; decorate with annotate()")
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"annotate decorates functions and methods, not {function!r}")
    if inspect.isfunction(function) and (manager := _MANAGER_BY_CODE.get(function.__code__)):
        return functools.wraps(function)(manager(decorate(note, vars(function)["__wrapped__"])))

    named = function.func if isinstance(function, functools.partial) else function
    name = getattr(named, "__qualname__", type(named).__qualname__)
    code = getattr(inspect.unwrap(named), "__code__", None)
    location = code and str(SourceLocation(code.co_name, code.co_filename, code.co_firstlineno))

    wrapper = _factory(_template(function), *_signature(function))(
        note.bound_to(name, location), function
    )
    # A code object of its own: tracebacks name the function, and torch.compile, which counts
    # recompilations by code object, keeps the functions apart.
    wrapper.__code__ = wrapper.__code__.replace(co_name=name.rpartition(".")[2], co_qualname=name)
    if isinstance(function, types.FunctionType):
        wrapper.__defaults__ = function.__defaults__
        wrapper.__kwdefaults__ = function.__kwdefaults__
        if _is_old_coroutine(function.__code__):
            wrapper = types.coroutine(wrapper)
    cache = ("cache_info", "cache_clear", "cache_parameters")  # Methods of lru_cache's result.
    return functools.update_wrapper(wrapper, function, (*functools.WRAPPER_ASSIGNMENTS, *cache))
