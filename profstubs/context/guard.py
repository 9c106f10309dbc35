"""The base of the context managers that change the state for a block."""

from __future__ import annotations

from profstubs._core import hot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Guard:
    """Can be entered again, and by several threads or tasks at once."""

    def _apply(self) -> Any:
        """Change the state, and return what `_undo` needs."""
        raise NotImplementedError

    def _undo(self, saved: Any) -> None:
        raise NotImplementedError

    def __enter__(self) -> None:
        if not hot.compiling():
            entries = self.__dict__.setdefault("_entries", {})
            saved = self._apply()
            entries.setdefault(hot.runner(), []).append(saved)

    def __exit__(self, *_: object) -> None:
        if hot.compiling():
            return
        entries, runner = self.__dict__["_entries"], hot.runner()
        if runner not in entries:  # Entered by another coroutine, as AsyncExitStack does.
            runner = list(entries)[-1]
        saved = entries[runner].pop()
        if not entries[runner]:
            del entries[runner]
        self._undo(saved)
