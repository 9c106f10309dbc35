"""A recording's folder, and the control file through which its processes stay in step."""

from __future__ import annotations

import itertools
import json
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from profstubs._core import hot
from profstubs._core import format1 as fmt
from profstubs.errors import OutputExistsError, RecordingError

VARIABLE = "PROFSTUBS_RECORDING"
MIN_BYTES = 4096
_LONGEST_SECONDS = min(threading.TIMEOUT_MAX, 1e9)
_POLL_SECONDS = 0.005


class Options(NamedTuple):
    backends: tuple[str, ...] = ()
    frames: bool = False
    max_bytes: int | None = None
    delay: float | None = None
    duration: float | None = None
    window: tuple[str, int, int] | None = None

    def check(self) -> None:
        if self.max_bytes is not None and not _is_at_least(self.max_bytes, MIN_BYTES):
            raise ValueError(
                f"max_bytes must be a finite number, at least {MIN_BYTES}, not {self.max_bytes!r}"
            )
        for name, seconds in (("delay", self.delay), ("duration", self.duration)):
            if seconds is not None and not _is_at_least(seconds, 0):
                raise ValueError(f"{name} must be a number of seconds from 0 up, not {seconds!r}")
        match self.window:
            case None:
                pass
            case (str(), int(first), int(last)) if 1 <= first <= last:
                if self.delay is not None:
                    raise ValueError("a recording opens after a delay or at a window, not both")
            case _:
                raise ValueError(
                    f"window must be (name, first, last), counting from 1, not {self.window!r}"
                )


def _is_at_least(number: object, least: int) -> bool:
    return isinstance(number, (int, float)) and least <= number < math.inf


class Recording(hot.Control):
    """One process's view of the control file."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.deadline_ns = 0
        self._stopping = threading.Event()
        with open(os.path.join(folder, fmt.CONTROL_FILE), "r+b") as file:
            head = file.read(fmt.CONTROL.size)
            if len(head) < fmt.CONTROL.size or not head.startswith(fmt.CONTROL_MAGIC):
                raise ValueError("it is not a profstubs recording")
            _, version, _, _, _, self.id = fmt.CONTROL.unpack(head)
            if version != fmt.VERSION:
                raise ValueError(f"it has format {version}, and this process writes {fmt.VERSION}")
            self.options = Options(*json.load(file))
            self.map(hot.Mapping(file, 0, fmt.CONTROL.size))

    @classmethod
    def create(cls, path: str | os.PathLike[str] | None, options: Options) -> Recording:
        try:
            folder = os.path.abspath(_new_folder(path))
        except FileExistsError as error:
            message = f"{error.filename} exists already; choose another output, or remove it"
            raise OutputExistsError(message) from None
        except OSError as error:
            raise RecordingError(f"cannot create {error.filename}: {error.strerror}") from None
        is_open = not options.delay and options.window is None
        head = fmt.CONTROL.pack(fmt.CONTROL_MAGIC, fmt.VERSION, 0, is_open, 0, new_token())
        control = os.path.join(folder, fmt.CONTROL_FILE)
        try:
            with open(control, "xb", opener=owner_only) as file:
                file.write(head + json.dumps(options).encode())
            return cls(folder)
        except OSError as error:
            with suppress(OSError):
                os.remove(control)
            os.rmdir(folder)
            raise RecordingError(f"cannot write in {folder}: {error.strerror}") from None

    @property
    def stopped(self) -> bool:
        return bool(self.get(fmt.STOPPED))

    def stop(self) -> None:
        self.add(fmt.STOPPED, 1)
        self._stopping.set()

    def keep_time(self, stop: Callable[[], object]) -> None:
        """Open the recording after its delay, and call `stop` once it has been open long enough."""
        delay, duration, window = self.options.delay, self.options.duration, self.options.window
        if duration is not None and window is None:
            seconds = min((delay or 0) + duration, _LONGEST_SECONDS)
            self.deadline_ns = time.perf_counter_ns() + int(seconds * 1e9)

        def waited(seconds: float) -> bool:
            return not self._stopping.wait(min(seconds, _LONGEST_SECONDS))

        def run() -> None:
            if delay and waited(delay):
                self.add(fmt.WINDOWS_OPEN, 1)
            while window and not self.get(fmt.WINDOWS_OPEN) and waited(_POLL_SECONDS):
                pass
            if duration is not None and waited(duration):
                stop()

        if delay or duration is not None:
            threading.Thread(target=run, name="profstubs window", daemon=True).start()


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 1 | 1


def owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _new_folder(path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        folder = os.path.expanduser(path)
        os.makedirs(folder, mode=0o700)
        return folder
    stem = time.strftime("run-%Y%m%d-%H%M%S")
    for attempt in itertools.count(1):
        folder = f"{stem}.profstubs" if attempt == 1 else f"{stem}-{attempt}.profstubs"
        with suppress(FileExistsError):
            os.mkdir(folder, mode=0o700)
            break
    return folder
