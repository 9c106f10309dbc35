"""Finding the dotted path of a module that nobody has introduced."""

from __future__ import annotations

import gc
import sys
from collections import Counter
from itertools import chain, compress, tee
from types import FrameType

from torch.nn import Module

from profstubs_torch import internals
from profstubs_torch.labels import ByModule, remember

SEARCHES_PER_CALL_SITE = 20


class Names:
    """A module keeps the first name that it is given."""

    def __init__(self) -> None:
        self._names: ByModule[str] = {}
        self._searches: Counter[tuple[object, ...]] = Counter()

    def of(self, module: Module) -> str:
        if id(module) not in self._names:
            for model in [*self._models_around(module), module]:
                for member, name in _paths(model).values():
                    remember(self._names, member, name)
        return self._names[id(module)][0]

    def _models_around(self, module: Module) -> list[Module]:
        """A module does not know its parent, so this searches the heap, which is slow.

        A line that makes a new module each time it runs pays for one search only.
        """
        site = (type(module).__name__, *_call_site())
        if self._searches[site] >= SEARCHES_PER_CALL_SITE:
            return []
        models = _models_sharing_with(module)
        is_child = any(id(module) in _paths(model) for model in models if model is not module)
        self._searches[site] += 1 if is_child else SEARCHES_PER_CALL_SITE
        return models


def _call_site() -> tuple[str, int]:
    frame: FrameType | None = sys._getframe()
    plumbing = internals.CALL_PLUMBING[0].__code__
    while frame is not None and frame.f_code is not plumbing:
        frame = frame.f_back
    while frame is not None and (frame.f_code is plumbing or frame.f_code.co_name == "__call__"):
        frame = frame.f_back
    return ("", 0) if frame is None else (frame.f_code.co_filename, frame.f_lasti)


def _all_modules() -> list[Module]:
    # One call that stays in C. It is quick, asks no proxy for its `__class__`, and lets no other
    # thread run while it holds that thread's half-built tuples.
    objects, twins = tee(chain.from_iterable(map(gc.get_objects, [None])))
    return list(compress(objects, map(Module.__subclasscheck__, map(type, twins))))


def _models_sharing_with(module: Module) -> list[Module]:
    """The outermost modules that hold it or a part of it, as a model holds a slice's layers.

    The largest comes first.
    """
    modules, parts = _all_modules(), _paths(module).keys()
    children = {id(child) for parent in modules for child in internals.children_of(parent).values()}
    models = [_paths(model) for model in modules if id(model) not in children]
    sharing = sorted((paths for paths in models if parts & paths.keys()), key=len, reverse=True)
    return [next(iter(paths.values()))[0] for paths in sharing]


def _paths(model: Module) -> dict[int, tuple[Module, str]]:
    """Names as `named_modules` gives them, except that wrappers such as DDP add nothing."""
    found: dict[int, tuple[Module, str]] = {}
    waiting = [(model, "")]
    while waiting:
        module, path = waiting.pop()
        if id(module) not in found:
            found[id(module)] = module, path or type(module).__name__
            wrapped = internals.wrapped_child(module)
            for name, child in reversed(internals.children_of(module).items()):
                waiting.append((child, path if name == wrapped else f"{path}.{name}".lstrip(".")))
    return found
