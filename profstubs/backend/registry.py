"""The backends by name: registering them, and loading their plugins on first use."""

from __future__ import annotations

import _thread

from profstubs._core.text import describe_error, did_you_mean
from profstubs.backend.stubs import (
    BUILT_IN,
    INTERFACE_VERSION,
    DefaultStubs,
    ProfilerStubs,
    not_enabled,
)
from profstubs.errors import BackendNotEnabledError, UnknownKeyError, raise_if_signalled, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.metadata import EntryPoint
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])
    T = TypeVar("T")

# The two kinds of plugin, each as the prefix of its entry points' names.
BACKEND, SOURCE = "", "source."
_HOOKS = {BACKEND: "profstubs_register_backends", SOURCE: "profstubs_register_sources"}

on_change: list[Callable[[], None]] = []


class Backend:
    """A backend's name and stubs, and why it has failed or what it waits for, if anything."""

    def __init__(self, name: str, stubs: ProfilerStubs) -> None:
        self.name = name
        self.stubs = stubs
        self.failure: str | None = None
        self.waiting_for: str | None = None

    def set_aside(self, error: BaseException) -> None:
        raise_if_signalled(error)
        if self.failure is None:
            self.failure = describe_error(error)
            _changed()
            warn_once(f"backend {self.name!r} failed and was set aside: {self.failure}")

    def obstacle(self) -> str | None:
        """Why it cannot work, or None."""
        try:
            if self.failure is None:
                if self.stubs.enabled():
                    return None
                return self.waiting_for or self.stubs.disabled_reason()
        except Exception as error:
            self.set_aside(error)
        return f"Upgrade or uninstall its plugin, which failed with {self.failure}"

    def can_time(self) -> bool:
        try:
            return self.failure is None and self.stubs.untimed_reason() is None
        except Exception as error:
            self.set_aside(error)
            return False


_registered: dict[str, Backend] = {}
_unregistered: dict[str, Backend] = {}
_plugins: dict[str, EntryPoint] | None = None


class _Loading(_thread._local):
    names: tuple[str, ...] = ()


_loading = _Loading()


def _changed() -> None:
    for callback in on_change:
        callback()


def clean_name(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a backend's name must be a str, not {type(name).__name__}")
    return name.strip().lower()


def register_methods(name: str, stubs: ProfilerStubs) -> None:
    """Make `stubs` the backend called `name`, in place of an earlier one or a plugin's."""
    name = clean_name(name)
    if not name or name == "record" or ":" in name or "," in name:
        raise ValueError(f"{name!r} cannot name a backend: it is empty, 'record', or has : or ,")
    if not isinstance(stubs, ProfilerStubs):
        raise TypeError(f"backend {name!r} must be an instance of ProfilerStubs, not {stubs!r}")
    if stubs.interface_version != INTERFACE_VERSION:
        older = "the plugin" if stubs.interface_version < INTERFACE_VERSION else "profstubs"
        raise BackendNotEnabledError(
            f"backend {name!r} is written for plugin interface version {stubs.interface_version}, "
            f"and this profstubs has version {INTERFACE_VERSION}: upgrade {older}"
        )
    if _loading.names:
        _registered.setdefault(name, Backend(name, stubs))
    else:
        _registered[name] = Backend(name, stubs)
    _changed()


def unregister(name: str) -> None:
    del _registered[name]
    _changed()


def register_cuda_methods(stubs: ProfilerStubs) -> None:
    register_methods("cuda", stubs)


def register_itt_methods(stubs: ProfilerStubs) -> None:
    register_methods("itt", stubs)


def register_privateuse1_methods(stubs: ProfilerStubs) -> None:
    register_methods("privateuse1", stubs)


def hookimpl(function: F) -> F:
    """Mark a plugin's `profstubs_register_backends` or `profstubs_register_sources` function."""
    from profstubs.backend import discovery

    return discovery.hookimpl(function)


def plugins(kind: str = BACKEND) -> dict[str, EntryPoint]:
    """The entry points of the installed backends, or of the installed sources, by name."""
    global _plugins
    if _plugins is None:
        try:
            from profstubs.backend import discovery

            _plugins = discovery.installed()
        except Exception as error:  # Any distribution on the path may have unreadable metadata.
            raise_if_signalled(error)
            warn_once(f"cannot list the installed plugins: {describe_error(error)}")
            return {}
    of_kind = (name for name in _plugins if name.startswith(SOURCE) == (kind == SOURCE))
    return {name.removeprefix(kind): _plugins[name] for name in of_kind}


def lookup(name: str) -> Backend:
    """The backend of that name, loading its plugin if need be. A broken one is set aside."""
    if name in _registered:
        return _registered[name]
    backend = _unregistered.setdefault(name, Backend(name, DefaultStubs(name)))
    if backend.failure is None and name not in _loading.names and name in plugins():
        _load(backend)
    return _registered.get(name, backend)


def _load(placeholder: Backend) -> None:
    name = placeholder.name
    try:
        placeholder.waiting_for = load_plugin(name)
        if name not in _registered and placeholder.waiting_for is None:
            raise LookupError(f"the plugin registered no backend called {name!r}")
    except (Exception, SystemExit) as error:
        _registered.get(name, placeholder).set_aside(error)


def load_plugin(name: str, kind: str = BACKEND) -> str | None:
    # It needs no lock. Python imports the plugin once, and only its first registration counts.
    from profstubs.backend import discovery

    return as_plugin(kind + name, lambda: discovery.load(plugins(kind)[name], _HOOKS[kind]))


def as_plugin(name: str, load: Callable[[], T]) -> T:
    """Call `load`. A backend that it registers does not replace one that is there already."""
    outer = _loading.names
    _loading.names = (*outer, name)
    try:
        return load()
    finally:
        _loading.names = outer


def is_loading(name: str) -> bool:
    return name in _loading.names


def names() -> list[str]:
    return sorted({*BUILT_IN, *_registered, *plugins()})


def check_name(name: str, also: tuple[str, ...] = ()) -> None:
    """Raise unless a backend of that name is built in, registered or installed."""
    if not (name in BUILT_IN or name in _registered or name in plugins()):
        raise unknown("backend", name, [*names(), *also])


def unknown(what: str, name: str, known: list[str]) -> UnknownKeyError:
    question = did_you_mean(repr(name), map(repr, known))
    hint = f"{question.capitalize()} " if question else ""
    return UnknownKeyError(f"Unknown {what} {name!r}. {hint}Known: {', '.join(known)}.")


def require(name: str, *, may_wait: bool = False) -> str:
    """Raise unless the backend can work, and return its clean name.

    With `may_wait`, a backend that only waits for its library to be imported is accepted too.
    """
    name = clean_name(name)
    check_name(name)
    backend = lookup(name)
    obstacle = backend.obstacle()
    if obstacle is not None and not (may_wait and backend.waiting_for):
        raise not_enabled(name, obstacle)
    return name


def get_stubs(name: str) -> ProfilerStubs:
    """The stubs registered under `name`, or a constant `DefaultStubs` if there are none."""
    return lookup(clean_name(name)).stubs


def cuda_stubs() -> ProfilerStubs:
    return get_stubs("cuda")


def itt_stubs() -> ProfilerStubs:
    return get_stubs("itt")


def privateuse1_stubs() -> ProfilerStubs:
    return get_stubs("privateuse1")
