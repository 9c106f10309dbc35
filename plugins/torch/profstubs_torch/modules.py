"""A range around the forward pass of each module of a model."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import profstubs

if TYPE_CHECKING:
    from torch.nn import Module


class _Calls(threading.local):
    def __init__(self) -> None:
        self.open: list[tuple[_Hooks, BaseException | None]] = []


_calls = _Calls()


class _Hook:
    """In a copy or a pickle of the model it does nothing, and needs only the standard library."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function

    def __call__(self, *_: object) -> None:
        if not sys.modules["torch"].compiler.is_compiling():
            self._function()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (nullcontext.__exit__,)


class _Hooks:
    """Hooks, not a wrapped `forward`, so that the model still copies, pickles and replicates."""

    def __init__(self, module: Module, note: profstubs.Annotation) -> None:
        self._note = note
        self._calls: list[None] = []  # One for each that is open, on any thread.
        self._removed = False
        self._before = module.register_forward_pre_hook(_Hook(self.before), prepend=True)
        self._after = module.register_forward_hook(_Hook(self.after), always_call=True)

    def before(self) -> None:
        if not self._removed:
            self._calls.append(None)
            self._note.__enter__()
            _calls.open.append((self, sys.exception()))

    def after(self) -> None:
        # With this exception, activation checkpointing cuts a recomputation short.
        stopped = type(sys.exception()).__name__ == "_StopRecomputationError"
        self._close(None if stopped else sys.exception())

    def remove(self, error: BaseException | None) -> None:
        self._removed = True
        self._before.remove()
        self._close(error)

    def _close(self, error: BaseException | None) -> None:
        """End this module's range, and any inside it that a KeyboardInterrupt left open."""
        if any(hooks is self for hooks, _ in reversed(_calls.open)):
            hooks = None
            while hooks is not self:
                hooks, handled_before = _calls.open.pop()
                hooks._note.__exit__(None, None if error is handled_before else error, None)
                hooks._calls.pop()
        if self._removed and not self._calls:  # Not before: another thread may be inside.
            self._after.remove()


class AnnotatedModules:
    """What `annotate_modules` returns. Use it in a `with`, or call `remove`."""

    def __init__(self, model: Module, domain: profstubs.Domain | None) -> None:
        from torch import jit, nn

        if not isinstance(model, nn.Module):
            raise TypeError(f"annotate_modules takes a torch.nn.Module, not {type(model).__name__}")
        annotate = profstubs.annotate if domain is None else domain.annotate
        self._hooks = [
            _Hooks(module, annotate(path or type(module).__name__))
            for path, module in model.named_modules()
            if not isinstance(module, jit.ScriptModule)  # Those take no hooks.
        ]

    def remove(self) -> None:
        """Leave the model as it was."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        while self._hooks:
            self._hooks.pop().remove(error)


def annotate_modules(model: Module, *, domain: profstubs.Domain | None = None) -> AnnotatedModules:
    """Make each forward a range, named by its module's dotted path or by the model's class."""
    return AnnotatedModules(model, domain)
