"""Copy a recording as it stands, while it goes on."""

from __future__ import annotations

import argparse
import os

from profstubs._core.text import printable
from profstubs.recorder import snapshot


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the recording")
    add("-o", "--output", metavar="DIR", help="a new folder; by default it is named after the time")


def main(options: argparse.Namespace) -> int:
    target = snapshot.take(os.path.expanduser(options.folder), options.output)
    print(f"Saved in {printable(options.output or os.path.relpath(target), 1000)}")
    return 0
