"""`%%profstubs`, which records a cell of IPython or Jupyter and displays the result.

IPython hands a cell magic its cell as a string, and a magic cannot await. So this one does not run
the cell. Its first line is rewritten into a statement that starts the recording, IPython runs the
rest as it runs any cell, and IPython's event for the end of a cell stops the recording.
"""

from __future__ import annotations

import argparse
import itertools
import os
import shlex
import tempfile
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NoReturn

from IPython.core.error import UsageError

import profstubs as ps
from profstubs._core.logformat import CONTROL_SUFFIX
from profstubs._core.text import did_you_mean, printable
from profstubs.cli import recording
from profstubs.integrations import ipython_machinery as machinery
from profstubs.recorder import files, session
from profstubs.recorder.control import Recording

if TYPE_CHECKING:
    from profstubs.trace import Trace

_MAGIC = "profstubs"
_LONGEST_MESSAGE = 2000

_loaded: dict[object, ExitStack] = {}  # For each shell, what undoes `load`.


def load(shell: Any) -> None:
    unload(shell)
    magics, undo = _Magics(shell), _loaded.setdefault(shell, ExitStack())
    undo.enter_context(machinery.hidden_from_tracing())
    for kind, magic in (("cell", magics.record), ("line", magics.last_trace)):
        shell.register_magic_function(_with_help(magic), kind, _MAGIC)
        undo.callback(shell.magics_manager.magics[kind].pop, _MAGIC, None)
    for event in (magics.post_execute, magics.post_run_cell):
        shell.events.register(event.__name__, event)
        undo.callback(shell.events.unregister, event.__name__, event)
    shell.input_transformers_cleanup.append(rewriter := _Rewriter(shell))
    undo.callback(shell.input_transformers_cleanup.remove, rewriter)
    undo.callback(magics.finish)


def unload(shell: Any) -> None:
    _loaded.pop(shell, ExitStack()).close()


def _with_help(magic: Any) -> Any:
    """`%%profstubs?` shows the docstring, so that is made from the options."""

    def documented(*arguments: str | None) -> Any:
        __tracebackhide__ = True
        return magic(*arguments)

    documented.__doc__ = _Parser().format_help()
    return documented


def _refusal(message: str) -> UsageError:
    """IPython prints it as one line, and the cell fails."""
    return UsageError(f"%%{_MAGIC}: {printable(message, _LONGEST_MESSAGE)}")


class _Parser(argparse.ArgumentParser):
    def __init__(self) -> None:
        description = f"Record this cell. In a later cell, `trace = %{_MAGIC}` gives its Trace."
        super().__init__("%%" + _MAGIC, "%(prog)s [options]", description, add_help=False)
        recording.configure(self)
        self._option_string_actions["-o"].help = "keep the recording, in this folder"

    def read(self, line: str) -> argparse.Namespace:
        try:
            options, unknown = self.parse_known_args(shlex.split(line))
        except ValueError as error:  # An open quote.
            self.error(str(error))
        if {"-h", "--help"}.intersection(unknown):
            self.print_help()
            raise _refusal("with --help, the cell is not run")
        if unknown:
            hint = did_you_mean(unknown[0], self._option_string_actions)
            self.error(f"there is no option {unknown[0]}" + f"; {hint}" * bool(hint))
        if options.output is not None and not options.output.strip():
            self.error("-o needs the name of a folder")
        return options

    def error(self, message: str) -> NoReturn:
        raise _refusal(f"{message} (see %%{_MAGIC}?)")


class _Rewriter:
    """Turns the line `%%profstubs` into a call of the magic without its cell."""

    # With this, the terminal's prompt skips it, and asks for more lines as after any cell magic.
    has_side_effects = True

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def __call__(self, lines: list[str]) -> list[str]:
        name, *options = "".join(lines[:1]).split(None, 1) or [""]
        body = "".join(lines[1:])
        if name != "%%" + _MAGIC or not body.strip():
            return lines
        start = f"get_ipython().run_cell_magic({_MAGIC!r}, {''.join(options).strip()!r}, None)\n"
        # IPython takes another cell magic, or an indented cell, only at the very top.
        transformed = self._shell.input_transformer_manager.transform_cell(body)
        blank_lines = itertools.takewhile(str.isspace, lines[1:])  # Tracebacks count them.
        return [start, *blank_lines, *transformed.splitlines(keepends=True)]


class _Magics:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._trace: Trace | None = None
        self._cell: object = None  # IPython's ExecutionResult for the cell that is being recorded.
        self._ending = ExitStack()

    def record(self, line: str, cell: str | None) -> None:
        """`cell` is None after `_Rewriter`. A script made from a notebook passes the text."""
        __tracebackhide__ = True
        if cell is not None and not cell.strip():
            raise _refusal("the cell is empty")
        try:
            self._start(_Parser().read(line))
        except (ps.ProfstubsError, OSError) as error:
            raise _refusal(str(error)) from None
        if cell is not None:
            with self._ending:
                self._shell.run_cell(cell).raise_error()

    def last_trace(self, line: str) -> Trace:
        if line.strip():
            raise _refusal("options and code go with two percent signs, at the top of a cell")
        if self._trace is None:
            raise _refusal("no cell has been recorded yet")
        return self._trace

    def post_execute(self) -> None:
        """This also follows a cell that the recorded one runs, and a message from a widget."""
        if self._shell.last_execution_result is self._cell:
            self.finish()

    def post_run_cell(self, result: Any) -> None:
        """After Ctrl-C in an `await`, the terminal abandons the cell without noting its result."""
        if result is None or isinstance(result.error_in_exec, KeyboardInterrupt):
            self.finish()

    def finish(self) -> None:
        self._cell = None
        try:
            self._ending.close()
        except ps.TraceError as error:
            self._shell.show_usage_error(_refusal(f"no report: {error}"))

    def _start(self, options: argparse.Namespace) -> None:
        settings, wanted = recording.settings(options), options.output
        session.require_none_started()
        with ExitStack() as ending:
            ending.enter_context(machinery.hidden_from_recording(self._shell))
            if wanted is None:
                # A Trace keeps its data when its folder is deleted.
                temporary = tempfile.TemporaryDirectory(
                    prefix="profstubs-", ignore_cleanup_errors=True
                )
                path = os.path.join(ending.enter_context(temporary), "cell")
            else:
                path = wanted if options.overwrite else _beside_earlier_runs(wanted)
            started = session.start(path, settings, options.overwrite)
            ending.callback(self._show, started, wanted, path)
            ending.callback(session.stop, started.id)
            self._trace, self._cell = None, self._shell.displayhook.exec_result
            self._ending = ending.pop_all()

    def _show(self, recorded: Recording, wanted: str | None, path: str) -> None:
        from IPython.display import display

        if wanted is not None:
            why = f", as {wanted} exists already (--overwrite replaces it)" * (path != wanted)
            print(printable(f"Recorded in {path}{why}", _LONGEST_MESSAGE), flush=True)
        self._trace = ps.load(recorded.folder)
        display(self._trace)  # type: ignore[no-untyped-call]


def _beside_earlier_runs(wanted: str) -> str:
    """If `run.profstubs` is a recording, take `run-2.profstubs`, so that a cell can run again."""
    folder = os.path.expanduser(wanted)
    if not os.path.isdir(folder) or not files.names_in(folder, CONTROL_SUFFIX):
        return wanted
    stem, suffix = os.path.splitext(os.path.normpath(folder))
    names = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
    return next(itertools.filterfalse(os.path.lexists, names))
