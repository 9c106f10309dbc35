"""Hiding annotations from torch.compile, whether PyTorch or profstubs is imported first."""

from __future__ import annotations

from profstubs._core import importing
from profstubs._core.text import describe_error
from profstubs.errors import warn_once


def _substitute() -> None:
    try:
        from profstubs.annotating.torchcompile import substitutes

        substitutes.register()
    except Exception as error:
        warn_once(f"annotations may break this PyTorch's compiled graphs: {describe_error(error)}")


def prepare() -> None:
    importing.when_imported("torch._dynamo", _substitute)
