"""Finding the recordings in a folder of runs."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from profstubs.trace.read.folder import _files

_FAILED_SUFFIX = ".failed"  # As `profstubs run --repeat` marks a run that did not end well.


def find(path: str | os.PathLike[str]) -> list[Path]:
    """The recordings directly in a folder. If there are none, or it is one, the path itself."""
    folder = Path(path).expanduser()
    with suppress(OSError):  # Loading it will name the cause.
        if not any(_files(folder)):
            inside = sorted(p for p in folder.iterdir() if p.suffix != _FAILED_SUFFIX)
            return [run for run in inside if run.is_dir() and any(_files(run))] or [folder]
    return [folder]
