"""Finding and loading installed plugins. Importing this is slow, so it waits until it is needed."""

from __future__ import annotations

from importlib.metadata import EntryPoint, entry_points

import pluggy

GROUP = "profstubs"

hookimpl = pluggy.HookimplMarker(GROUP)


class _Hooks:
    @pluggy.HookspecMarker(GROUP)(firstresult=True)
    def profstubs_register_backends(self) -> str | None:
        """Register the plugin's backend, or return why that has to wait for the program."""

    @pluggy.HookspecMarker(GROUP)(firstresult=True)
    def profstubs_register_sources(self) -> None:
        """Register the plugin's source."""

    @pluggy.HookspecMarker(GROUP)(firstresult=True)
    def profstubs_prepare_check(self) -> None:
        """In `doctor --check`, do what the backend is waiting for a program to do."""


def installed() -> dict[str, EntryPoint]:
    """The entry points by name. The first on `sys.path` wins."""
    found: dict[str, EntryPoint] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name.strip().lower(), entry)
    return found


def load(entry: EntryPoint, hook: str) -> str | None:
    """Import one plugin and call its hook. It has a manager to itself, so it fails alone."""
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(_Hooks)
    manager.register(entry.load(), entry.name)
    manager.check_pending()
    waiting_for: str | None = getattr(manager.hook, hook)()
    return waiting_for
