"""The `profstubs` command."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from importlib import import_module

from profstubs import __version__
from profstubs._core.text import printable
from profstubs.cli.printing import say
from profstubs.errors import ProfstubsError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

# Each is a module here, with `configure` and `main`. Its docstring is its line in --help.
_COMMANDS = ("run", "attach", "snapshot", "report", "diff", "export", "doctor")
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message, 1000)} (see --help)\n")


def _parser_for(first: str) -> _Parser:
    """Importing every command is slow, so the first argument decides which ones are needed."""
    parser = _Parser(prog="profstubs", description="Record and read annotated ranges.")
    parser.add_argument("--version", action="version", version=f"profstubs {__version__}")
    commands = parser.add_subparsers(required=True, metavar=f"{{{','.join(_COMMANDS)}}}")
    for name in [first] if first in _COMMANDS else [] if first == "--version" else _COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(main=module.main)
    return parser


def _run(arguments: list[str]) -> int:
    options = _parser_for(arguments[0] if arguments else "").parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        status: int = options.main(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # As with `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ProfstubsError, OSError) as error:
        say(f"profstubs: {error}")
        return 1
    except KeyboardInterrupt:
        say("profstubs: interrupted")
        return 130


def main(arguments: list[str] | None = None) -> int:
    # A command makes many objects and little cyclic garbage. At Python's own pace, the collector
    # would take about a quarter of the time of a large diff.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    finally:
        gc.freeze()  # Python would otherwise go through them all once more as it exits.
