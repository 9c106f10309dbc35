"""The source `functions`: a range for each call of a Python function.

This module decides which functions are traced. `_core/functions.pxi` retires those that prove too
short to time, which means that it stops tracing them.
"""

from __future__ import annotations

import fnmatch
import os
import re
import sys
import threading
from builtins import id, len, str, type  # noqa: UP029 (bound before any test mocks them)
from typing import TYPE_CHECKING, Any

from profstubs._core import hot
from profstubs._core.hot import Function
from profstubs.annotating import monitoring
from profstubs.context.scopes import WRAPPER_FILE
from profstubs.errors import warn_once
from profstubs.sources import registry
from profstubs.sources.interface import Source

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

# How many short calls retire a function. The program's own functions are allowed more, to give a
# rare slow call time to appear.
_SHORT_CALLS, _OWN_SHORT_CALLS = 50, 500
# A call under this time is short. The limit is higher for a library's coroutine, because its range
# costs three times as much and a server runs dozens of them per request.
_SHORT_NS, _SHORT_COROUTINE_NS = 20_000, 60_000
_LONGEST_NAME = 1000
_MOST_FUNCTIONS = 100_000
_COROUTINE = 0x80
# The code flags of a generator, a coroutine and an async generator.
_RESUMABLE = 0x20 | _COROUTINE | 0x200
_STANDARD_LIBRARY, _SEPARATOR = os.path.dirname(os.__file__), os.sep
_IGNORED, _QUIET, _ON_TRIAL, _CHOSEN = hot.TREATMENTS
_get = dict.get

# Our modules that call the program's code, which must still be traced inside them. Our other
# modules are QUIET: neither they nor anything that they call is traced.
_OURS_AROUND_THE_PROGRAM = re.compile(
    r"profstubs_|profstubs\.(annotating\.(wrappers|decorators)|context\.carrying|integrations"
    r"|context\.workitems|_core\.importing)"
)
# Functions that get no range, though their callees do.
_PLUMBING = re.compile(
    # Comprehensions count as part of the function that they are written in.
    r".*<(genexpr|listcomp|setcomp|dictcomp)>$"
    # A thread's start-up code, which runs before the thread's name can be looked up.
    r"|threading\.Thread\.(_[a-z]|run$)"
    # The event loop. A task's ranges are not its children, so their time would be counted twice.
    r"|asyncio\.base_events\.BaseEventLoop\.(run_until_complete|run_forever|_run_once)$"
    r"|asyncio\.(events\.Handle\._|runners\.Runner\.)run$|selectors\.\w+\.select$"
    # The machinery of imports and of Python's own start.
    r"|_frozen_importlib|importlib\._bootstrap|zipimport\.|site\.exec"
)
_CALLBACKS: dict[str, Callable[..., object]] = {
    "PY_START": hot.trace_start,
    "PY_RESUME": hot.trace_resume,
    "PY_YIELD": hot.trace_yield,
    "PY_RETURN": hot.trace_return,
    "PY_THROW": hot.trace_throw,
    "PY_UNWIND": hot.trace_unwind,
}


class Functions(Source):
    range_cost_ns = 250

    def __init__(self) -> None:
        self._tool: int | None = None
        self._traced: dict[tuple[str, str], Function] = {}

    def start(self) -> None:
        self._chosen = re.compile("|".join(map(_expression, registry.patterns)))
        hot.hooks.classify = self._classify
        hot.begin_tracing()
        self._traced = {}
        self._ignored, self._quiet = Function(_IGNORED), Function(_QUIET)
        if sys.version_info < (3, 12):
            hot.hooks.restart_events = tuple
            if threading.getprofile() is None:  # Covers a thread that is started during an import.
                threading.setprofile(hot.ProfileHook())
            hot.hook_threads()
        elif (tool := monitoring.claim("profstubs functions", _CALLBACKS)) is None:
            raise RuntimeError("other tools have taken the ids 3 and 4 of sys.monitoring")
        else:
            self._tool, hot.hooks.restart_events = tool, sys.monitoring.restart_events
            sys.monitoring.restart_events()  # An earlier recording may have disabled some events.
            events = (getattr(sys.monitoring.events, name) for name in _CALLBACKS)
            sys.monitoring.set_events(tool, sum(events))

    def stop(self) -> None:
        if sys.version_info < (3, 12):
            if type(threading.getprofile()) is hot.ProfileHook:
                threading.setprofile(None)
            hot.unhook_threads()
        elif (tool := self._tool) is not None:
            self._tool = None
            sys.monitoring.set_events(tool, 0)
            for name in _CALLBACKS:
                sys.monitoring.register_callback(tool, getattr(sys.monitoring.events, name), None)
            sys.monitoring.free_tool_id(tool)
        hot.end_tracing()
        self._traced = {}

    def caveat(self) -> str | None:
        if hot.is_displaced():
            return "a thread had another profiler for a time, so its functions' counts are partial"
        return None

    def _classify(self, code: CodeType, names: dict[str, Any]) -> Function:
        """Decide how a code object is traced, given its globals.

        This can run inside any of the program's tests, so it calls nothing that a test might mock.
        """
        module = _get(names, "__name__")
        module = "__main__" if module == "__mp_main__" else module if type(module) is str else ""
        whole_name = f"{module}.{code.co_qualname}"
        if module.startswith(("profstubs.", "profstubs_", "_profstubs")) or module == "profstubs":
            is_transparent = code.co_flags & _RESUMABLE or _OURS_AROUND_THE_PROGRAM.match(module)
            # A function that a pattern names is counted inside imports too.
            if is_transparent or (registry.patterns and module == "profstubs.sources.imports"):
                return self._ignored
            return self._quiet
        if code.co_filename == WRAPPER_FILE or _PLUMBING.match(whole_name):
            return self._ignored
        if registry.patterns:
            if not self._chosen.match(whole_name):
                return self._ignored
        elif id(code) in registry.replaced or whole_name.startswith(registry.left_out):
            return self._ignored
        return self._function(
            code,
            code.co_qualname[:_LONGEST_NAME],
            f"{module[:_LONGEST_NAME]}:{code.co_firstlineno}",
        )

    def _function(self, code: CodeType, name: str, definition: str) -> Function:
        traced = self._traced  # Another thread may stop the source meanwhile.
        if (function := traced.get((name, definition))) is not None:
            return function
        if len(traced) >= _MOST_FUNCTIONS:
            warn_once(f"only the first {_MOST_FUNCTIONS:,} functions are traced")
            return self._ignored
        file = code.co_filename
        is_own = not (file.startswith((_STANDARD_LIBRARY, "<frozen")) or "-packages" in file)
        function = Function(
            _CHOSEN if registry.patterns else _ON_TRIAL,
            name,
            definition,
            f"{code.co_name}@{file.rpartition(_SEPARATOR)[2]}:{code.co_firstlineno}",
            _OWN_SHORT_CALLS if is_own else _SHORT_CALLS,
            is_own and not file.startswith("<"),
            _SHORT_COROUTINE_NS if code.co_flags & _COROUTINE and not is_own else _SHORT_NS,
        )
        return traced.setdefault((name, definition), function)


def _expression(pattern: str) -> str:
    """The regular expression for a pattern. Naming a module or class matches all that is in it."""
    return f"(?i:{fnmatch.translate(pattern)}|{fnmatch.translate(pattern + '.*')})"


registry.register_source(registry.FUNCTIONS, Functions())
