"""Which sources there are, and which of them run."""

from __future__ import annotations

import _thread
import atexit
import os

from profstubs._core import hot, importing
from profstubs._core.text import describe_error
from profstubs.backend import registry as backends
from profstubs.backend import routing
from profstubs.errors import UnknownKeyError, raise_if_signalled, warn_once
from profstubs.sources.interface import Source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import CodeType
    from typing import Any

AUTO = "auto"
FUNCTIONS = "functions"
BUILT_IN = {
    "asgi": "profstubs.integrations.asgi",
    FUNCTIONS: "profstubs.sources.functions",
    "gc": "profstubs.sources.gc",
    "imports": "profstubs.sources.imports",
}


class Slot:
    """One source's name and state: whether it is loaded, wanted, started or failed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.source: Source | None = None
        self.failure: str | None = None
        self.is_wanted = False
        self.replaced: list[CodeType] = []

    @property
    def is_started(self) -> bool:
        return self.name in hot.sources_started

    def load(self) -> Source | None:
        if self.source is None and self.failure is None:
            try:
                if self.name in BUILT_IN:
                    __import__(BUILT_IN[self.name])
                else:
                    backends.load_plugin(self.name, backends.SOURCE)
                if self.source is None:
                    raise LookupError(f"the plugin registered no source called {self.name!r}")
            except (Exception, SystemExit) as error:
                self.set_aside(error)
        return None if self.failure else self.source

    def want(self, wanted: bool) -> None:
        if wanted == self.is_wanted:
            return
        self.is_wanted = wanted
        if not wanted:
            self.stop()
        elif source := self.load():
            importing.when_imported(source.library or "sys", self._start)

    def _start(self) -> None:
        with _lock:
            if self.is_wanted and not self.is_started and (source := self.load()):
                hot.sources_started.add(self.name)
                try:
                    source.start()
                except (Exception, SystemExit) as error:
                    self.set_aside(error)

    def stop(self) -> None:
        importing.cancel(self._start)
        with _lock:
            if self.is_started and self.source:
                hot.sources_started.remove(self.name)
                while self.replaced:
                    replaced.discard(id(self.replaced.pop()))
                try:
                    self.source.stop()
                except (Exception, SystemExit) as error:
                    self.set_aside(error)

    def caveat(self) -> str | None:
        try:
            if self.failure is None:
                return self.source.caveat() if self.source else None
        except Exception as error:
            self.set_aside(error)
        return f"it failed and was set aside: {self.failure}"

    def set_aside(self, error: BaseException) -> None:
        raise_if_signalled(error)
        if self.failure is None:
            self.failure = describe_error(error)
            self.stop()
            warn_once(f"source {self.name!r} failed and was set aside: {self.failure}")


_slots: dict[str, Slot] = {}
replaced: set[int] = set()
"""The ids of the code objects that a running source has passed to `Source.replaces`."""
_lock = _thread.RLock()
_requests: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {}
patterns: tuple[str, ...] = ()
"""Patterns of the functions to trace. With none, all are traced until they prove too short."""
left_out: tuple[str, ...] = ()
"""Prefixes of `module.qualname`. Such functions are traced only if a pattern names them."""


def slot(name: str) -> Slot:
    return _slots.setdefault(name, Slot(name))


def slots() -> list[Slot]:
    return list(_slots.values())


def register_source(name: str, source: Source) -> None:
    """Make `source` the source called `name`, from the next time that sources are started."""
    clean = name.strip().lower() if isinstance(name, str) else ""
    if not clean or clean == AUTO or "," in clean:
        raise ValueError(f"{name!r} cannot name a source: it is empty, 'auto', or has a comma")
    if not isinstance(source, Source):
        raise TypeError(f"source {name!r} must be an instance of Source, not {source!r}")
    present = slot(clean)
    if present.source is not None:
        present.want(False)
    present.source, present.failure = source, None


def set_aside(source: Source | str, error: BaseException) -> None:
    for found in slots():
        if found.source is source or found.name == source:
            found.set_aside(error)


def replace(source: Source, functions: tuple[Callable[..., Any], ...]) -> None:
    from profstubs.annotating.decorators import codes_of

    codes = [code for function in functions for code in codes_of(function)]
    for found in slots():
        if found.source is source and found.is_started:
            found.replaced += codes
            replaced.update(map(id, codes))
            for code in () if patterns else codes:
                hot.leave_out(code, False)


def leave_out(prefixes: tuple[str, ...]) -> None:
    global left_out
    with _lock:
        left_out = prefixes
        # Restart the source, so that it classifies each function again.
        slot(FUNCTIONS).want(False)
        _update()


def split(given: str | Iterable[str], lower: bool = True) -> tuple[str, ...]:
    """Split one or more comma-separated strings into names or patterns, without duplicates."""
    texts = [given] if isinstance(given, str) else list(given)
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(
                f"a source's name or a pattern must be a str, not {type(text).__name__}"
            )
    parts = (part.strip() for text in texts for part in text.split(","))
    return tuple(dict.fromkeys(part.lower() if lower else part for part in parts if part))


def names() -> list[str]:
    registered = [found.name for found in slots() if found.source]
    return sorted({*BUILT_IN, *registered, *backends.plugins(backends.SOURCE)})


def check_name(name: str) -> None:
    if name != AUTO and name not in BUILT_IN and name not in names():
        raise backends.unknown("source", name, [*names(), AUTO])


def request(asker: str, wanted: Iterable[str] = (), chosen: Iterable[str] = ()) -> None:
    """Run the `wanted` sources, and trace the functions that match the `chosen` patterns.

    This replaces the last request of the same `asker`. The requests of all askers are combined.
    """
    asked = tuple(wanted), tuple(chosen)
    with _lock:
        if asked != _requests.get(asker, ((), ())):
            if not _requests:
                atexit.register(_stop_all)
            _requests[asker] = asked
            _update()


def _update() -> None:
    global patterns
    wanted = {name for asked, _ in _requests.values() for name in asked}
    chosen = tuple(pattern for _, asked in _requests.values() for pattern in asked)
    for name in wanted - {AUTO}:
        try:
            check_name(name)
        except UnknownKeyError as error:
            warn_once(str(error))
            wanted.remove(name)
    wanted = set(names()) if AUTO in wanted else wanted | ({FUNCTIONS} if chosen else set())
    for name in sorted(wanted):  # Load all before any starts, so that none records our own imports.
        slot(name).load()
    # Load the backends' plugins now, and not in the middle of a traced call or a collection.
    if wanted:
        routing.route("", True, hot.EMPTY.keys)
    if chosen != patterns:
        slot(FUNCTIONS).want(False)
        patterns = chosen
    for found in slots():
        found.want(found.name in wanted)


def _stop_all() -> None:
    """Stop the sources at exit, before Python tears down its modules.

    They stay marked as wanted, because the recorder has yet to write their costs and caveats.
    """
    for found in slots():
        found.stop()


def _after_fork() -> None:
    global _lock
    _lock = _thread.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
