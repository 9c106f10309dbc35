"""This process's part in a recording, whether it started that recording or was invited to it."""

from __future__ import annotations

import itertools
import json
import multiprocessing.process
import multiprocessing.util
import os
import threading
from typing import TYPE_CHECKING, Any

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs._core.text import did_you_mean
from profstubs.backend import registry, routing
from profstubs.errors import RecordingError, warn_once
from profstubs.recorder import files, identity
from profstubs.recorder.backlog import Timer
from profstubs.recorder.control import VARIABLE, Recording
from profstubs.recorder.devices import Device
from profstubs.recorder.options import Options
from profstubs.recorder.segments import Segments
from profstubs.sources import registry as sources

if TYPE_CHECKING:
    from profstubs.recorder.ringing import Notes

# How long to wait for a device if a recording ends while the program goes on. The wait has a limit
# because the device may itself be waiting for the program.
PATIENCE_SECONDS = 5


class Session(hot.Log):
    def __init__(self, shared: Recording) -> None:
        super().__init__(shared.id, identity.new_token(), shared)
        self.control = shared
        self.backends = frozenset(shared.options.backends)
        self.segments = [Segments(self, lane, shared, self._flush_at_exit) for lane in self.lanes]
        self.notes: Notes | None = None
        self._lock = threading.RLock()
        self._devices: dict[registry.Backend, Device] = {}
        self._exit_hook: multiprocessing.util.Finalize[None] | None = None
        if shared.options.window:
            self.trigger, self._first, self._last = shared.options.window
            self._begun, self._ended = itertools.count(1), itertools.count(self._first)
            self._occurrences = 0
            self._flush_at_exit()

    def identify_thread(self) -> tuple[str, int]:
        return identity.thread_facts()

    def timer_for(self, backends: list[registry.Backend]) -> Timer | None:
        with self._lock:
            if self.closed or not backends:
                return None
            for backend in set(backends) - set(self._devices):
                self._devices[backend] = Device(backend, self)
        return Timer([self._devices[backend].backlog for backend in backends])

    def write_what_is_known(self) -> None:
        hot.write_all_skips()
        for device in list(self._devices.values()):
            device.backlog.read_done()

    def on_trigger(self) -> bool:
        """Count an occurrence of the window's range, and say whether it is inside the window."""
        occurrence = self._occurrences = next(self._begun)
        if occurrence == self._first:
            self.own_window = 1
            self.control.add_windows(1)
        elif self.own_window < 0:
            self.own_window = 0
        return self._first <= occurrence <= self._last

    def on_trigger_end(self) -> None:
        if next(self._ended) == self._last:
            self.own_window = 0
            self.control.add_windows(-1)
            # Stay in `_sessions`, because the windows of other processes may not have opened yet.
            self.close(PATIENCE_SECONDS)
            with _lock:
                _announce()

    def _explain_missed_window(self) -> None:
        if self.trigger is None or self._occurrences >= self._first:
            return
        if self._occurrences:
            reason = f"the last {self.trigger} was number {self._occurrences}"
        elif not (reason := did_you_mean(self.trigger, self.names_seen.copy())):
            return
        if self.lanes[0].serial is None:
            self.segments[0].roll()
        self.lanes[0].write_fact(fmt.MISSED_WINDOW_FACT, reason)

    def stop(self) -> None:
        stop(self.control.id)

    def on_stopped(self) -> None:
        leave(self, PATIENCE_SECONDS)

    def on_control_fault(self) -> None:
        self.control.go_on_alone()
        for segments in self.segments:
            segments.give_up(fmt.Cause.FAULTED)

    def _flush_at_exit(self) -> None:
        # Unlike atexit, a multiprocessing finalizer also runs in forked workers. A worker clears
        # the finalizers as it starts, so ours may need registering again.
        if self._exit_hook is None or not self._exit_hook.still_active():
            self._exit_hook = multiprocessing.util.Finalize(None, self._flush, exitpriority=-1000)

    def _flush(self) -> None:
        for device in list(self._devices.values()):
            device.backlog.drain()
        hot.write_all_skips()
        self._explain_missed_window()
        for segments in self.segments:
            segments.flush()
        self.control.save_own_counts()
        if self.notes:
            self.notes.take_back()
        self._explain_waiting_backends()

    def close(self, patience_seconds: float | None = None) -> None:
        if self.closed:
            return
        try:
            for device in list(self._devices.values()):
                device.close(patience_seconds)
            hot.write_all_skips()
            self._explain_missed_window()
            for segments in self.segments:
                segments.write_facts()
        finally:
            self.refuse_writes()
            for segments in self.segments:
                segments.close()
            self.control.save_own_counts()
            if self._exit_hook is not None:
                self._exit_hook.cancel()
            if self.notes:
                self.notes.take_back()
        self._explain_waiting_backends()

    def _explain_waiting_backends(self) -> None:
        for name in self.backends if any(lane.segments for lane in self.lanes) else ():
            if reason := registry.lookup(name).waiting_for:
                warn_once(f"no range reached backend {name!r}. {reason}")


# Ranges go to the last session that is open. So a recording that the program starts takes over from
# an inherited one, and the program behaves the same with or without `profstubs run`.
_sessions: list[Session] = []
_started: Session | None = None
_frames_before = False
_lock = threading.RLock()


