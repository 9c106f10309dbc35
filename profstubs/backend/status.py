"""The state of each backend, as `backends()` and `profstubs doctor` report it."""

from __future__ import annotations

from profstubs.backend import registry
from profstubs.backend.stubs import DefaultStubs


class BackendStatus:
    """One backend's state, and the distribution that provides it.

    `state` is "enabled", "disabled", "broken" or "missing". Unless it is enabled, `reason` says why
    and what to do.
    """

    def __init__(self, backend: registry.Backend) -> None:
        entry = registry.plugins().get(backend.name)
        self.name = backend.name
        self.reason = backend.obstacle()
        self.distribution = entry.dist.name if entry and entry.dist else None
        self.version = entry.dist.version if entry and entry.dist else None
        if self.reason is None:
            self.state = "enabled"
        elif backend.failure is not None:
            self.state = "broken"
        elif entry is None and isinstance(backend.stubs, DefaultStubs):
            self.state = "missing"
        else:
            self.state = "disabled"

    def __repr__(self) -> str:
        return f"<{self.name}: {self.state}{'. ' + self.reason if self.reason else ''}>"


def backends() -> list[BackendStatus]:
    """Load every installed plugin, and list each backend with its state and the reason."""
    return [BackendStatus(registry.lookup(name)) for name in registry.names()]
