"""Every private name of PyTorch that the ranges of modules rely on. Importing it imports torch."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import update_wrapper
from operator import methodcaller
from typing import Any

import torch
from torch.nn import Module

_native: Any = torch._C

next_sequence_nr: Callable[[], int] = _native._autograd._get_sequence_nr
"""The number of the next graph node that this thread makes. Each thread counts for itself."""

sequence_nr: Callable[[Any], int] = methodcaller("_sequence_nr")
AccumulateGrad: type = _native._functions.AccumulateGrad

NO_BACKWARD = -1
backward_id: Callable[[], int] = _native._current_graph_task_id
"""Which backward pass this thread is running, or NO_BACKWARD."""

after_last_node: Callable[[Callable[[], None]], None] = (
    torch.autograd.Variable._execution_engine.queue_callback
)

without_torch_function = _native.DisableTorchFunction
CALL_PLUMBING = (Module._wrapped_call_impl, Module._call_impl)
FORWARDS = ("forward", "_conv_forward")
"""The methods in which a module does its work."""
RECOMPUTATION_IS_COMPLETE = "_StopRecomputationError"
"""The class of exception with which activation checkpointing cuts a recomputation short."""


def is_autograd_compiled() -> bool:
    compiled_autograd = sys.modules.get("torch._dynamo.compiled_autograd")
    return getattr(compiled_autograd, "compiled_autograd_enabled", False)


def _new_carrier() -> Any:
    with without_torch_function(), _native._DisableTorchDispatch():  # No mode may see it.
        return torch.empty(0, device="cpu")


# Not thread-local: old versions crash if a thread of autograd's frees a tensor as it ends.
_idle_carriers = [_new_carrier()]


def hook_lightly(node: Any, hook: Callable[[Any], None]) -> Callable[[], None]:
    """Run a hook before a node, at a fraction of `register_prehook`'s cost. Returns its remover.

    That leaves an empty table on the node, so this is only for a node's last pass.
    """
    try:
        tensor = _idle_carriers.pop()
    except IndexError:
        tensor = _new_carrier()
    tensor._backward_hooks = hooks = {0: hook}
    node._register_hook_dict(tensor)
    _idle_carriers.append(tensor)
    return hooks.clear


def wrapped_child(module: Module) -> str | None:
    """The name of the child for which that module is only a wrapper."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return "module"
    names = "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"
    return next(filter(children_of(module).__contains__, names), None)


def children_of(module: Module) -> dict[str, Module]:
    """It runs none of the module's own code, and takes one that is still being built."""
    return {
        name: child
        for name, child in list(vars(module).get("_modules", {}).items())
        if isinstance(child, Module)
    }


class Patch:
    """A function of PyTorch's that a wrapper can stand in for. The wrapper calls `plain`."""

    def __init__(self, name: str, owner: object) -> None:
        self._name, self._owner = name, owner
        self._wrapper: Callable[..., Any] | None = None
        self.plain: Callable[..., Any] = getattr(owner, name)

    def apply(self, wrapper: Callable[..., Any]) -> None:
        present = getattr(self._owner, self._name)
        if self._wrapper is None or present is self.plain:
            self.plain, self._wrapper = present, update_wrapper(wrapper, present)
            self._replace(present, wrapper)

    def undo(self) -> None:
        """If another library has since wrapped the wrapper, it stays, and has to do nothing."""
        if self._wrapper is not None and getattr(self._owner, self._name) is self._wrapper:
            self._replace(self._wrapper, self.plain)
            self._wrapper = None

    def _replace(self, old: Callable[..., Any], new: Callable[..., Any]) -> None:
        setattr(self._owner, self._name, new)
        # Dynamo goes straight to `forward` only while this is the function that it saw at import.
        for name in ("torch._dynamo.utils", "torch._dynamo.variables.nn_module"):
            dynamo: Any = sys.modules.get(name)
            if getattr(dynamo, "unpatched_nn_module_call_impl", None) is old:
                dynamo.unpatched_nn_module_call_impl = new


# Not `__call__`: compiled graphs have guards on that, and torch.fx swaps it while it traces.
module_call = Patch("_call_impl", Module)
# `backward` and `grad` both end here, with the roots of the graph as the first argument.
run_backward = Patch("_engine_run_backward", torch.autograd)
RETAIN_GRAPH, CREATE_GRAPH, INPUTS = 1, 2, 3
"""Their places among the arguments that follow the roots."""
