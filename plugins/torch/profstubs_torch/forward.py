"""A range around each call of a module. Module hooks are avoided, as they disable fused paths."""

from __future__ import annotations

from typing import Any

from torch import is_grad_enabled
from torch.compiler import is_compiling
from torch.nn import Module

from profstubs_torch import backward, labels, timeline
from profstubs_torch.compiling import compiler_callback, never_compiled
from profstubs_torch.internals import (
    NO_BACKWARD,
    RECOMPUTATION_IS_COMPLETE,
    backward_id,
    module_call,
    next_sequence_nr,
)


@never_compiled(nor_callees=False)
def call_module(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling() or compiler_callback() is not None:
        return module_call.plain(module, *args, **kwargs)
    if backward_id() != NO_BACKWARD:
        return _recompute(module, args, kwargs)
    found = labels.known.get(id(module))
    label = found[0] if found else labels.find(module)
    if label is None or not label.enabled():
        return module_call.plain(module, *args, **kwargs)
    with label.forward:
        if is_grad_enabled():
            return _call_and_note(label, module, args, kwargs)
        return module_call.plain(module, *args, **kwargs)


def _call_and_note(label: labels.Label, module: Module, args: Any, kwargs: Any) -> Any:
    """Call the module, and record which autograd nodes it makes, for the backward pass."""
    calls = timeline.local.timeline
    outer = calls.call
    try:
        calls.call = call = (number := next_sequence_nr(), label.backward, outer)
        calls.marks.append((number, call))  # `switch_to`, inlined to reuse `number`.
        outputs = module_call.plain(module, *args, **kwargs)
    finally:
        calls.switch_to(outer)
    if outer is None:
        try:
            calls.tag(outputs)
        except Exception as error:
            labels.fail(error)
    return outputs


def _recompute(module: Module, args: Any, kwargs: Any) -> Any:
    """Run a forward call inside a backward pass, as activation checkpointing does."""
    found = labels.known.get(id(module))
    with backward.context_of_pass():
        label = found[0] if found else labels.find(module)
        if label is None or not label.enabled():
            return module_call.plain(module, *args, **kwargs)
        failure = None
        label.recomputed.__enter__()
        try:
            return _call_and_note(label, module, args, kwargs)
        except BaseException as error:
            failure = None if type(error).__name__ == RECOMPUTATION_IS_COMPLETE else error
            raise
        finally:
            label.recomputed.__exit__(None, failure, None)
            del failure  # Its traceback refers to this frame, and would keep the tensors alive.
