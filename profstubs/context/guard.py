"""The base of the context managers that change the state for a block."""

from __future__ import annotations

from profstubs._core import hot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    _Home = tuple[object, hot.Resumable | None]
    _Entry = tuple[_Home, Any]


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
        entries, runner, home = self.__dict__["_entries"], hot.runner(), hot.home()
        found = _take(entries, runner, home)
        if found is None and (kind is not GeneratorExit or runner not in entries):
            # Entered by another coroutine, as AsyncExitStack does.
            found = next(filter(None, (_take(entries, other, home) for other in [*entries])), None)
        if found is None:
            # The collector closes abandoned work in the middle of someone else's. Leave that be.
            _take(entries, runner, None)
        elif kind is not GeneratorExit or self._is_untouched():
            self._undo(found[1])


def _take(entries: dict[int, list[_Entry]], runner: int, home: _Home | None) -> _Entry | None:
    """Remove the runner's last entry that was made in that home, or in any."""
    own = entries.get(runner, [])
    for place in reversed(range(len(own))):
        context, resumed = own[place][0]
        if home is None or context is home[0] or (resumed and resumed is home[1]):
            if len(own) == 1:
                del entries[runner]
            return own.pop(place)
    return None
