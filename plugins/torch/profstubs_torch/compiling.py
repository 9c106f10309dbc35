"""Keeping torch.compile away from our wrappers, through PyTorch's private names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])

_native: Any = torch._C
_eval_frame = _native._dynamo.eval_frame


def never_compiled(*, nor_callees: bool) -> Callable[[F], F]:
    """A decorator that stops torch.compile from starting a graph at a function.

    With `nor_callees`, the functions that it calls are skipped too.
    """

    def decorate(function: F) -> F:
        if hasattr(_eval_frame, "set_code_exec_strategy"):
            actions = _eval_frame._FrameAction
            callees = actions.SKIP if nor_callees else actions.DEFAULT
            strategy = _eval_frame._FrameExecStrategy(actions.SKIP, callees)
            _eval_frame.set_code_exec_strategy(function.__code__, strategy)
        else:  # PyTorch 2.6 cannot be told to skip the callees.
            _eval_frame.skip_code(function.__code__)
        return function

    return decorate


@never_compiled(nor_callees=False)
def _callback_by_swapping() -> object:
    _eval_frame.set_eval_frame(callback := _eval_frame.set_eval_frame(None))
    return callback


# Before PyTorch 2.8 the getter returns a reference that it does not own, which leads to a crash.
compiler_callback: Callable[[], object] = (
    _eval_frame.get_eval_frame_callback
    if tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 8)
    else _callback_by_swapping
)
"""Returns something other than None inside a compiled call, even in its uncompiled parts."""
