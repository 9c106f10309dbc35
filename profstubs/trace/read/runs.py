"""Finding the recordings in a folder of runs."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from profstubs.errors import TraceError
from profstubs.trace.read.folder import _files

_FAILED_SUFFIX = ".failed"  # As `profstubs run --repeat` marks a run that did not end well.


def find(path: str | os.PathLike[str]) -> list[Path]:
    """The recordings directly in a folder. If there are none, or it is one, the path itself."""
    folder = Path(path).expanduser()
    found = []
    with suppress(FileNotFoundError, NotADirectoryError):  # Loading it will name the cause.
        if not any(_files(folder)):
            found = sorted(run for run in folder.iterdir() if run.is_dir() and any(_files(run)))
    runs = [run for run in found if run.suffix != _FAILED_SUFFIX]
    if found and not runs:
        raise TraceError(f"{folder} holds only failed runs, such as {found[0].name}")
    return runs or [folder]
