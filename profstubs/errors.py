"""What profstubs raises, and how it complains where it must not raise."""

import _signal  # type: ignore[import-not-found]
import sys


class ProfstubsError(Exception):
    """The base of the errors below. The message names the cause."""


class BackendNotEnabledError(ProfstubsError, RuntimeError):
    """A backend was asked for, or used, and cannot work here."""


class UnknownKeyError(BackendNotEnabledError, ValueError):
    """A dispatch key, or the name of a backend or source, names nothing that is there."""


class EventUnavailableError(ProfstubsError, RuntimeError):
    """A working device cannot time this one range, which then has no device time."""


class RecordingError(ProfstubsError, RuntimeError):
    """A recording cannot start, or a snapshot cannot be taken."""


class OutputExistsError(RecordingError, FileExistsError):
    """A recording's folder exists already."""


class TraceError(ProfstubsError, ValueError):
    """A recording cannot be read, queried or exported as asked."""


class ProfstubsWarning(RuntimeWarning):
    """Something was set aside so that the program could go on."""


def raise_if_signalled(error: BaseException) -> None:
    """Raise again what a signal handler has raised inside a guard of ours, such as a timeout."""
    codes = []
    for number in range(1, _signal.NSIG):
        handler = _signal.getsignal(number)
        handler = getattr(handler, "func", handler)  # That of a partial.
        handler = getattr(handler, "__wrapped__", handler)  # Other functions share a wrapper.
        if callable(handler):
            codes.append(getattr(handler, "__code__", getattr(handler.__call__, "__code__", None)))
    traceback = error.__traceback__
    while traceback is not None:
        if traceback.tb_frame.f_code in codes:
            raise error
        traceback = traceback.tb_next


_said: set[str] = set()


def warn_once(message: str) -> None:
    """Warn, but never raise, not even where warnings are errors."""
    if message in _said:
        return
    _said.add(message)
    try:
        import warnings

        warnings.warn(f"profstubs: {message}", ProfstubsWarning, stacklevel=2)
    except (Warning, ImportError):  # Nothing can be imported late in interpreter shutdown.
        if sys.stderr is not None:
            print(f"profstubs: {message}", file=sys.stderr)
