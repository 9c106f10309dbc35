"""Starting a recording in a folder that is new, shared with other ranks, or to be overwritten."""

from __future__ import annotations

import errno
import os
from collections import defaultdict
from contextlib import suppress

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs.errors import OutputExistsError, RecordingError
from profstubs.recorder import control, files, identity, procfs
from profstubs.recorder.control import Recording
from profstubs.recorder.jobs import Job, this_job
from profstubs.recorder.options import Options

_FORMAT_1_CONTROL = "control"
_MOST_CLOCK_SKEW_NS = 60 * 10**9


class _Part:
    """The files of a folder that belong to one control file, and so to one rank or run."""

    job: Job | None = None
    stopped: bool = False
    is_held: bool = False
    is_elsewhere: bool = False
    changed_ns: int = 0

    def __init__(self) -> None:
        self.paths: list[str] = []

    @property
    def is_running(self) -> bool:
        return self.is_held and not self.stopped


def begin(
    path: str | os.PathLike[str] | None,
    options: Options,
    overwrite: bool = False,
    leashed: bool = False,
) -> Recording:
    job, is_new = this_job(), True
    try:
        folder = files.dated_folder("run") if path is None else os.path.expanduser(path)
        if path is not None:
            try:
                os.makedirs(folder, mode=0o700)
            except FileExistsError:
                is_new = False
        replaced = [] if is_new else to_replace(folder, job, overwrite)
    except RecordingError:
        raise
    except OSError as error:
        raise RecordingError(f"cannot create {error.filename}: {error.strerror}") from None
    try:
        recording = Recording.create(os.path.abspath(folder), options, job, leashed)
        for old in replaced:
            with suppress(FileNotFoundError):  # Another rank was quicker.
                os.remove(old)
    except OSError as error:
        if is_new:
            with suppress(OSError):
                os.rmdir(folder)
        raise _cannot_write(os.path.abspath(folder), error) from None
    return recording


def _cannot_write(folder: str, error: OSError) -> RecordingError:
    if error.errno in (errno.ENODEV, errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
        return RecordingError(
            f"cannot record in {folder}: its file system cannot map files into memory "
            f"({error.strerror}). Record on a local disk, and copy the folder afterwards."
        )
    return RecordingError(f"cannot write in {folder}: {error.strerror}")


def to_replace(folder: str, job: Job | None, overwrite: bool) -> list[str]:
    """The files of older recordings that have to be deleted.

    Raises if the folder may not be used.
    """
    if not os.path.isdir(folder):
        raise OutputExistsError(f"{folder} exists already, and is no folder; choose another output")
    is_empty, parts = not os.listdir(folder), _parts(folder)
    if not parts:
        if is_empty and (overwrite or job):  # Another rank may have just made the folder.
            return []
        reason = "holds no recording, so it is not overwritten" if overwrite else "exists already"
        raise OutputExistsError(f"{folder} {reason}; choose another output, or remove it")
    older = _not_of_this_job(parts, job)
    if any(part.is_running for part in older):
        raise OutputExistsError(
            f"{folder} exists already and is still being recorded; choose another output"
        )
    if older and not overwrite:
        raise OutputExistsError(
            f"{folder} exists already; choose another output, remove it, or ask to overwrite it"
        )
    return [path for part in older for path in part.paths]


def _started_ns(pid: int) -> int:
    return hot.monotonic_ns() + hot.wall_offset_ns() - procfs.age_ns(pid)


def _not_of_this_job(parts: dict[int | None, _Part], job: Job | None) -> list[_Part]:
    inherited = os.path.basename(os.getenv(control.VARIABLE, ""))
    peers = [part for part in parts.values() if job and part.job and part.job.key == job.key]
    job_goes_on = any(part.is_running for part in peers)

    def is_of_this_job(part: _Part) -> bool:
        if not job:
            return False
        if part.is_running and inherited in map(os.path.basename, part.paths):
            # This process was started by the rank that is recording, as under Lightning.
            return part.job is None or part.job.member != job.member
        changed_ns = part.changed_ns + _MOST_CLOCK_SKEW_NS * part.is_elsewhere
        if part.job and job.attempt > part.job.attempt:  # A restart may change the job's port.
            return changed_ns >= _started_ns(os.getppid())
        if part not in peers or (part.job and part.job.member == job.member):
            return False
        if part.is_running or (job.is_unique and (job_goes_on or not part.stopped)):
            return True
        return changed_ns >= _started_ns(os.getpid())

    return [part for part in parts.values() if part.paths and not is_of_this_job(part)]


def _parts(folder: str) -> dict[int | None, _Part]:
    """The folder's parts by recording id. Damaged files and other formats are under None."""
    parts: dict[int | None, _Part] = defaultdict(_Part)
    # List segments first. A control file is made before its segments, so none is then missed.
    for suffix in (fmt.SEGMENT_SUFFIX, fmt.CONTROL_SUFFIX, _FORMAT_1_CONTROL):
        for name in files.names_in(folder, suffix):
            if suffix != _FORMAT_1_CONTROL or name == suffix:
                with suppress(FileNotFoundError, IsADirectoryError):
                    _take_in(parts, os.path.join(folder, name))
    return dict(parts)


def _take_in(parts: dict[int | None, _Part], path: str) -> None:
    with open(path, "rb") as file:
        magic, changed_ns = file.read(len(fmt.SEGMENT_MAGIC)), os.fstat(file.fileno()).st_mtime_ns
    if magic == fmt.SEGMENT_MAGIC:
        header, is_held = files.read_header(path)
        part = parts[header.recording if header else None]
    elif magic == fmt.CONTROL_MAGIC:
        try:
            words, facts, is_held = control.read(path)
            part = parts[words.recording]
            part.stopped |= bool(words.stopped)
            part.is_elsewhere |= words.clock != identity.clock_id()
            part.job = Job(*facts["job"]) if facts.get("job") else part.job
        except (ValueError, TypeError):
            part, is_held = parts[None], False
    elif magic:
        return
    else:  # The file is empty: it was truncated, or another rank is just creating it.
        part, is_held = parts[None], False
        if changed_ns >= _started_ns(os.getpid()) - _MOST_CLOCK_SKEW_NS * bool(this_job()):
            return
    part.paths.append(path)
    part.is_held |= is_held
    part.changed_ns = max(part.changed_ns, changed_ns)
