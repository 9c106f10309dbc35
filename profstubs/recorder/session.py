"""This process's part in a recording, whether it started that recording or inherited it."""

from __future__ import annotations

import itertools
import multiprocessing.process
import multiprocessing.util
import os
import threading
from typing import Any

from profstubs._core import hot
from profstubs._core import format1 as fmt
from profstubs.backend import registry, routing
from profstubs.errors import RecordingError, warn_once
from profstubs.recorder import workitems
from profstubs.recorder.control import VARIABLE, Options, Recording
from profstubs.recorder.devices import Device, Timer
from profstubs.recorder.logfile import LogFile

_FEW_SLOTS = 500


class Session(LogFile):
    def __init__(self, shared: Recording) -> None:
        super().__init__(shared)
        self.control = shared
        self.backends = frozenset(shared.options.backends)
        self._devices: dict[registry.Backend, Device] = {}
        self._exit_hook: multiprocessing.util.Finalize[None] | None = None
        if shared.options.window:
            self.trigger, self._first, self._last = shared.options.window
            self._begun, self._ended = itertools.count(1), itertools.count(self._first)

    def timer_for(self, backends: list[registry.Backend]) -> Timer | None:
        with self._lock:
            if self.closed or not backends:
                return None
            for backend in set(backends) - set(self._devices):
                self._devices[backend] = Device(backend, self)
        return Timer([self._devices[backend] for backend in backends])

    def grow(self, slots: int) -> None:
        # Unlike atexit, this also runs in forked workers. They clear such hooks as they start.
        if self._exit_hook is None:
            self._exit_hook = multiprocessing.util.Finalize(None, self.flush, exitpriority=-1000)
        super().grow(slots)
        # A spawned worker has no name while it imports. Come back for it at the next range.
        importing = hasattr(multiprocessing.process.current_process(), "_inheriting")
        if importing and self.count < _FEW_SLOTS:
            self.shrink(slots)

    def on_trigger(self) -> bool:
        """Count an occurrence of the window's range, and say whether it is inside the window."""
        occurrence = next(self._begun)
        if occurrence == self._first:
            self.own_window = 1
            self.control.add(fmt.WINDOWS_OPEN, 1)
        elif self.own_window < 0:
            self.own_window = 0
        return self._first <= occurrence <= self._last

    def on_trigger_end(self) -> None:
        if next(self._ended) == self._last:
            self.own_window = 0
            self.control.add(fmt.WINDOWS_OPEN, -1)

    def stop(self) -> None:
        global _started
        with _lock:
            if _started is self:  # Not so in a forked child, which must not stop its parent.
                _started = None
                self.control.stop()
                leave(self)

    def on_stopped(self) -> None:
        leave(self)

    def flush(self) -> None:
        """The process is ending. Finalizers may record a little more."""
        for device in list(self._devices.values()):
            device.drain()
        self.trim()
        self._explain_waiting_backends()

    def close(self) -> None:
        try:
            for device in list(self._devices.values()):
                device.close()
        finally:
            super().close()
            if self._exit_hook is not None:
                self._exit_hook.cancel()
        self._explain_waiting_backends()

    def _explain_waiting_backends(self) -> None:
        for name in self.backends if self._created else ():
            if reason := registry.lookup(name).waiting_for:
                warn_once(f"no range reached backend {name!r}. {reason}")


# The last one records. A recording that a program starts sets aside one that it inherited, so
# that it runs under `profstubs run` as it does without.
_sessions: list[Session] = []
_started: Session | None = None
_frames_before = False
_lock = threading.RLock()


def active() -> Session | None:
    return next(reversed(_sessions[:]), None)


def start(path: str | os.PathLike[str] | None, options: Options) -> Session:
    global _started
    with _lock:
        if _started is not None:
            raise RecordingError(f"this process is already recording to {_started.control.folder}")
        session = Session(Recording.create(path, options))
        session.grow(1)
        _started = session
        hot.restart_numbering(True)
        _add(session)
        session.control.keep_time(session.stop)
    routing.route("", True, hot.EMPTY.keys)  # Starts sampling the devices before the first range.
    return session


def join(folder: str, inside: tuple[str, ...] = ()) -> Invitation:
    """Take part in another process's recording, unless that is over or this one is busy.

    `inside` names the recordings that it has set aside, which give way to it here too.
    """
    with _lock:
        present = active()
        if present is not None and present.control.stopped:
            leave(present)
            present = active()
        if present is None or (present is not _started and present.control.folder in inside):
            try:
                shared = Recording(folder)
                if not shared.stopped:
                    _add(Session(shared))
            except (FileNotFoundError, NotADirectoryError):
                pass  # It was deleted, or it is on another host.
            except (OSError, ValueError, TypeError) as error:
                warn_once(f"cannot join the recording in {folder}: {error}")
    return Invitation(folder, inside)


def leave(session: Session) -> None:
    with _lock:
        if session not in _sessions:
            return
        _sessions.remove(session)
        _announce()
    session.close()


class Invitation:
    """Makes the process that unpickles it join."""

    def __init__(self, folder: str, inside: tuple[str, ...]) -> None:
        self._arguments = folder, inside

    def __reduce__(self) -> tuple[Any, ...]:
        return join, self._arguments


def invitation_to(session: Session) -> Invitation:
    others = tuple(other.control.folder for other in _sessions[:] if other is not session)
    return Invitation(session.control.folder, others)


def _add(session: Session) -> None:
    global _frames_before
    if not _sessions:
        _frames_before = hot.frames_enabled()
    _sessions.append(session)
    _announce()


def _announce() -> None:
    """Point this process, and the children that it starts from now on, at the active session."""
    session = active()
    routing.set_recorder(session)
    invitation = session and invitation_to(session)
    workitems.carry(invitation)
    hot.set_frames(_frames_before or (session is not None and session.control.options.frames))
    # Each new multiprocessing.Process copies this dict. That reaches the children of a fork
    # server, which have the environment from the time when the server started.
    config = multiprocessing.process.current_process()._config  # type: ignore[attr-defined]
    if session is None:
        # Emptied and not removed: a thread that is copying the environment has listed the names
        # already, and would get a KeyError.
        os.environ[VARIABLE] = ""
        config.pop(VARIABLE, None)
    else:
        os.environ[VARIABLE] = session.control.folder
        config[VARIABLE] = invitation


def _after_fork() -> None:
    global _lock, _started
    _lock, _started = threading.RLock(), None
    if inherited := _sessions[:]:
        for session in inherited:
            session.unmap()
        _sessions[:] = [Session(session.control) for session in inherited]
        for session in _sessions:
            # The thread that keeps time stays with the parent, which may exit, as a daemon's does.
            session.deadline_ns = session.control.deadline_ns
        routing.set_recorder(active())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
