"""Finding recordings, and opening the files of one while its writers may be changing them."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from profstubs._core import logformat
from profstubs._core.logformat import Control, Header
from profstubs.errors import TraceError
from profstubs.trace.read import format1
from profstubs.trace.read.segments import DamagedError, Segment, open_segment, refuse_if_newer
from profstubs.trace.read.store import Store

_MOST_LOOKS = 20


@dataclass
class Contents:
    segments: list[Segment] = field(default_factory=list)
    controls: list[Control] = field(default_factory=list)
    running: set[int] = field(default_factory=set)
    """The ids of the control files that have not stopped, and whose owner is alive."""
    later_headers: list[Header] = field(default_factory=list)
    """The headers, read again for newer horizons, if a segment was deleted meanwhile."""
    problems: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """What the recording was asked to do, if a control file says."""
    status: int | None = None
    """The exit status of the command, if `profstubs run` has made the recording."""


def _files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The segments and the control files. A folder with only segments is a recording too."""
    with os.scandir(folder) as entries:
        names = sorted(entry.name for entry in entries if entry.is_file())
    return (
        [folder / n for n in names if n.endswith(logformat.SEGMENT_SUFFIX)],
        [
            folder / name
            for name in names
            if name == format1.CONTROL_FILE or name.endswith(logformat.CONTROL_SUFFIX)
        ],
    )


def _start_of(path: Path) -> bytes:
    """Enough of a file's first bytes for any header. Empty if the file is gone."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(max(logformat.CONTROL_BYTES, logformat.HEADER_BYTES))
    return b""


def newest(here: Path) -> Path:
    """The recording directly in `here` that was written to last."""
    found: dict[Path, int] = {}
    for folder in here.iterdir():
        with suppress(OSError):
            segments, controls = _files(folder)
            controls = [c for c in controls if _start_of(c).startswith(logformat.CONTROL_MAGIC)]
            for file in segments or controls:
                with suppress(FileNotFoundError):
                    found[folder] = max(found.get(folder, 0), file.stat().st_mtime_ns)
    if not found:
        raise TraceError("no recording in this folder; name one, or make one with `profstubs run`")
    return max(found, key=found.__getitem__)


def runs_in(path: str | os.PathLike[str]) -> list[Path]:
    """The recordings directly in a folder. If there are none, or it is one, the path itself.

    It leaves out those that `run --repeat` has named as failed. Their exit status would not tell:
    Ctrl-C cuts a repeated run short, but it is also the usual end of a server's recording.
    """
    folder = Path(path).expanduser()
    found = []
    with suppress(FileNotFoundError, NotADirectoryError):  # Loading it will name the cause.
        if not any(_files(folder)):
            found = sorted(run for run in folder.iterdir() if run.is_dir() and any(_files(run)))
    runs = [run for run in found if run.suffix != logformat.FAILED_RUN_SUFFIX]
    if found and not runs:
        raise TraceError(f"{folder} holds only failed runs, such as {found[0].name}")
    return runs or [folder]


def _read_control(path: Path, contents: Contents) -> None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        data = file.read(logformat.CONTROL_BYTES)
        if data.startswith(logformat.CONTROL_MAGIC):
            refuse_if_newer(path.parent, int.from_bytes(data[8:16], "little"))
            if control := logformat.unpack_control(data) or format1.unpack_control(data):
                contents.controls.append(control)
                with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
                    facts = json.loads(file.read(1 << 20))
                    contents.options.update(facts["options"])
                    contents.status = contents.status or int(facts["status"])
                if not control.stopped and logformat.is_held(file):
                    contents.running.add(control.recording)
        elif not data and path.name.count("-") == 2:  # Only a process that had drops makes one.
            contents.problems.append(
                f"{path.name} is empty, as the disk was full: how much was dropped is unknown"
            )


def _headers_now(folder: Path) -> list[Header]:
    """List the headers until none vanishes meanwhile, so that the newest horizon is among them."""
    headers: list[Header] = []
    for _ in range(_MOST_LOOKS):
        starts = [_start_of(path) for path in _files(folder)[0]]
        headers += filter(None, map(logformat.unpack_header, starts))
        if all(starts):
            break
    return headers


def _after_the_horizon(contents: Contents) -> list[Segment]:
    """Drop segments that end before the horizon: a deleted one may have ended their ranges."""
    horizons: dict[int, int] = {}
    for header in (*(segment.header for segment in contents.segments), *contents.later_headers):
        if header.horizon_ns is not None:
            horizons[header.clock] = max(header.horizon_ns, horizons.get(header.clock, 0))
    return [
        segment
        for segment in contents.segments
        if segment.header.state != logformat.State.CONTINUED
        or segment.header.until_ns >= horizons.get(segment.header.clock, 0)
    ]


def _open(folder: Path, tries: int = 3) -> Contents:
    contents, store, deleted = Contents(), Store(), 0
    paths, controls = _files(folder)
    for path in controls:
        _read_control(path, contents)
    if not paths and not contents.controls:
        if (run := runs_in(folder)[0]) != folder:
            raise TraceError(
                f"{folder} is a folder of runs: name one, such as {run}, or compare it with diff"
            )
        raise TraceError(f"{folder} is not a profstubs recording: it holds no log")
    is_running = any(not control.stopped for control in contents.controls)
    seen = set()
    for path in paths:
        try:
            if segment := open_segment(path, store, is_running):
                header = segment.header
                identity = header[:4] if segment.version == 1 else (header.token, header.serial)
                if identity in seen:
                    raise DamagedError("is a copy of another log")
                seen.add(identity)
                contents.segments.append(segment)
        except FileNotFoundError:
            deleted += 1
        except DamagedError as error:
            contents.problems.append(f"{path.name} {error}, and was left out")
        except OSError as error:
            contents.problems.append(f"{path.name} cannot be read: {error.strerror}")
    if 4 * deleted > len(paths) and tries > 1:  # A flight recorder has outrun the reading.
        return _open(folder, tries - 1)
    if deleted:
        contents.later_headers = _headers_now(folder)
    contents.segments = _after_the_horizon(contents)
    if contents.problems and not contents.segments:
        raise TraceError(f"nothing in {folder} can be read: {contents.problems[0]}")
    return contents


def read(path: str | os.PathLike[str]) -> Contents:
    folder = Path(path).expanduser()
    try:
        return _open(folder)
    except NotADirectoryError:
        raise TraceError(f"{folder} is a file, and a recording is a folder") from None
    except OSError as error:
        raise TraceError(f"cannot read {folder}: {error.strerror}") from None
