"""Hiding annotations from torch.compile, whichever of the two is imported first."""

from __future__ import annotations

import sys

from profstubs._core.text import describe_error
from profstubs.errors import warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_TRACER = "torch._dynamo"


def _substitute() -> None:
    try:
        from profstubs.annotating.torchcompile import substitutes

        substitutes.register()
    except Exception as error:
        warn_once(f"annotations may break this PyTorch's compiled graphs: {describe_error(error)}")


class _Watcher:
    """An import finder that finds nothing itself, and leaves once the tracer has been imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _TRACER:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_then_substitute(module: Any) -> None:
                execute(module)
                if module.__name__ == _TRACER and self in sys.meta_path:
                    # A new list, because other threads may be going through the old one.
                    sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                    _substitute()

            spec.loader.exec_module = execute_then_substitute  # type: ignore[method-assign]
        return spec


def prepare() -> None:
    if _TRACER in sys.modules:
        _substitute()
    else:
        sys.meta_path.insert(0, _Watcher())
