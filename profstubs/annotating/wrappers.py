"""Wrapping a function in a range, as a function of the same kind with the same parameters.

Decorators use this where `sys.monitoring` is not available, as on Python 3.11. The wrapper is
generated from source, with the function's own parameter list. That is faster than passing
`*args, **kwargs`, and a generator function that is called with wrong arguments still fails at once.
The wrapper's own names begin with `_ps_`, so that no parameter hides them.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from profstubs._core import hot
from profstubs.context.scopes import WRAPPER_FILE

_FUNCTION = """
    def wrapper({parameters}):
        try:
            _ps_entry = _ps_hot.begin_call(_ps_start)
            if _ps_entry is not None:
                _ps_result = {call}
                _ps_hot.end_call(_ps_entry)
                return _ps_result
        except:
            _ps_hot.fail_call(_ps_start)
            raise
        return {call}
"""

# For a plain function that wraps a generator or coroutine function, as another decorator's wrapper
# does. It may return the generator or coroutine, and then the range has to continue in that.
_HIDDEN = """
    def wrapper({parameters}):
        if _ps_hot.is_listening():
            return _ps_hot.hooks.call_hidden(_ps_start, _ps_function, {arguments})
        return {call}
"""

_GENERATOR = """
    def wrapper({parameters}):
        return (yield from _ps_hot.drive(_ps_start, {call}))
"""

_COROUTINE = """
    async def wrapper({parameters}):
        return await _ps_hot.drive(_ps_start, {call})
"""

# Values are passed through a list and popped, so that this frame does not keep them alive.
_ASYNC_GENERATOR = """
    async def wrapper({parameters}):
        _ps_inner = {call}
        _ps_driver = _ps_hot.drive(_ps_start, _ps_inner)
        _ps_step = _ps_helpers.first_step(_ps_inner)
        while True:
            if _ps_driver is not _ps_inner:
                _ps_step = _ps_driver.over(_ps_step)
            try:
                _ps_step = [await _ps_step]
            except:
                _ps_step = None
                if _ps_helpers.is_exhausted():
                    return
                raise
            try:
                _ps_step = _ps_inner.asend((yield _ps_step.pop()))
            except:
                _ps_step = _ps_helpers.throwing_step(_ps_inner)
"""

_CONTINUATIONS = {
    types.GeneratorType: _GENERATOR,
    types.CoroutineType: _COROUTINE,
    types.AsyncGeneratorType: _ASYNC_GENERATOR,
}


def first_step(generator: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    # Hide the inner generator from the event loop. The wrapper closes it, and a loop that knew of
    # both would try to close the two at the same time.
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, hooks.finalizer and _leave_to_wrapper)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _leave_to_wrapper(_: object) -> None:
    pass


def throwing_step(generator: Any) -> Any:
    if generator.ag_frame is None:  # The garbage collector has closed it ahead of its wrapper.
        return _raising(sys.exception())
    return generator.athrow(sys.exception())


async def _raising(error: Any) -> None:
    raise error


def is_exhausted() -> bool:
    return isinstance(sys.exception(), StopAsyncIteration)


def wrapper_of(block: hot.Block, function: Callable[..., Any], hides: bool) -> Any:
    if hides:
        template = _HIDDEN
    elif inspect.isasyncgenfunction(function):
        template = _ASYNC_GENERATOR
    elif inspect.isgeneratorfunction(function):
        template = _GENERATOR
    else:
        template = _COROUTINE if inspect.iscoroutinefunction(function) else _FUNCTION
    if type(function) is not types.FunctionType:
        return _factory(template, "*args, **kwargs", "*args, **kwargs", ())(block, function)

    code = function.__code__
    parameters, arguments = _signature(code)
    closed_over = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    free = tuple(name for name in closed_over if not name.startswith("_ps_"))
    made = _factory(template, parameters, arguments, free)(block, function)
    # The wrapper gets the function's globals and closure, where TorchScript and FastAPI look up
    # names.
    cells = dict(zip(made.__code__.co_freevars, made.__closure__, strict=True))
    cells.update((name, closed_over[name]) for name in free)
    # The wrapper gets its own code object, so that tracebacks name the function. That also keeps
    # functions apart for torch.compile, which counts recompilations per code object.
    own = made.__code__.replace(
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_flags=made.__code__.co_flags | code.co_flags & inspect.CO_ITERABLE_COROUTINE,
    )
    closure = tuple(cells[name] for name in own.co_freevars)
    return types.FunctionType(own, function.__globals__, closure=closure)


@functools.lru_cache(maxsize=1024)
def _factory(template: str, parameters: str, arguments: str, free: tuple[str, ...]) -> Any:
    call = f"_ps_function({arguments})"
    head, body = template.format(parameters=parameters, arguments=arguments, call=call).split(
        ":\n", 1
    )
    source = (
        f"def make(_ps_start, _ps_function, _ps_hot=hot, _ps_helpers=helpers):\n"
        f"    {' = '.join(['_ps_free', *free])} = None{head}:\n"
        f"        {'nonlocal ' + ', '.join(free) if free else ''}\n"
        f"{body}    return wrapper"
    )
    names: dict[str, Any] = {"hot": hot, "helpers": sys.modules[__name__]}
    exec(compile(source, WRAPPER_FILE, "exec"), names)
    return names["make"]


def _signature(code: types.CodeType) -> tuple[str, str]:
    """The parameter list, without its defaults, and the arguments that pass each one on."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = [next(names)] if code.co_flags & inspect.CO_VARARGS else []
    stars = [next(names)] if code.co_flags & inspect.CO_VARKEYWORDS else []
    marker = [f"*{name}" for name in star] or ["*"] * bool(keywords)
    parameters = [*positional, *marker, *keywords, *(f"**{name}" for name in stars)]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")

    dropped = _dropped_by(code)

    def passed(name: str) -> str:
        # A function that rebinds an argument, as in `x = layer(x)`, expects the old value to be
        # freed. So the wrapper drops its own reference as it makes the call.
        return f"({name}, {name} := None)[0]" if name in dropped else name

    arguments = [
        *map(passed, positional),
        *(f"*{passed(name)}" for name in star),
        *(f"{name}={passed(name)}" for name in keywords),
        *(f"**{passed(name)}" for name in stars),
    ]
    return ", ".join(parameters), ", ".join(arguments)


