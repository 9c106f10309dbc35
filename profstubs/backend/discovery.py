"""Finding and loading installed plugins. This module is slow to import, so it is loaded lazily."""

from __future__ import annotations

from importlib.metadata import EntryPoint, entry_points

import pluggy

GROUP = "profstubs"

hookimpl = pluggy.HookimplMarker(GROUP)


class _Hooks:
    @pluggy.HookspecMarker(GROUP)(firstresult=True)
    def profstubs_register_backends(self) -> str | None:
        """Register the plugin's backend.

        If the program has to do something first, such as import a framework, return that reason.
        The hook is then called again at later ranges.
        """

    @pluggy.HookspecMarker(GROUP)(firstresult=True)
    def profstubs_register_sources(self) -> None:
        """Register the plugin's source."""

    @pluggy.HookspecMarker(GROUP)(firstresult=True)
    def profstubs_prepare_check(self) -> None:
        """Under `doctor --check`, do the set-up that the backend would expect from a program."""


def installed() -> dict[str, EntryPoint]:
    """The entry points by name. If two have the same name, the first on `sys.path` wins."""
    found: dict[str, EntryPoint] = {}
    for entry in entry_points(group=GROUP):
        found.setdefault(entry.name.strip().lower(), entry)
    return found


def load(entry: EntryPoint, hook: str) -> str | None:
    """Import one plugin and call a hook.

    Each has its own manager, so its failure affects no other.
    """
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(_Hooks)
    manager.register(entry.load(), entry.name)
    manager.check_pending()
    waiting_for: str | None = getattr(manager.hook, hook)()
    return waiting_for
