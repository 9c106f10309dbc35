"""Giving async tests and fixtures the right parent range.

They may run in a task or a context that an earlier test has made, which has that test's ranges.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager
from types import FunctionType, MethodType
from typing import Any
from unittest import IsolatedAsyncioTestCase

Carry = Callable[[], AbstractContextManager[object]]


@contextmanager
def carrying(holder: object, attribute: str, carry: Carry) -> Iterator[None]:
    """For a block, wrap that attribute, if it is an async function, to run inside `carry()`."""
    plain = getattr(holder, attribute, None)
    function = plain.__func__ if isinstance(plain, MethodType) else plain
    wrapper = _wrapped(function, carry) if isinstance(function, FunctionType) else None
    if wrapper is None:
        yield
        return
    if isinstance(plain, MethodType):
        wrapper = MethodType(wrapper, plain.__self__)
    setattr(holder, attribute, wrapper)
    try:
        yield
    finally:
        setattr(holder, attribute, plain)


@contextmanager
def carrying_case(case: object, carry: Carry) -> Iterator[None]:
    """The same for an async case of unittest, all of whose methods run in one context."""
    if not isinstance(case, IsolatedAsyncioTestCase) or "setUp" in vars(case):
        yield
        return
    plain = case.setUp

    def set_up() -> None:
        __tracebackhide__ = True
        case.enterContext(carry())
        plain()

    vars(case)["setUp"] = set_up
    try:
        yield
    finally:
        vars(case).pop("setUp", None)


def _wrapped(function: Callable[..., Any], carry: Carry) -> Callable[..., Any] | None:
    if inspect.iscoroutinefunction(function):

        @functools.wraps(function)
        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with carry():
                return await function(*args, **kwargs)

        return coroutine
    if inspect.isasyncgenfunction(function):

        @functools.wraps(function)
        async def generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            __tracebackhide__ = True
            async with aclosing(function(*args, **kwargs)) as steps:
                while True:
                    with carry():
                        try:
                            value = await anext(steps)
                        except StopAsyncIteration:
                            return
                    yield value

        return generator
    return None