def active() -> Session | None:
    """The session that child processes are invited to."""
    return next(reversed(_sessions[:]), None)


def require_none_started() -> None:
    with _lock:
        if _started is not None and (_started.closed or _started.control.stopped):
            _started.stop()
        if _started is not None:
            raise RecordingError(f"this process is already recording to {_started.control.folder}")


def _recording() -> Session | None:
    """The session that this process's ranges go to."""
    return next((session for session in reversed(_sessions) if not session.closed), None)


def start(path: str | os.PathLike[str] | None, options: Options, overwrite: bool) -> Recording:
    # Imported late, as a process that only joins needs neither.
    from profstubs.recorder import folder, ringing

    global _started
    with _lock:
        require_none_started()
        session = Session(folder.begin(path, options, overwrite))
        session.segments[0].roll()
        _started = session
        hot.restart_numbering(True)
        _add(session)
        session.notes = ringing.invite_descendants(*invitation_to(session).arguments)
        session.control.keep_time(session.stop)
    routing.route("", True, hot.EMPTY.keys)  # Starts sampling the devices before the first range.
    return session.control


def stop(recording_id: int) -> None:
    """Stop that recording if this process started it. A forked child does not stop its parent."""
    global _started
    with _lock:
        session = _started
        if session is not None and session.control.id == recording_id:
            _started = None
            session.control.stop()
            leave(session)


def join(path: str, inside: tuple[str, ...] = ()) -> Invitation:
    """Join another process's recording, unless it has stopped or this process is in another.

    `inside` lists the recordings that the new one has taken over from in the inviting process. It
    takes over from those here too.
    """
    try:
        _join(path, inside)
    except (FileNotFoundError, NotADirectoryError):
        pass  # The recording was deleted, or is on another host's local disk.
    except (OSError, ValueError, TypeError, KeyError) as error:
        warn_once(f"cannot join the recording {path}: {error}")
    return Invitation(path, inside)


def answer(message: bytes) -> str | None:
    """Join the recording that the doorbell's message names. Returns the reason for a refusal."""
    try:
        path, inside = json.loads(message)
        busy_with = _join(path, tuple(inside))
    except OSError as error:
        if error.errno is None:
            raise
        return f"cannot open {error.filename}: {error.strerror}"
    finally:
        routing.refresh()
    return busy_with and f"is already recording to {busy_with}"


def _join(path: str, inside: tuple[str, ...]) -> str | None:
    """Join a recording. If another recording prevents that, returns that one's folder."""
    with _lock:
        if any(session.control.path == path for session in _sessions):
            return None
        for session in _sessions[:]:
            session.control.poll()
            if session.control.stopped:
                leave(session)
        present = _recording()
        if present is not None and (present is _started or present.control.path not in inside):
            return present.control.folder
        if os.path.isdir(path):
            names = files.names_in(path, fmt.CONTROL_SUFFIX) or [fmt.CONTROL_SUFFIX]
            path = os.path.abspath(os.path.join(path, min(names, key=len)))
        session = Session(Recording(path))
        # A finalizer's range may have answered the doorbell meanwhile.
        if not session.control.stopped and all(s.recording != session.recording for s in _sessions):
            _add(session)
    return None


def leave(session: Session, patience_seconds: float | None = None) -> None:
    with _lock:
        if session not in _sessions:
            return
        _sessions.remove(session)
        for segments in session.segments:  # Do this before _announce() stops the sources.
            segments.write_facts()
        _announce()
    session.close(patience_seconds)


class Invitation:
    """Unpickling this makes a process join the recording."""

    def __init__(self, path: str, inside: tuple[str, ...]) -> None:
        self.arguments = path, inside

    def __reduce__(self) -> tuple[Any, ...]:
        return join, self.arguments


def invitation_to(session: Session) -> Invitation:
    others = tuple(other.control.path for other in _sessions[:] if other is not session)
    return Invitation(session.control.path, others)


def _add(session: Session) -> None:
    global _frames_before
    if not _sessions:
        _frames_before = hot.frames_enabled()
    _sessions.append(session)
    _announce()


def _announce() -> None:
    """Send this process's ranges to the current session, and tell future children to join it."""
    recording = _recording()
    routing.set_recorder(recording)
    hot.set_frames(_frames_before or (recording is not None and recording.control.options.frames))
    # Each new multiprocessing.Process copies this dict. That is how we reach the children of a fork
    # server, whose environment dates from when the server started.
    config = multiprocessing.process.current_process()._config  # type: ignore[attr-defined]
    if (session := active()) is None:
        # Empty the variable instead of deleting it. A thread that is copying the environment may
        # have listed its name already, and would get a KeyError.
        os.environ[VARIABLE] = ""
        config.pop(VARIABLE, None)
    else:
        os.environ[VARIABLE] = session.control.path
        config[VARIABLE] = invitation_to(session)
    options = Options() if recording is None else recording.control.options
    sources.request("recording", options.sources, options.functions)
    if recording is not None:
        recording.segments[0].write_facts()


def _after_fork() -> None:
    global _lock, _started
    _lock, _started = threading.RLock(), None
    if inherited := _sessions[:]:
        for session in inherited:
            session.leave_to_parent()
        _sessions[:] = [Session(s.control) for s in inherited if not s.control.is_alone]
        _announce()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
