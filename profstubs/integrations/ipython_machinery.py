"""Keeps the work of IPython and of the Jupyter kernel out of a cell's recording."""

from __future__ import annotations

import inspect
from collections.abc import Coroutine, Generator, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import profstubs as ps
from profstubs._core.hot import Function
from profstubs.context.keys import RECORD
from profstubs.sources import registry as sources
from profstubs.sources.functions import Functions

# Both lists hold beginnings of `module.qualname`. These functions get no range, but what they call
# does, because that may be the user's code, as under `%time` or `%run`.
_PASSED_THROUGH = (
    *("IPython.", "ipykernel.", "traitlets.", "contextlib."),
    *("tornado.ioloop.", "tornado.platform.asyncio."),
)
# Nothing that these call gets a range either. They compile cells, and send and store the output.
_HIDDEN = (
    *("IPython.core.compilerop.", "IPython.core.displayhook.", "IPython.core.history."),
    *("IPython.core.inputtransformer2.", "IPython.core.magic_arguments.", "codeop."),
    "IPython.core.interactiveshell.InteractiveShell._format_exception_for_storage",
    "IPython.core.interactiveshell.InteractiveShell.showtraceback",
    "IPython.core.interactiveshell.InteractiveShell.var_expand",
    "IPython.terminal.interactiveshell.TerminalInteractiveShell.prompt_for_code",
    *("ipykernel.iostream.", "ipykernel.displayhook.", "ipykernel.socket_pair."),
    *("jupyter_client.session.", "zmq.eventloop.zmqstream."),
    # The kernel's threads each run an event loop, which every `print` wakes.
    "asyncio.base_events.BaseEventLoop.time",
    "asyncio.selector_events.BaseSelectorEventLoop._process_events",
    "asyncio.selector_events.BaseSelectorEventLoop._read_from_self",
    *("asyncio.events.TimerHandle.", "selectors._BaseSelectorImpl._key_from_fd"),
)
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _FunctionsOfCells(Functions):
    def _classify(self, code: CodeType, names: dict[str, Any]) -> Function:
        is_hidden = f"{names.get('__name__')}.{code.co_qualname}".startswith(_HIDDEN)
        if is_hidden and not sources.patterns:
            return self._ignored if code.co_flags & _RESUMABLE else self._quiet
        return super()._classify(code, names)

    def _function(self, code: CodeType, name: str, definition: str) -> Function:
        # In the terminal a cell's file is `<ipython-input-…>`, which would pass for generated code.
        if code.co_filename.startswith("<ipython-input-"):
            code = code.replace(co_filename=code.co_filename.strip("<>"))
        return super()._function(code, name, definition)


@contextmanager
def hidden_from_tracing() -> Iterator[None]:
    """For a block, the source `functions` leaves IPython out, unless a pattern names it."""
    left_out = sources.left_out
    sources.register_source(sources.FUNCTIONS, _FunctionsOfCells())
    sources.leave_out((*left_out, *_PASSED_THROUGH))
    try:
        yield
    finally:
        sources.register_source(sources.FUNCTIONS, Functions())
        sources.leave_out(left_out)


class _Statement:
    """Awaits IPython's coroutine for one statement, without passing for a turn of the event loop.

    The kernel runs every cell inside its loop, so each slow statement would be reported as a block.
    """

    def __init__(self, running: Coroutine[Any, Any, bool]) -> None:
        self._running = running

    def __await__(self) -> Generator[Any, Any, bool]:
        return self._running.__await__()


@contextmanager
def hidden_from_recording(shell: Any) -> Iterator[None]:
    """For a block, the recording gets nothing of what the shell does around the user's code."""
    if shell.history_manager is not None:
        shell.history_manager.writeout_cache()  # Or a thread would save this cell while it runs.
    run_code, showtraceback = shell.run_code, shell.showtraceback

    def show_unrecorded(*args: Any, **kwargs: Any) -> None:
        with ps.exclude(RECORD):  # The first traceback imports dozens of modules.
            showtraceback(*args, **kwargs)

    replacements = {
        "run_code": lambda *args, **kwargs: _Statement(run_code(*args, **kwargs)),
        "showtraceback": show_unrecorded,
    }
    attributes = vars(shell)
    replaced = {name: attributes[name] for name in replacements if name in attributes}
    attributes.update(replacements)
    try:
        yield
    finally:
        for name, replacement in replacements.items():
            if attributes.get(name) is replacement:  # The cell may have set one of its own.
                del attributes[name]
                if name in replaced:
                    attributes[name] = replaced[name]
