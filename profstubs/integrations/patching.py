"""Replacing a framework's method for a while."""

from __future__ import annotations

import functools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any


class CallPatch:
    """Makes `await instance(...)` go through `around(plain_method, instance, ...)`."""

    def __init__(self, kind: type, around: Callable[..., Awaitable[Any]]) -> None:
        plain = self.plain = vars(kind)["__call__"]

        @functools.wraps(plain)
        async def call(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._call is call:
                return await around(plain, instance, *args, **kwargs)
            return await plain(instance, *args, **kwargs)

        self._kind = kind
        self._call: object = call
        kind.__call__ = call  # type: ignore[method-assign]

    def undo(self) -> None:
        # If another library has wrapped our wrapper since, ours stays and only passes calls on.
        if vars(self._kind).get("__call__") is self._call:
            self._kind.__call__ = self.plain  # type: ignore[method-assign]
        self._call = None
