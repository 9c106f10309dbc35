"""Decorating any kind of callable with a range, while keeping its type and behaviour."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import types
from typing import Any, Self

from profstubs._core import hot
from profstubs.annotating import monitoring, wrappers
from profstubs.context.scopes import SourceLocation

_MARK = "_profstubs"  # The attribute that marks a function as decorated.

_MANAGERS: list[Any] = [contextlib.contextmanager, contextlib.asynccontextmanager]
_MANAGER_BY_CODE = {manager(iter).__code__: manager for manager in _MANAGERS}

# An object with one of these methods is more than a callable, and a wrapper would lose the rest.
_PROTOCOLS = ("__getitem__", "__enter__", "__aenter__", "__set__", "__set_name__")


def decorate(block: hot.Block, target: Any) -> Any:
    kind = type(target)  # Not isinstance(), as a proxy would claim the class of what it wraps.
    if kind is types.FunctionType:
        return _function(block, target)
    if kind is types.MethodType:
        return types.MethodType(_any_callable(block, target.__func__), target.__self__)
    if issubclass(kind, (staticmethod, classmethod)):
        return kind(decorate(block, target.__func__))
    if issubclass(kind, property):
        for part, method in {"fget": "getter", "fset": "setter", "fdel": "deleter"}.items():
            accessor = getattr(target, part)
            if accessor is not None and not hasattr(accessor, _MARK):
                target = getattr(target, method)(_any_callable(block, accessor))
        return target
    if issubclass(kind, (functools.cached_property, functools.partialmethod)):
        changed: Any = object.__new__(kind)
        vars(changed).update(vars(target), func=decorate(block, target.func))
        return changed
    if kind is functools.partial:
        changed = functools.partial(
            _any_callable(block, target.func), *target.args, **target.keywords
        )
        vars(changed).update(vars(target))
        return changed
    if not callable(target):
        raise TypeError(
            f"annotate cannot decorate a {kind.__name__}: "
            "put it directly above the `def`, below the other decorators"
        )
    if isinstance(target, type):
        raise TypeError(f"annotate cannot decorate the class {target.__name__}, only its methods")
    if not hasattr(target, "__name__") or any(
        hasattr(target.__class__, name) for name in _PROTOCOLS
    ):
        raise TypeError(
            f"annotate cannot decorate a {kind.__name__} object and keep it whole: "
            "decorate the method that does its work, such as `__call__` or `forward`, "
            "or call it inside a `with annotate(...)` block"
        )
    return _any_callable(block, target)


def _function(block: hot.Block, function: types.FunctionType) -> Any:
    if manager := _MANAGER_BY_CODE.get(function.__code__):
        return functools.wraps(function)(manager(decorate(block, vars(function)["__wrapped__"])))
    block, hides = _bound(block, function), _hides(function)
    if any(default is function for default in (function.__kwdefaults__ or {}).values()):
        # The function has itself as a default, in order to replace its own code on its first call,
        # as NetworkX's do. That would not change a copy, so wrap the original.
        decorated = wrappers.wrapper_of(block, functools.partial(function), hides)
        return functools.update_wrapper(decorated, function)
    if watched := monitoring.is_available():
        decorated = types.FunctionType(
            function.__code__, function.__globals__, closure=function.__closure__
        )
    else:
        decorated = wrappers.wrapper_of(block, function, hides)
    decorated.__defaults__ = function.__defaults__
    decorated.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(decorated, function)
    blocks = (block, *hot.blocks_watching(function.__code__))
    setattr(decorated, _MARK, monitoring.Watched(decorated, blocks, hides) if watched else None)
    return decorated


def _any_callable(block: hot.Block, target: Any) -> Any:
    if type(target) in (types.FunctionType, types.MethodType, functools.partial):
        return decorate(block, target)
    block = _bound(block, target)
    if _is_resumable(target):  # For example, an `async def` compiled by Cython.
        return functools.update_wrapper(wrappers.wrapper_of(block, target, False), target)
    return AnnotatedCallable(block, target, _hides(target))


def _bound(block: hot.Block, function: Any) -> hot.Block:
    """A copy of the block with the function's name and location.

    The source `functions` stops tracing the function, so that its calls are not counted twice.
    """
    name = getattr(function, "__qualname__", type(function).__qualname__)
    code = getattr(inspect.unwrap(function), "__code__", None)
    location = code and str(SourceLocation(code.co_name, code.co_filename, code.co_firstlineno))
    for covered in codes_of(function):
        hot.leave_out(covered, True)
    return block.bound_to(name, location)


def codes_of(function: Any) -> list[types.CodeType]:
    """The function's code object, and that of each function that it wraps."""
    layers: list[Any] = []
    layers.append(inspect.unwrap(function, stop=layers.append))
    codes = (getattr(layer, "__code__", None) for layer in layers)
    return [code for code in codes if type(code) is types.CodeType]


def _is_resumable(function: Any) -> bool:
    return (
        inspect.isgeneratorfunction(function)
        or inspect.iscoroutinefunction(function)
        or inspect.isasyncgenfunction(function)
    )


def _hides(function: Any) -> bool:
    """Whether this is a plain callable that wraps a generator function or a coroutine function."""
    resumable = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    if type(function) is types.FunctionType and function.__code__.co_flags & resumable:
        return False
    return any(map(_is_resumable, (function, inspect.unwrap(function), type(function).__call__)))


class AnnotatedCallable(hot.Calling):
    """An annotated proxy for a built-in function or a similar object, such as a cached function."""

    def __init__(self, block: hot.Block, function: Any, hides: bool) -> None:
        super().__init__(block, function, hides)
        vars(self)[_MARK] = block, hides
        for name in ("__doc__", "__module__"):
            vars(self)[name] = getattr(function, name, None)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__wrapped__.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        try:
            setattr(self.__wrapped__, name, value)
        except AttributeError:  # A built-in function takes no attributes.
            vars(self)[name] = value

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        function = self.__wrapped__
        get = getattr(type(function), "__get__", None)
        bound = function if get is None else get(function, instance, owner)
        if bound is function:
            return self
        if type(bound) is types.MethodType and bound.__func__ is function:
            return types.MethodType(self, bound.__self__)
        block, hides = vars(self)[_MARK]
        return AnnotatedCallable(block, bound, hides)

    def __reduce_ex__(self, _protocol: object) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        block, hides = vars(self)[_MARK]
        return name if found is self else (AnnotatedCallable, (block, self.__wrapped__, hides))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
