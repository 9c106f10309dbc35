"""The control file, through which the processes of a recording start and stop together."""

from __future__ import annotations

import json
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs.recorder import files, identity
from profstubs.recorder.options import Options

VARIABLE = "PROFSTUBS_RECORDING"
MOST_DEFAULT_BYTES = 16 * 2**30
_LONGEST_SECONDS = min(threading.TIMEOUT_MAX, 1e9)
_POLL_SECONDS = 0.005


class Contents(NamedTuple):
    words: fmt.Control
    facts: dict[str, Any]
    is_held: bool


def read(path: str) -> Contents:
    with open(path, "rb") as file:
        words = fmt.unpack_control(file.read(fmt.CONTROL_BYTES))
        if words is None:
            raise ValueError(f"it is not the control file of a recording of format {fmt.VERSION}")
        rest = file.read(1 << 20)
        return Contents(words, json.loads(rest) if rest[:1] == b"{" else {}, fmt.is_held(file))


def is_running(path: str) -> bool:
    with suppress(FileNotFoundError, ValueError):
        words, _, is_held = read(path)
        return is_held and not words.stopped
    return False


class Recording(hot.Control):
    """One process's view of a control file."""

    def __init__(self, path: str, memory: hot.Mapping | None = None) -> None:
        self.path, self.folder = path, os.path.dirname(path)
        words, facts, _ = read(path)
        self.id = words.recording
        self.options = Options(**facts["options"])
        self.default_bytes: int = facts["default_bytes"]
        self._is_leashed = bool(facts["leashed"])
        self._is_elsewhere = words.clock != identity.clock_id()
        self.is_polled = self._is_leashed or self._is_elsewhere
        self.is_alone = False
        self._stopping = threading.Event()
        self.map(memory or self._map_for_this_host())
        if memory is None:
            self.poll()

    @classmethod
    def create(
        cls, folder: str, options: Options, job: object = None, leashed: bool = False
    ) -> Recording:
        """Create a control file. If `leashed`, the recording stops when this process dies."""
        is_open = not options.delay and options.window is None
        words = fmt.Control(identity.new_token(), identity.clock_id(), 0, is_open)
        disk = shutil.disk_usage(folder)  # Some network file systems give a total of 0.
        facts = {
            "options": options._asdict(),
            "default_bytes": min(disk.free // 4 if disk.total else 2**62, MOST_DEFAULT_BYTES),
            "leashed": leashed,
            "job": job,
        }
        # profstubs.pth looks for this in the name, and then imports profstubs at start-up.
        kind = ".sources" * options.has_sources
        path = os.path.join(folder, f"{words.recording:016x}{kind}{fmt.CONTROL_SUFFIX}")
        try:
            with open(path, "x+b", opener=files.owner_only) as file:
                memory = files.hold(file, fmt.CONTROL_BYTES)
                file.write(fmt.pack_control(words) + json.dumps(facts).encode())
            return cls(path, memory)
        except BaseException:
            with suppress(OSError):
                os.remove(path)
            raise

    def _map_for_this_host(self) -> hot.Mapping:
        """Map the control words. Hosts cannot share mapped pages, so each other host has a file."""
        if not self._is_elsewhere:
            with open(self.path, "r+b") as file:
                return hot.Mapping(file, fmt.CONTROL_BYTES)
        name = f"{self.id:016x}-{identity.clock_id():016x}{fmt.CONTROL_SUFFIX}"
        with open(os.path.join(self.folder, name), "a+b", 0, opener=files.owner_only) as file:
            # If two processes both append the words, the second copy is ignored.
            if not file.tell():
                file.write(fmt.pack_control(fmt.Control(self.id, identity.clock_id())))
            return hot.Mapping(file, fmt.CONTROL_BYTES)

    def poll(self) -> None:
        if not self.is_polled:
            return
        try:
            words, _, is_held = read(self.path)
        except (FileNotFoundError, ValueError):
            super().stop()
        except OSError as error:
            if error.errno is None:  # A TimeoutError from a signal handler belongs to the program.
                raise
        else:
            self.is_open_elsewhere = self._is_elsewhere and words.windows_open > 0
            if words.stopped:
                super().stop()
            elif self._is_leashed and not is_held:
                super().stop()
                with suppress(OSError):  # `profstubs attach` has died without removing its note.
                    if self.path in os.readlink(note := f"{hot.NOTE_PREFIX}{os.getpid()}"):
                        os.remove(note)

    def go_on_alone(self) -> None:
        """After the mapping has faulted, it is private to this process and only counts drops."""
        self.is_polled = self._is_elsewhere = self.is_alone = True

    def save_own_counts(self) -> None:
        """After a fault, write this process's counts of dropped records to a new control file.

        Even a full copy-on-write disk often accepts a file this small.
        """
        if self.is_alone:
            name = f"{self.id:016x}-{identity.clock_id():016x}-{os.getpid()}{fmt.CONTROL_SUFFIX}"
            words = fmt.Control(self.id, identity.clock_id(), dropped=self.dropped)
            with suppress(OSError):
                files.write(os.path.join(self.folder, name), fmt.pack_control(words))

    def stop(self) -> None:
        super().stop()
        self._stopping.set()
        self._publish()

    def note_status(self, status: int) -> None:
        """Add the recorded command's exit status to the control file's JSON."""
        with suppress(OSError, ValueError):
            facts = read(self.path).facts | {"status": status}
            with open(self.path, "r+b") as file:
                file.seek(fmt.CONTROL_BYTES)
                file.write(json.dumps(facts).encode())

    def add_windows(self, count: int) -> None:
        super().add_windows(count)
        self._publish()

    def _publish(self) -> None:
        """Let other hosts see the mapped words. NFS sends changes when a writer closes the file."""
        with suppress(OSError), open(self.path, "r+b", buffering=0):
            os.utime(self.path)

    def keep_time(self, stop: Callable[[], object]) -> None:
        """Open the recording after its delay, and call `stop` when its duration has passed."""
        delay, duration, window = self.options.delay, self.options.duration, self.options.window
        if duration is not None and window is None:
            # The thread below dies with this process, which may be a daemon's parent that exits at
            # once. A deadline in the control file still stops the other processes.
            seconds = min((delay or 0) + duration, _LONGEST_SECONDS)
            self.set_deadline(hot.monotonic_ns() + int(seconds * 1e9))

        def waited(seconds: float) -> bool:
            return not self._stopping.wait(min(seconds, _LONGEST_SECONDS))

        def run() -> None:
            if delay and waited(delay):
                self.add_windows(1)
            while window and not self.windows_open and waited(_POLL_SECONDS):
                pass
            if duration is not None and waited(duration):
                stop()

        if delay or duration is not None:
            threading.Thread(target=run, name="profstubs window", daemon=True).start()
