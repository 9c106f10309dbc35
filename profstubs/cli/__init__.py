"""The `profstubs` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from typing import NoReturn

from profstubs import __version__
from profstubs._core.text import printable
from profstubs.cli import attach, diff, doctor, export, report, run, snapshot
from profstubs.errors import ProfstubsError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message, 1000)} (see --help)\n")


def main(arguments: list[str] | None = None) -> int:
    parser = _Parser(prog="profstubs", description="Record and read annotated ranges.")
    parser.add_argument("--version", action="version", version=f"profstubs {__version__}")
    modules = (run, attach, snapshot, report, diff, export, doctor)
    names = [module.__name__.rpartition(".")[2] for module in modules]
    commands = parser.add_subparsers(required=True, metavar=f"{{{','.join(names)}}}")
    for name, module in zip(names, modules, strict=True):
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(main=module.main)
    options = parser.parse_args(sys.argv[1:] if arguments is None else arguments)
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
        print(f"profstubs: {printable(str(error), 2000)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("profstubs: interrupted", file=sys.stderr)
        return 130
