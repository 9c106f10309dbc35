"""The interface that a source implements."""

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
    """The module that the source instruments. The source starts once the program imports that."""

    range_cost_ns: int = 0
    """Roughly how much each of the source's ranges adds to the self time of its parent."""

    @abstractmethod
    def start(self) -> None:
        """Begin to make ranges, on every thread."""

    @abstractmethod
    def stop(self) -> None:
        """Undo all that `start` did. This is also called if `start` has raised."""

    def caveat(self) -> str | None:
        """Why the source's numbers are incomplete in this process, if they are, for the report."""
        return None

    def set_aside(self, error: BaseException) -> None:
        """Stop this source for good, with one warning. Its hooks call this instead of raising."""
        hot.hooks.fail_source(self, error)

    def replaces(self, *functions: Callable[..., Any]) -> None:
        """Declare that this source's ranges already cover the calls of these functions.

        While this source runs, the source `functions` does not trace them unless a pattern names
        them.
        """
        hot.hooks.replace_functions(self, functions)
