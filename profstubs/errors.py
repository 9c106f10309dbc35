"""What profstubs raises, and how it complains where it must not raise."""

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
