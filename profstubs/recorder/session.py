"""Which recordings this process is in, whether it started them or was invited to them."""

from __future__ import annotations

import json
import multiprocessing.process
import os
import threading
from typing import Any

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs.backend import routing
from profstubs.errors import RecordingError, warn_once
from profstubs.recorder import files
from profstubs.recorder.control import VARIABLE, Recording
from profstubs.recorder.options import Options
from profstubs.recorder.writer import PATIENCE_SECONDS, Writer
from profstubs.sources import registry as sources


class Session(Writer):
    """A writer that takes itself out of this process's sessions when its recording ends."""

    def stop(self) -> None:
        stop(self.control.id)

    def on_stopped(self) -> None:
        leave(self, PATIENCE_SECONDS)

    def on_trigger_end(self) -> None:
        super().on_trigger_end()
        # Stay in `_sessions`, because the windows of other processes may not have opened yet.
        if self.closed:
            with _lock:
                _announce()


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
