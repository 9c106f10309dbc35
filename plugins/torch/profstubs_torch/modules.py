"""Ranges for the modules of one model."""

from __future__ import annotations

import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import profstubs
from profstubs_torch.labels import ById, Labeller, remember

if TYPE_CHECKING:
    from torch.nn import Module


class _OneModel(Labeller):
    def __init__(self, model: Module, domain: profstubs.Domain) -> None:
        super().__init__(domain)
        self._names: ById[str] = {}
        for path, module in model.named_modules():
            remember(self._names, module, path or type(module).__name__)

    def name_of(self, module: Module) -> str | None:
        found = self._names.get(id(module))
        return found[0] if found else None

    def fail(self, error: Exception) -> None:
        self.remove()
        message = f"annotate_modules failed and was removed: {type(error).__name__}: {error}"
        with suppress(profstubs.ProfstubsWarning):  # Warnings may have been made errors.
            warnings.warn(message, profstubs.ProfstubsWarning, stacklevel=1)

    def remove(self) -> None:
        from profstubs_torch import watching

        watching.remove(self)


class AnnotatedModules:
    """What `annotate_modules` returns. Use it in a `with`, or call `remove`."""

    def __init__(self, model: Module, domain: profstubs.Domain | None) -> None:
        from torch import nn

        from profstubs_torch import watching

        if not isinstance(model, nn.Module):
            raise TypeError(f"annotate_modules takes a torch.nn.Module, not {type(model).__name__}")
        self._labeller = _OneModel(model, domain or profstubs.Domain(profstubs.DEFAULT_DOMAIN))
        watching.add(self._labeller, overrides_others=True)

    def remove(self) -> None:
        """Make no more ranges. Those that are open end when their modules do."""
        self._labeller.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.remove()


def annotate_modules(model: Module, *, domain: profstubs.Domain | None = None) -> AnnotatedModules:
    """Make ranges for each module's forward and backward, named by its dotted path.

    The model itself is named by its class.
    """
    return AnnotatedModules(model, domain)
