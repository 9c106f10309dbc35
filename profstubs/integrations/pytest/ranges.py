"""The plugin's open ranges, and hiding them from a test that uses profstubs itself."""

from __future__ import annotations

from contextlib import ExitStack
from contextvars import Context

import profstubs as ps
from profstubs._core import hot
from profstubs.backend import routing
from profstubs.context.keys import RECORD

DOMAIN = ps.Domain("pytest")
TEST = "test"


class Range:
    """A range with the parent and debug info of `outside`, whatever fixtures hold open."""

    def __init__(self, name: str, outside: ps.State, test: str | None) -> None:
        self._block = DOMAIN.annotate(name)
        self._info = ps.debug_info(test=test)
        self._outside = self.inside = outside

    def begin(self) -> None:
        # The range stays open, but the restore ends: it would hide the debug info of fixtures.
        with ps.restore(self._outside), self._info:
            self._block.__enter__()
            self.inside = ps.capture()
        self._info.__enter__()

    def set_fields(self, **fields: object) -> None:
        with ps.restore(self.inside):
            DOMAIN.set_fields(**fields)

    def end(self, error: BaseException | None) -> None:
        self._info.__exit__(None, None, None)
        self._block.__exit__(None, error, None)


class Ranges:
    """The stack of the plugin's open ranges.

    A guest is a test's own recording, or a backend of `profstubs.testing`. It gets none of these
    ranges, and sees neither them nor `test` in the context.
    """

    def __init__(self, recording: int) -> None:
        self._recording, self._named = recording, routing.listeners()[1]
        self._open: list[Range] = []
        self._guests: frozenset[str] = frozenset()  # Their dispatch keys.
        self._hiding = ExitStack()
        routing.on_listeners.append(self._look_for_guests)

    def close(self) -> None:
        routing.on_listeners.remove(self._look_for_guests)
        self._hiding.close()

    @property
    def innermost(self) -> Range | None:
        return self._open[-1] if self._open else None

    def begin(self, name: str, parent: Range | None, test: str | None = None) -> Range:
        outside = parent.inside if parent else hot.EMPTY
        keys = (frozenset[str](), self._guests)
        new = Range(name, ps.State(outside.scope, outside.info, keys), test)
        self._open.append(new)
        if self._guests:
            Context().run(new.begin)
        else:
            new.begin()
        return new

    def end(self, ending: Range | None, error: BaseException | None = None) -> None:
        """End it, if it is open, and any that began after it."""
        while ending in self._open:
            last = self._open.pop()
            last.end(error if last is ending else None)

    def carry(self) -> ps.Annotation:
        """A block that brings the innermost range and its test into a context that is older."""
        inside = self._open[-1].inside if self._open and not self._guests else hot.EMPTY
        return hot.overlay_block(ps.State(inside.scope, inside.info, hot.EMPTY.keys))

    def _look_for_guests(self) -> None:
        recording, named = routing.listeners()
        own = () if recording in (self._recording, None) else (RECORD,)
        had_guests, self._guests = self._guests, (named - self._named).union(own)
        if not self._guests:
            self._hiding.close()
        elif not had_guests:
            self._hide()

    def _hide(self) -> None:
        state = ps.capture()
        span = state.scope
        while span is not None and span.domain == "functions":
            span = span.parent
        if span is not None and span.domain == DOMAIN.name:
            self._hiding.enter_context(ps.new_context())
            self._hiding.enter_context(hot.chain_block(self._without_test(state.info)))

    def _without_test(self, chain: hot.DebugInfo | None) -> hot.DebugInfo | None:
        tests = [range_.inside.info.value for range_ in self._open if range_.inside.info]
        links, rest = [], None
        while chain is not None:
            links.append(chain)
            chain = chain.parent
        for link in reversed(links):
            if not (link.kind == TEST and any(link.value is test for test in tests)):
                rest = hot.DebugInfo(link.kind, link.value, rest)
        return rest
