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

    def _is_untouched(self) -> bool:
        """Whether nothing has been laid over its change, which `_undo` would sweep away."""
        return True

    def __enter__(self) -> None:
        if not hot.compiling():
            entries = self.__dict__.setdefault("_entries", {})
            saved = self._apply()
            entries.setdefault(hot.runner(), []).append((hot.home(), saved))

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if hot.compiling():
            return
        entries, runner = self.__dict__["_entries"], hot.runner()
        if runner not in entries:  # Entered by another coroutine, as AsyncExitStack does.
            runner = list(entries)[-1]
        context, resumed = hot.home()
        own = entries[runner]
        for place in reversed(range(len(own))):
            (its_context, its_resumed), saved = own[place]
            if at_home := its_context is context or (resumed and its_resumed is resumed):
                break
        del own[place if at_home else -1]
        if not own:
            del entries[runner]
        # The collector closes an abandoned task or generator in the middle of someone else's work.
        if at_home and (kind is not GeneratorExit or self._is_untouched()):
            self._undo(saved)
