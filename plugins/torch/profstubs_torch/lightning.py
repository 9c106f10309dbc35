"""Lightning's actions as ranges: `Trainer(profiler=Profiler())`."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import profstubs

_DOMAIN = profstubs.Domain("lightning")


def _base() -> Any:
    """Lightning's Profiler class, from either of its two package names. Both trainers accept it."""
    uses_old_name = "lightning" not in sys.modules and (
        "pytorch_lightning" in sys.modules
        or (find_spec("lightning") is None and find_spec("pytorch_lightning") is not None)
    )
    package = "pytorch_lightning" if uses_old_name else "lightning.pytorch"
    return import_module(f"{package}.profilers").Profiler


class Profiler(_base()):  # type: ignore[misc]
    """Makes a range of each action, in the domain `lightning`. It starts no recording."""

    def __init__(self) -> None:
        super().__init__()
        self._open: list[tuple[str, profstubs.Annotation]] = []

    def profile(self, action_name: str) -> profstubs.Annotation:
        return _DOMAIN.annotate(action_name)

    def start(self, action_name: str) -> None:
        self._open.append((action_name, _DOMAIN.annotate(action_name).__enter__()))

    def stop(self, action_name: str) -> None:
        for action in reversed(self._open):  # Actions may overlap, and end in any order.
            if action[0] == action_name:
                self._open.remove(action)
                action[1].__exit__(None, None, None)
                return

    def teardown(self, stage: str | None) -> None:
        while self._open:  # An exception has skipped the `stop` of these actions.
            self.stop(self._open[-1][0])
        super().teardown(stage)

    def __getstate__(self) -> dict[str, Any]:
        # The trainer leaves a weak proxy of the model here, which would pickle the model itself.
        return {**vars(self), "_open": [], "_lightning_module": None}
