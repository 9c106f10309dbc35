"""Acting once the program has imported a module, without importing it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])

_waiting: list[tuple[str, Callable[[], None]]] = []


def like_importlib(function: F) -> F:
    """Have tracebacks and a warning's `stacklevel` skip its frames, as they skip importlib's."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


def when_imported(name: str, callback: Callable[[], None]) -> None:
    """Call back now if that module is there, or else as soon as it is. It must not raise."""
    _waiting.append((name, callback))
    _call_back()
    if _waiting and _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def cancel(callback: Callable[[], None]) -> None:
    for waiter in _waiting[:]:
        if waiter[1] == callback:
            _take(waiter)
    _call_back()


def _take(waiter: tuple[str, Callable[[], None]]) -> bool:
    try:
        _waiting.remove(waiter)
    except ValueError:  # Another thread was first.
        return False
    return True


def _is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    # A test's mock is not the library, and any question would load a lazy module.
    if not issubclass(type(module), type(sys)) or type(module).__name__ == "_LazyModule":
        return False
    return not getattr(getattr(module, "__spec__", None), "_initializing", False)


def _call_back(just_executed: str | None = None) -> None:
    for waiter in _waiting[:]:
        if (waiter[0] == just_executed or _is_imported(waiter[0])) and _take(waiter):
            waiter[1]()
    if not _waiting and _watcher in sys.meta_path:
        # A new list, because other threads may be going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not _watcher]


class _Watcher:
    """An import finder that finds nothing itself."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        _call_back()  # For a module that was half imported when the wait began.
        if not any(name == awaited for awaited, _ in _waiting):
            return None
        finders = sys.meta_path
        others = finders[finders.index(self) + 1 :] if self in finders else []
        asks = (finder.find_spec for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, (ask(name, path, target) for ask in asks)), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module is executed."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    @like_importlib
    def exec_module(self, module: Any) -> None:
        loader: Any = self._loader
        if self._spec.loader is self:  # type: ignore[comparison-overlap]
            self._spec.loader = module.__loader__ = loader
        loader.exec_module(module)
        _call_back(self._spec.name)


_watcher = _Watcher()
