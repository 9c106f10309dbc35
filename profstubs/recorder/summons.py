"""The script that `profstubs attach` runs in a process, so that it imports profstubs and joins.

It runs between two instructions of the program, as a signal handler does, and profstubs may not be
installed there. It prints nothing, and lets only the program's own exceptions escape.
"""

import _imp
import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

_MOST_TRIES = 100


def _programs_frames() -> "list[FrameType]":
    """The frames of the program that this script has interrupted, innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    last_own = max(at for at, frame in enumerate(frames) if frame.f_globals is globals())
    # Before 3.14, the text that pendingcalls.py queued has a frame too.
    return frames[last_own + 1 + (sys.version_info < (3, 14)) :]


def _is_good_moment() -> bool:
    """Whether it is safe to import profstubs now. If not, `attach` sends the script again."""
    frames = _programs_frames()
    if not frames or _imp.lock_held():  # With no frame, the interpreter is exiting.
        return False
    if frames[0].f_code.co_filename.startswith("<frozen importlib"):
        return False
    for frame in frames:  # A module that profstubs needs must not be half imported.
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_needed = package in sys.stdlib_module_names or package == "profstubs"
        if is_needed and frame.f_code.co_name == "<module>":
            return False
    # Before 3.13, the thread that imports `threading` is taken for the main one.
    return "threading" in sys.modules or _thread.get_native_id() == __import__("posix").getpid()


def _is_the_programs(error: BaseException) -> bool:
    """Whether a signal handler raised the error.

    A handler is recognised by its argument, which is the frame that it interrupted.
    """
    traceback = error.__traceback__
    while traceback is not None:
        frame, traceback = traceback.tb_frame, traceback.tb_next
        if frame.f_back is not None and frame.f_globals is not globals():
            for value in list(frame.f_locals.values()):
                if any(one is frame.f_back for one in (value if type(value) is tuple else [value])):
                    return True
    return not isinstance(error, Exception)


def _join() -> None:
    try:
        if _is_good_moment():
            # The import finds a note, and enabled() answers the doorbell.
            __import__("profstubs").enabled()
    except Exception as error:
        if _is_the_programs(error):
            raise


class _Later:
    """Raises an error in the program, or given None joins the recording, after this script ends.

    Whatever runs the script would print an error and drop it. But the interpreter does propagate an
    error from a pending call. So this queues `PyObject_IsTrue(self)`, which calls `__bool__`.
    """

    def __init__(self, error: BaseException | None) -> None:
        import ctypes

        self._to_do = [error]
        self._api, self._self = ctypes.pythonapi, ctypes.py_object(self)
        self._api.Py_IncRef(self._self)  # The queue of pending calls holds no reference.
        self._queue()
        self._queue()  # Twice, as Python 3.14 misses a lone call that queues itself again.

    def _queue(self) -> None:
        self._api.Py_AddPendingCall(self._api.PyObject_IsTrue, self._self)

    def __bool__(self) -> bool:
        frame = sys._getframe().f_back
        while frame is not None and frame.f_globals is not globals():
            frame = frame.f_back
        if self._to_do and frame is not None:  # Under sys.remote_exec, the script is still running.
            self._queue()
        elif self._to_do:
            if (error := self._to_do.pop()) is not None:
                raise error
            _join()
        return False


try:
    if "INTERRUPTED" in globals():  # See pendingcalls.py.
        raise
    if sys.version_info < (3, 14):
        _join()
    elif _is_good_moment():
        # Join after the script ends. A signal handler's error inside the script could only be
        # re-raised some instructions late, perhaps outside the program's `try`.
        try:
            _Later(None)
        except ImportError:
            _join()
except BaseException as error:
    for _ in range(_MOST_TRIES):
        try:
            if _is_the_programs(error):
                _Later(error)
            break
        except BaseException:  # Another signal has come, or there is no ctypes.
            pass
