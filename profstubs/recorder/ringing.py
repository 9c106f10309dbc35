"""Asking a running process to join a recording, by writing into its memory.

`_core/doorbell.pxi` is the receiving side. The system allows such a write only to a user who may
debug the process. This is used by `profstubs attach`, and to reach the workers that were started
before a recording.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing, suppress

from profstubs._core import hot
from profstubs.errors import RecordingError, warn_once
from profstubs.recorder import control, identity, procfs

_LAYOUT = hot.doorbell_layout()
_OUR_DATA = re.compile(rb"^(\w+)-(\w+) rw-p .*/profstubs/_core/hot\.[^/\n]*$", re.MULTILINE)
# A version that CPython never gives to instrumentation.
_OUT_OF_DATE = (0xFFFFFF00).to_bytes(4, "little")
_LONGEST_VISIT_NS = 500_000_000  # The target waits twice as long for us: see lift_tripwire().


class OtherVersionError(RecordingError):
    """The process has a release of profstubs that this one cannot talk to."""


class Doorbell:
    """The doorbell of another process.

    The open /proc/PID/mem is bound to that process's memory, so it cannot reach a later process
    that gets the same pid.
    """

    def __init__(self, pid: int, regions: list[tuple[int, int]]) -> None:
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDWR)
        try:
            self._address = self._find(regions)
        except BaseException:
            self.close()
            raise

    @classmethod
    def of(cls, pid: int) -> Doorbell | None:
        """The doorbell of a process, or None if it has not imported profstubs or has ended."""
        with suppress(FileNotFoundError, ProcessLookupError):
            with open(f"/proc/{pid}/maps", "rb") as file:
                found = _OUR_DATA.findall(file.read())
            if found:
                return cls(pid, [(int(start, 16), int(end, 16)) for start, end in found])
        return None

    def close(self) -> None:
        os.close(self._memory)

    def _find(self, regions: list[tuple[int, int]]) -> int:
        for start, end in regions:
            data = os.pread(self._memory, end - start, start)
            for match in re.finditer(re.escape(hot.DOORBELL_MAGIC + b"\0"), data):
                if self._word(start + match.start(), "self") == start + match.start():
                    return start + match.start()
        raise OtherVersionError("has another release of profstubs, or is still importing it")

    def _read(self, base: int, part: str) -> bytes:
        offset, size = _LAYOUT[part]
        if len(data := os.pread(self._memory, size, base + offset)) < size:
            raise ProcessLookupError
        return data

    def _word(self, base: int, part: str) -> int:
        return int.from_bytes(self._read(base, part), sys.byteorder)

    def _write(self, part: str, value: int | bytes) -> None:
        offset, size = _LAYOUT[part]
        data = value.to_bytes(size, sys.byteorder) if isinstance(value, int) else value + b"\0"
        if len(data) > size:
            raise RecordingError("cannot be given so long a path")
        os.pwrite(self._memory, data, self._address + offset)

    def ring(self, path: str, inside: tuple[str, ...] = ()) -> None:
        """Ask the process to join at its next range. The arguments are those of `session.join`."""
        self._write("rung", 0)
        self._write("refusal", b"")
        self._write("message", json.dumps([path, inside]).encode())
        self._write("rung", 1)
        self.remind()

    def remind(self) -> None:
        """Set the words that make the process notice its doorbell.

        There is no lock, so the process may overwrite one of them. Calling this again repairs that.
        """
        self._write("routes_version", identity.new_token() >> 1)
        self._write("listening", 1)
        self._write("visited", 1)
        try:
            self._arm_tripwires(hot.monotonic_ns() + _LONGEST_VISIT_NS)
        finally:
            self._write("visited", 0)

    def _arm_tripwires(self, until_ns: int) -> None:
        bit, wire = self._word(self._address, "tool_bit"), self._word(self._address, "tripwires")
        while wire and self.is_ringing:
            tools, version, wire = (self._word(wire, part) for part in ("tools", "version", "next"))
            present = os.pread(self._memory, 1, tools)
            if not present or hot.monotonic_ns() > until_ns:
                break
            if not present[0] & bit:
                os.pwrite(self._memory, bytes([present[0] | bit]), tools)
                os.pwrite(self._memory, _OUT_OF_DATE, version)

    @property
    def is_ringing(self) -> bool:
        """Whether the process has yet to answer.

        Raises ProcessLookupError after its exit or exec.
        """
        return bool(self._word(self._address, "rung"))

    @property
    def refusal(self) -> str:
        return self._read(self._address, "refusal").partition(b"\0")[0].decode(errors="replace")


class Notes:
    """Invitations for processes that have not imported profstubs yet, and their future children.

    A note is a symbolic link that is named after the process, with the message as its target. On
    import, profstubs looks for a note for its process, its parent and its group leader. Checking
    for a link opens no file.
    """

    def __init__(self, path: str, inside: tuple[str, ...] = ()) -> None:
        self._message = path, inside
        self._left: set[procfs.Process] = set()

    def __contains__(self, process: procfs.Process) -> bool:
        return process in self._left

    def leave(self, process: procfs.Process) -> None:
        self._left.add(process)
        _remove_note(process.pid)
        with suppress(OSError):
            text = json.dumps([process.started_ticks, self._message])
            os.symlink(text, f"{hot.NOTE_PREFIX}{process.pid}")

    def take_back(self, sparing: Iterable[procfs.Process] = ()) -> None:
        for process in self._left.difference(sparing):
            self._left.discard(process)
            _remove_note(process.pid)


def _remove_note(pid: int) -> None:
    with suppress(OSError):
        os.remove(f"{hot.NOTE_PREFIX}{pid}")


def find_note() -> tuple[str, tuple[str, ...]] | None:
    """The note for this process or its nearest ancestor. Only our user's and root's notes count."""
    process = procfs.process("self")
    while process:
        note = f"{hot.NOTE_PREFIX}{process.pid}"
        with suppress(OSError, ValueError, TypeError):
            if os.lstat(note).st_uid in (0, os.geteuid()):
                started_ticks, (path, inside) = json.loads(os.readlink(note))
                if started_ticks == process.started_ticks and control.is_running(path):
                    return path, tuple(inside)
                # The note is stale: its process or its recording has ended.
                _remove_note(process.pid)
        process = procfs.process(process.parent)
    return None


def invite_descendants(path: str, inside: tuple[str, ...]) -> Notes:
    """Invite the processes that were started before the recording, such as any pool's workers."""
    notes = Notes(path, inside)
    has_children = procfs.IS_PRESENT and procfs.has_children()
    for process in procfs.descendants(os.getpid()) if has_children else ():
        # Leave the note first. An importing process sets up its doorbell and then looks for a note,
        # so it cannot miss both.
        notes.leave(process)
        try:
            if bell := Doorbell.of(process.pid):
                with closing(bell):
                    bell.ring(path, inside)
        except (ProcessLookupError, OtherVersionError):
            pass
        except (OSError, RecordingError) as error:
            if process.name.startswith(("python", "pt_")):
                warn_once(
                    "a worker that is older than the recording joins it only through work that "
                    f"carries a context, as its memory cannot be written: {type(error).__name__}"
                )
    return notes