def _dropped_by(code: types.CodeType) -> set[str]:
    """The variables that the code may assign to or delete."""
    stores = dis.opmap["STORE_FAST"], dis.opmap["DELETE_FAST"]
    instructions = zip(code.co_code[::2], code.co_code[1::2], strict=True)
    numbers = {number for operation, number in instructions if operation in stores}
    return {name for i, name in enumerate(code.co_varnames) if i in numbers} | {*code.co_cellvars}


def call_hidden(
    block: hot.Block, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Call a function in a range.

    If it returns a new generator or coroutine, the range covers that.
    """
    run = hot.begin_hidden(block)
    if run is None:
        return function(*args, **kwargs)
    try:
        result = function(*args, **kwargs)
    except BaseException as error:
        hot.end_hidden(run, error)
        raise
    # A result that something else refers to, such as a cache, must not be replaced by a wrapper.
    unshared = object()
    inner = unstarted_in(result) if sys.getrefcount(result) <= sys.getrefcount(unshared) else None
    if inner is None:
        hot.end_hidden(run, None)
        return result
    hot.detach_hidden(run)
    continuation = _factory(_CONTINUATIONS[type(inner)], "", "", ())(run, _Unstarted(run, inner))()
    hot.share_name(inner, continuation)
    continuation.__qualname__ = inner.__qualname__
    if inner is result:
        return continuation
    result.gen = continuation
    return result


def unstarted_in(result: Any) -> Any:
    """The unstarted generator or coroutine that `result` is, or that it holds for contextlib.

    None if there is no such thing.
    """
    if type(result).__module__ == "contextlib":
        result = getattr(result, "gen", None)
    if type(result) is types.GeneratorType:
        is_new = inspect.getgeneratorstate(result) == inspect.GEN_CREATED
        is_new &= not result.gi_code.co_flags & inspect.CO_ITERABLE_COROUTINE
    elif type(result) is types.CoroutineType:
        is_new = inspect.getcoroutinestate(result) == inspect.CORO_CREATED
    else:
        is_new = type(result) is types.AsyncGeneratorType
    return result if is_new else None


class _Unstarted:
    """Hands a generator to its wrapper, or ends the range if the wrapper is freed unstarted."""

    def __init__(self, run: hot.Run, inner: Any) -> None:
        self._run, self._inner = run, inner

    def __call__(self) -> Any:
        inner, self._inner = self._inner, None
        return inner

    def __del__(self) -> None:
        if self._inner is not None:
            hot.end_hidden(self._run, None)
            if isinstance(self._inner, types.CoroutineType):
                self._inner.close()  # The wrapper has already given any "never awaited" warning.
