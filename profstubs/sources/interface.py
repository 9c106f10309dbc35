"""What a source is."""

from __future__ import annotations

from abc import ABC, abstractmethod

from profstubs._core import hot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Source(ABC):
    """Makes ranges in code that nobody annotated, in a domain that has the source's name."""

    library: str | None = None
    """The module that it is about. It is started only once the program has imported that."""

    range_cost_ns: int = 0
    """About how much each of its ranges adds to the self time of the range around it."""

    @abstractmethod
    def start(self) -> None:
        """Begin to make ranges, on every thread."""

    @abstractmethod
    def stop(self) -> None:
        """Leave the program as it was. It is also called if `start` has raised."""

    def caveat(self) -> str | None:
        """What makes its numbers partial in this process, if anything. The report repeats it."""
        return None

    def set_aside(self, error: BaseException) -> None:
        """Stop for good, with one warning. A hook calls this in place of raising."""
        hot.hooks.fail_source(self, error)

    def replaces(self, *functions: Callable[..., Any]) -> None:
        """Its ranges stand for these, so `functions` leaves them out unless a pattern names them.

        That lasts while the source runs.
        """
        hot.hooks.replace_functions(self, functions)
