"""Running a callback when the program imports a module, without importing that module ourselves."""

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
    """Make tracebacks and `stacklevel` skip the function's frames, as they skip importlib's."""
    function.__code__ = function.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    return function


def when_imported(name: str, callback: Callable[[], None]) -> None:
    """Call `callback`, which must not raise, once the module is imported. That may be right now."""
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
    except ValueError:  # Another thread has taken it first.
        return False
    return True


def _is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    # A test's mock is not the library, and reading any attribute of a lazy module would load it.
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
    """An import finder that wraps the loaders which other finders give for awaited modules."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        _call_back()  # Catches a module that was half imported when when_imported() was called.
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
