"""Finding a module's dotted path when we were never given the model that contains it."""

from __future__ import annotations

import gc
import sys
from itertools import chain, compress
from types import FrameType
from typing import Any

from torch.nn import Module

import profstubs
from profstubs_torch import internals
from profstubs_torch.labels import ById, remember

SEARCHES_PER_CALL_SITE = 20

Paths = dict[int, tuple[Module, str]]
"""The modules of a model and their names, by `id`. The model itself is the first."""


class Names:
    """The names of modules. A module keeps the first name that it is given."""

    def __init__(self, domain: profstubs.Domain) -> None:
        self._search = domain.annotate("profstubs: finding models")
        self._names: ById[str] = {}
        self._found: ById[None] = {}
        self._searches: dict[tuple[object, ...], int] = {}

    def of(self, module: Module) -> str:
        if id(module) not in self._names:
            models = []
            if id(module) in self._found:
                models = _models_sharing_with(module, self._still_alive())
            elif self._searches.get(site := _call_site(module), 0) < SEARCHES_PER_CALL_SITE:
                models = self._search_heap(module, site)
            for paths in [*models, _paths(module)]:
                for member, name in paths.values():
                    remember(self._names, member, name)
        return self._names[id(module)][0]

    def _search_heap(self, module: Module, site: tuple[object, ...]) -> list[Paths]:
        """Find the models that contain a module by searching the heap, as it has no parent link.

        This is slow, so it has its own range. A call site that makes a new module each time pays
        for only one search.
        """
        with self._search:
            modules = _all_modules()
            for found in modules:
                remember(self._found, found, None)
            models = _models_sharing_with(module, modules)
        is_child = any(id(module) in list(paths)[1:] for paths in models)
        spent = 1 if is_child else SEARCHES_PER_CALL_SITE
        self._searches[site] = self._searches.get(site, 0) + spent
        return models

    def _still_alive(self) -> list[Module]:
        modules = [reference() for _, reference in list(self._found.values())]
        return [module for module in modules if module is not None]


def _call_site(module: Module) -> tuple[object, ...]:
    frame: FrameType | None = sys._getframe()
    plumbing = internals.CALL_PLUMBING[0].__code__
    while frame is not None and frame.f_code is not plumbing:
        frame = frame.f_back
    while frame is not None and (frame.f_code is plumbing or frame.f_code.co_name == "__call__"):
        frame = frame.f_back
    return type(module).__name__, frame and (frame.f_code.co_filename, frame.f_lineno)


def _all_modules() -> list[Module]:
    # This is one call that stays in C. So it is fast, it asks no proxy for its `__class__`, and no
    # other thread runs while we hold references to its half-built tuples. The list of all objects
    # contains itself, so it is cleared. Otherwise they would all live until the next collection.
    heap: list[Any] = []
    fill, clear = map(heap.extend, map(gc.get_objects, [None])), map(list.clear, [heap])
    modules = compress(heap, map(Module.__subclasscheck__, map(type, heap)))
    found: list[Any] = list(chain(fill, modules, clear))
    return found[1:-1]  # Filling and clearing each gave a None.


def _models_sharing_with(module: Module, modules: list[Module]) -> list[Paths]:
    """The outermost modules that contain `module` or any part of it, largest first.

    A part is enough because a slice of a model, for example, shares its layers with that model.
    """
    parts = _paths(module).keys()
    children = {id(child) for parent in modules for child in internals.children_of(parent).values()}
    models = [_paths(model) for model in modules if id(model) not in children]
    return sorted((paths for paths in models if parts & paths.keys()), key=len, reverse=True)


def _paths(model: Module) -> Paths:
    """Names as `named_modules` gives them, except that wrappers such as DDP add no prefix."""
    found: Paths = {}
    waiting = [(model, "", "")]  # A module, its name, and what its children's names start with.
    while waiting:
        module, name, prefix = waiting.pop()
        if id(module) not in found:
            found[id(module)] = module, name or type(module).__name__
            wrapped = internals.wrapped_child(module)
            for key, child in reversed(internals.children_of(module).items()):
                if key == wrapped:
                    waiting.append((child, name and prefix + key, prefix))
                else:
                    waiting.append((child, prefix + key, f"{prefix}{key}."))
    return found
