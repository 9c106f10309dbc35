"""The private names of PyTorch that module ranges rely on. Importing this imports torch."""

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
"""The sequence number of the next autograd node that this thread makes. It is per thread."""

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
    """An empty tensor, used only to hand a dict of hooks to a node."""
    # Hide it from the program's modes.
    with without_torch_function(), _native._DisableTorchDispatch():
        return torch.empty(0, device="cpu")


# Not thread-local, because old versions of PyTorch crash if an autograd thread frees a tensor as it
# exits.
_idle_carriers = [_new_carrier()]


def hook_lightly(node: Any, hook: Callable[[Any], None]) -> Callable[[], None]:
    """Run a hook before a node, at a fraction of `register_prehook`'s cost. Returns its remover.

    The remover leaves an empty dict of hooks on the node, so use this only for a node's last pass.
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
    """If the module only wraps one child, as DDP does, that child's name. Otherwise None."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return "module"
    names = "_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"
    return next(filter(children_of(module).__contains__, names), None)


def children_of(module: Module) -> dict[str, Module]:
    """A module's children, found without running its code. It may still be under construction."""
    return {
        name: child
        for name, child in list(vars(module).get("_modules", {}).items())
        if isinstance(child, Module)
    }


class Patch:
    """Replaces one function of PyTorch's with a wrapper.

    The wrapper calls the original as `plain`.
    """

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
        """Restore the original, unless another library has wrapped our wrapper since.

        In that case ours stays in place, so it must be harmless when it is off.
        """
        if self._wrapper is not None and getattr(self._owner, self._name) is self._wrapper:
            self._replace(self._wrapper, self.plain)
            self._wrapper = None

    def _replace(self, old: Callable[..., Any], new: Callable[..., Any]) -> None:
        setattr(self._owner, self._name, new)
        # Dynamo traces straight into `forward` only if `_call_impl` is the function that it saved
        # at import, so update what it saved.
        for name in ("torch._dynamo.utils", "torch._dynamo.variables.nn_module"):
            dynamo: Any = sys.modules.get(name)
            if getattr(dynamo, "unpatched_nn_module_call_impl", None) is old:
                dynamo.unpatched_nn_module_call_impl = new


# Not `__call__`: compiled graphs have guards on that, and torch.fx swaps it while it traces.
module_call = Patch("_call_impl", Module)
# `backward` and `grad` both end here, with the roots of the graph as the first argument.
run_backward = Patch("_engine_run_backward", torch.autograd)
RETAIN_GRAPH, CREATE_GRAPH, INPUTS = 1, 2, 3
"""The indexes of those options among the arguments that follow the roots."""
