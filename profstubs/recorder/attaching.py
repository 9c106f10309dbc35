"""`profstubs attach`: bringing a running process and its descendants into a recording.

There are three ways to reach a process. One that has imported profstubs has a doorbell to ring, and
one that imports it later finds a note (both in ringing.py). One that may never do either is
summoned: made to run a script that imports profstubs (summoning.py).
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from profstubs._core import logformat as fmt
from profstubs.errors import RecordingError
from profstubs.recorder import files, procfs
from profstubs.recorder.control import Recording
from profstubs.recorder.procfs import Process
from profstubs.recorder.ringing import Doorbell, Notes
from profstubs.recorder.summoning import Summons

_YAMA = "/proc/sys/kernel/yama/ptrace_scope"


class Attachment:
    def __init__(self, pid: int, say: Callable[[str], None], has_sources: bool) -> None:
        """Raises unless the process, or one of its descendants, can be recorded.

        With sources, the program may have no range at which to notice its doorbell. So then every
        process is summoned too.
        """
        if not procfs.IS_PRESENT:
            raise RecordingError("attach needs Linux; start a recording with ps.profile instead")
        if not (root := procfs.process(pid)):
            raise RecordingError(f"there is no process {pid}")
        self._root, self._say, self._has_sources = root, say, has_sources
        self._bells: dict[Process, Doorbell] = {}
        self._visits: Counter[Process] = Counter()
        self._summonses: dict[Process, Summons] = {}
        self._any_joined = False
        self._refused: dict[Process, str] = {}
        self._notes: Notes | None = None
        obstacles = {process: self._find_bell(process) for process in self._family()}
        unaware = [p for p, obstacle in obstacles.items() if p not in self._bells and not obstacle]
        self._summoned = [p for p in unaware if self._summons(p).is_possible(has_sources)]
        if not (self._bells or self._summoned):
            first = next(filter(None, obstacles.values()), None)
            raise RecordingError(first or _not_imported(pid, has_sources))
        for obstacle in filter(None, obstacles.values()):
            say(f"Left out: {obstacle}")

    @property
    def pids(self) -> list[int]:
        return sorted({process.pid for process in (*self._bells, *self._summoned)})

    def _family(self) -> list[Process]:
        if procfs.process(self._root.pid) != self._root:
            return []
        return [
            p for p in (self._root, *procfs.descendants(self._root.pid)) if p.pid != os.getpid()
        ]

    def _summons(self, process: Process) -> Summons:
        return self._summonses.setdefault(process, Summons(process.pid))

    def _find_bell(self, process: Process) -> str | None:
        """Look for the process's doorbell. Returns the reason if the process is out of reach."""
        try:
            if bell := Doorbell.of(process.pid):
                self._bells[process] = bell
        except PermissionError:
            return _not_allowed(process.pid)
        except RecordingError as error:
            return f"process {process.pid} {error}; use the profstubs command of its environment"
        except OSError as error:
            return f"the memory of process {process.pid} cannot be read: {error.strerror}"
        return None

    def visit(self, recording: Recording) -> bool:
        """Invite the processes that are new. Returns False once no process is left to record."""
        # The path as a process in a container sees it.
        path = re.sub(r"^/proc/\d+/root(?=/)", "", recording.path)
        self._notes = self._notes or Notes(path)
        family = self._family()
        for process in family:
            if process not in self._bells:
                self._find_bell(process)
            # Leave a note only for a process whose doorbell we would be allowed to ring.
            if process not in self._notes and procfs.may_debug(process.pid):
                self._notes.leave(process)
        self._notes.take_back(sparing=family)
        answered = set()
        for process, bell in list(self._bells.items()):
            try:
                self._visits[process] += 1
                if self._visits[process] == 1:
                    _hand_over(recording, process)
                    bell.ring(path)
                elif bell.is_ringing:
                    if self._visits[process] == 2:
                        bell.remind()
                else:
                    answered.add(process)
                    self._hear_refusal(process, bell)
            except OSError:  # The process has ended, or has called exec.
                self._bells.pop(process).close()
                del self._visits[process]
        # A summoned process that now has a doorbell has imported profstubs, and found its note.
        self._any_joined |= bool(answered or self._bells.keys() & self._summoned)
        if self._has_sources:  # Summon last, so that the process finds its note or a ringing bell.
            self._summonses = {p: self._summons(p) for p in family if p not in answered}
            for process, summons in self._summonses.items():
                if process in self._summoned and not summons.deliveries:
                    _hand_over(recording, process)
                summons.send()
        all_refuse = self._bells and self._bells.keys() <= self._refused.keys()
        if all_refuse and not files.names_in(recording.folder, fmt.SEGMENT_SUFFIX):
            raise RecordingError(self._refused[next(reversed(self._refused))])
        return bool(family or self._bells)

    def _hear_refusal(self, process: Process, bell: Doorbell) -> None:
        if process not in self._refused and (refusal := bell.refusal):
            self._refused[process] = _explained(process.pid, refusal)
            if self._bells.keys() - self._refused.keys():
                self._say(f"Left out: {self._refused[process]}")

    def explain_if_nobody_joined(self, recording: Recording) -> None:
        has_joined = self._any_joined or files.names_in(recording.folder, fmt.SEGMENT_SUFFIX)
        if self._has_sources and not has_joined:
            self._say(
                "No process joined. One joins when its main thread next runs Python code, so not "
                "during one long call, and only if it can import profstubs."
            )

    def close(self) -> None:
        if self._notes:
            self._notes.take_back()


def _hand_over(recording: Recording, process: Process) -> None:
    """If we are root, give the recording to the process's user, who has to write segments in it."""
    user = procfs.user_of(process.pid) if os.geteuid() == 0 else None
    if user and os.stat(recording.folder).st_uid == 0:
        for path in (recording.path, recording.folder):
            os.chown(path, user, -1, follow_symlinks=False)


def _explained(pid: int, refusal: str) -> str:
    if refusal.startswith("is already"):
        return f"process {pid} {refusal}; use `profstubs snapshot` or `report` on that folder"
    if not refusal.startswith("cannot open"):
        return f"process {pid} {refusal}"
    return (
        f"process {pid} {refusal}; give -o a folder that it can reach, "
        f"such as /proc/{pid}/root/tmp/attached.profstubs"
    )


def _not_imported(pid: int, has_sources: bool) -> str:
    which = "" if has_sources else ", with --auto or on 3.14 or newer"
    return (
        f"neither process {pid} nor one below it has imported profstubs. Import it in the program, "
        f"or run both the program and this command on the same Python{which}"
    )


def _not_allowed(pid: int) -> str:
    remedy = "run this as root, for example with sudo, or as the user that it belongs to"
    with suppress(OSError), open(_YAMA) as file:
        if (scope := file.read().strip()) != "0" and procfs.user_of(pid) == os.geteuid():
            remedy = f"kernel.yama.ptrace_scope is {scope}, so run this with sudo, or set that to 0"
    return (
        f"the system does not let you debug process {pid}: {remedy}. "
        "In a container, root needs the capability SYS_PTRACE for another user's process"
    )
