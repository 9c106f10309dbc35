"""The exceptions of profstubs, and its warnings for places where it must not raise."""

import _signal  # type: ignore[import-not-found]
import sys


class ProfstubsError(Exception):
    """The base of the errors below. The message names the cause."""


class BackendNotEnabledError(ProfstubsError, RuntimeError):
    """A backend was asked for, or used, and cannot work here."""


class UnknownKeyError(BackendNotEnabledError, ValueError):
    """A dispatch key, or the name of a backend or source, is not known."""


class EventUnavailableError(ProfstubsError, RuntimeError):
    """A working device cannot time this one range, which then has no device time."""


class RecordingError(ProfstubsError, RuntimeError):
    """A recording cannot start, or a snapshot cannot be taken."""


class OutputExistsError(RecordingError, FileExistsError):
    """A recording's folder exists already."""


class TraceError(ProfstubsError, ValueError):
    """A recording cannot be read, queried or exported as asked."""


class ProfstubsWarning(RuntimeWarning):
    """Something failed, such as a backend, and profstubs went on without it."""


def raise_if_signalled(error: BaseException) -> None:
    """Re-raise an error if it came from a signal handler, as a timeout does.

    A handler can run inside any of our `try` blocks, and its exception belongs to the program. So
    code that swallows errors calls this first.
    """
    codes = []
    for number in range(1, _signal.NSIG):
        handler = _signal.getsignal(number)
        handler = getattr(handler, "func", handler)  # Unwrap a functools.partial.
        # Unwrap a decorator, because its wrapper's code is shared with other functions.
        handler = getattr(handler, "__wrapped__", handler)
        if callable(handler):
            codes.append(getattr(handler, "__code__", getattr(handler.__call__, "__code__", None)))
    traceback = error.__traceback__
    while traceback is not None:
        if traceback.tb_frame.f_code in codes:
            raise error
        traceback = traceback.tb_next


_said: set[str] = set()


def warn_once(message: str) -> None:
    """Give each message once as a warning. Never raises, even where warnings are errors."""
    if message in _said:
        return
    _said.add(message)
    try:
        import warnings

        warnings.warn(f"profstubs: {message}", ProfstubsWarning, stacklevel=2)
    except (Warning, ImportError):  # Nothing can be imported late in interpreter shutdown.
        if sys.stderr is not None:
            print(f"profstubs: {message}", file=sys.stderr)
