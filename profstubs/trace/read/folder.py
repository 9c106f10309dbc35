"""Finding recordings, and the logs in one."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from profstubs._core import format1 as fmt
from profstubs.errors import TraceError
from profstubs.trace.read.reader import Reader, newer_format


def _logs(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.suffix == fmt.LOG_SUFFIX and p.is_file())


def _control(folder: Path) -> tuple[int, ...] | None:
    """The control file's words. Logs copied together from several hosts need none."""
    path = folder / fmt.CONTROL_FILE
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(fmt.CONTROL.size)
    if len(head) < fmt.CONTROL.size or not head.startswith(fmt.CONTROL_MAGIC):
        return None
    return fmt.CONTROL.unpack(head)


def newest(here: Path) -> Path:
    """The recording directly in `here` that was written to last."""
    found = {}
    for folder in here.iterdir():
        with suppress(OSError):
            files = _logs(folder) or [folder / fmt.CONTROL_FILE] * bool(_control(folder))
            if files:
                found[folder] = max(file.stat().st_mtime_ns for file in files)
    if not found:
        raise TraceError("no recording in this folder; name one, or make one with `profstubs run`")
    return max(found, key=found.__getitem__)


def read(path: str | os.PathLike[str]) -> tuple[Reader, int]:
    """Read a folder's logs. Also returns the drops of processes that could make no log."""
    folder = Path(path).expanduser()
    try:
        logs, control = _logs(folder), _control(folder)
    except NotADirectoryError:
        raise TraceError(f"{folder} is a file, and a recording is a folder") from None
    except OSError as error:
        raise TraceError(f"cannot read {folder}: {error.strerror}") from None
    if not logs and control is None:
        raise TraceError(f"{folder} is not a profstubs recording: it holds no log")
    if control is not None and control[1] > fmt.VERSION:
        raise newer_format(folder, control[1])
    running = control is not None and not control[fmt.STOPPED]
    reader = Reader()
    for log in logs:
        if not running or log.stat().st_size:  # Else its process is only just creating it.
            reader.read(log)
    if reader.problems and not reader.processes:
        raise TraceError(f"nothing in {folder} can be read: {reader.problems[0]}")
    return reader, max(control[fmt.UNLOGGED], 0) if control else 0
