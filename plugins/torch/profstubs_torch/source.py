"""The source `torch`. Importing this module registers it, and does not import PyTorch."""

from __future__ import annotations

from typing import TYPE_CHECKING

import profstubs
from profstubs_torch.labels import ById, Labeller, remember

if TYPE_CHECKING:
    from torch.nn import Module

_DOMAIN = profstubs.Domain("torch")


class _EveryModule(Labeller):
    def __init__(self, source: profstubs.Source) -> None:
        from profstubs_torch.naming import Names

        super().__init__(_DOMAIN)
        self._source, self._names = source, Names(_DOMAIN)
        self._replaced: ById[None] = {}

    def name_of(self, module: Module) -> str:
        return self._names.of(module)

    def prepare(self, module: Module) -> None:
        from profstubs_torch.internals import FORWARDS

        for kind in type(module).__mro__:  # A subclass's `forward` often calls its base's.
            if id(kind) not in self._replaced:
                remember(self._replaced, kind, None)
                self._source.replaces(*filter(callable, map(vars(kind).get, FORWARDS)))

    def fail(self, error: Exception) -> None:
        self._source.set_aside(error)


class TorchSource(profstubs.Source):
    library = "torch"
    # For a forward that builds a graph. Without a graph it is half, and backward is three times.
    range_cost_ns = 2000

    def __init__(self) -> None:
        self._modules: _EveryModule | None = None

    def start(self) -> None:
        from torch.compiler import is_compiling, is_dynamo_compiling

        from profstubs_torch import internals, record_function, watching

        self.replaces(is_compiling, is_dynamo_compiling)  # Our own wrappers call these.
        self.replaces(*internals.CALL_PLUMBING, *record_function.PLUMBING)
        self._modules = _EveryModule(self)
        watching.add(self._modules, overrides_others=False)
        record_function.start(self, _DOMAIN)

    def stop(self) -> None:
        modules, self._modules = self._modules, None
        if modules is not None:
            from profstubs_torch import record_function, watching

            record_function.stop()
            watching.remove(modules)


profstubs.register_source("torch", TorchSource())
