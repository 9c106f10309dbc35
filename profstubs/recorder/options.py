"""The options of a recording, and their validation."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from profstubs.sources import registry

_LEAST_BYTES = {"max_bytes": 4096, "keep_last": 16384}


class Options(NamedTuple):
    backends: tuple[str, ...] = ()
    frames: bool = False
    max_bytes: int | None = None
    keep_last: int | None = None
    delay: float | None = None
    duration: float | None = None
    window: tuple[str, int, int] | None = None
    sources: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()

    def with_sources(
        self, auto: bool, sources: str | Iterable[str], functions: str | Iterable[str]
    ) -> Options:
        names = registry.split(sources) + (registry.AUTO,) * bool(auto)
        for name in names:
            registry.check_name(name)
        return self._replace(sources=names, functions=registry.split(functions, lower=False))

    @property
    def has_sources(self) -> bool:
        return bool(self.sources or self.functions)

    def check(self) -> None:
        for name, least in _LEAST_BYTES.items():
            if (size := getattr(self, name)) is not None and not _is_at_least(size, least):
                raise ValueError(f"{name} must be a finite number, at least {least}, not {size!r}")
        if self.max_bytes is not None and self.keep_last is not None:
            raise ValueError("a recording stops at max_bytes or goes on under keep_last, not both")
        for name, seconds in (("delay", self.delay), ("duration", self.duration)):
            if seconds is not None and not _is_at_least(seconds, 0):
                raise ValueError(f"{name} must be a number of seconds from 0 up, not {seconds!r}")
        match self.window:
            case None:
                pass
            case (str(), int(first), int(last)) if 1 <= first <= last:
                if self.delay is not None:
                    raise ValueError("a recording opens after a delay or at a window, not both")
            case _:
                raise ValueError(
                    f"window must be (name, first, last), counting from 1, not {self.window!r}"
                )


def _is_at_least(number: object, least: int) -> bool:
    return isinstance(number, (int, float)) and least <= number < math.inf
