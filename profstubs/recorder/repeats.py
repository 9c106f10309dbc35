"""The folder of `profstubs run --repeat`, which holds a recording for each run."""

from __future__ import annotations

import os
import re

from profstubs.errors import OutputExistsError, RecordingError
from profstubs.recorder import files
from profstubs.recorder.folder import to_replace


def prepare(path: str | None, count: int, overwrite: bool) -> list[str]:
    """Make or empty the folder, and name the recordings that will be in it."""
    try:
        folder = files.dated_folder("runs") if path is None else os.path.expanduser(path)
        if path is not None and os.path.lexists(folder):
            _empty(folder, overwrite)
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except RecordingError:
        raise
    except OSError as error:
        raise RecordingError(f"cannot prepare {error.filename}: {error.strerror}") from None
    return [os.path.join(folder, f"run-{n:0{len(str(count))}}") for n in range(1, count + 1)]


def _empty(folder: str, overwrite: bool) -> None:
    """Delete all the older runs. One that stayed would be compared along with the new ones."""
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    runs = [os.path.join(folder, name) for name in names]
    runs = [run for run in runs if os.path.isdir(run)]
    if runs and not overwrite:
        raise OutputExistsError(
            f"{folder} exists already; choose another output, remove it, or ask to overwrite it"
        )
    for run in runs:
        if os.path.islink(run) or not re.fullmatch(r"run-\d+(\.failed)?", os.path.basename(run)):
            raise OutputExistsError(
                f"{folder} holds {os.path.basename(run)}, which --repeat did not make, so it is "
                "not overwritten; choose another output, or remove it"
            )
    old = {run: to_replace(run, None, overwrite) for run in runs or [folder]}
    for run in runs:
        if len(old[run]) < len(os.listdir(run)):
            raise OutputExistsError(
                f"{run} holds more than a recording, so it is not overwritten; "
                "choose another output, or remove it"
            )
    for paths in old.values():
        for path in paths:
            os.remove(path)
    for run in runs:
        os.rmdir(run)
