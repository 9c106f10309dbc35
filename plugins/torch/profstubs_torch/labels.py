"""Labels, which hold the ranges of a module, and labellers, which give modules their names."""

from __future__ import annotations

import itertools
import weakref
from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import profstubs

if TYPE_CHECKING:
    from torch.nn import Module

T = TypeVar("T")
ById = dict[int, tuple[T, weakref.ref[Any]]]
"""A table keyed by `id`, since a module may be unhashable or equal to another."""


def remember(table: ById[T], holder: object, value: T) -> T:
    """Store a value for as long as `holder` lives.

    If there is one already, keep and return that.
    """
    key = id(holder)
    return table.setdefault(key, (value, weakref.ref(holder, partial(table.pop, key))))[0]


DOUBLE_BACKWARD = 1
"""Setting this bit in a backward range's number gives the number of its double-backward range."""

backward_ranges: dict[int, tuple[profstubs.Domain, str]] = {}
"""The domain and name of each backward range, by number.

A removed labeller's numbers are deleted, so the graphs that were built under it make no ranges.
"""

_numbers = itertools.count(0, 2)


class Label:
    """The forward, recomputed and backward ranges of the modules that share one name."""

    __slots__ = ("backward", "enabled", "forward", "recomputed")

    def __init__(self, domain: profstubs.Domain, name: str) -> None:
        self.enabled = domain.enabled
        self.forward = domain.annotate(name)
        self.recomputed = domain.annotate(f"{name} (recomputed)")
        self.backward = next(_numbers)
        backward_ranges[self.backward] = domain, f"{name} (backward)"
        backward_ranges[self.backward | DOUBLE_BACKWARD] = domain, f"{name} (double backward)"


class Labeller(ABC):
    """Something that names modules: the source `torch`, or one call of `annotate_modules`."""

    def __init__(self, domain: profstubs.Domain) -> None:
        self.domain = domain
        self._labels: dict[str, Label] = {}

    @abstractmethod
    def name_of(self, module: Module) -> str | None:
        """The module's name, or None if this labeller does not cover the module."""

    @abstractmethod
    def fail(self, error: Exception) -> None:
        """Stop, with one warning."""

    def prepare(self, module: Module) -> None:  # noqa: B027
        """Called before a module's first range, even if another labeller names that module."""

    def label(self, name: str) -> Label:
        return self._labels.get(name) or self._labels.setdefault(name, Label(self.domain, name))

    def drop_labels(self) -> None:
        while self._labels:
            number = self._labels.popitem()[1].backward
            del backward_ranges[number], backward_ranges[number | DOUBLE_BACKWARD]


labellers: tuple[Labeller, ...] = ()
"""The active labellers. The first that has a name for a module labels it."""

known: ById[Label | None] = {}
"""Each module's label. It is replaced when the labellers change, so stale answers are lost."""


def set_labellers(*present: Labeller) -> None:
    global labellers, known
    labellers, known = present, {}


def any_enabled() -> bool:
    for labeller in labellers:  # noqa: SIM110 (a generator would cost more than the question)
        if labeller.domain.enabled():
            return True
    return False


def find(module: Module) -> Label | None:
    """The label of a module that is not in `known`."""
    table = known
    try:
        if not any_enabled():  # Naming is slow, so it waits until ranges go somewhere.
            return None
        for labeller in labellers:
            labeller.prepare(module)
        for labeller in labellers:
            if (name := labeller.name_of(module)) is not None:
                return remember(table, module, labeller.label(name))
        return remember(table, module, None)
    except Exception as error:
        fail(error)
        return None


def fail(error: Exception) -> None:
    """The hooks are shared, so an error in one stops every labeller."""
    # A RecursionError is the program's, and will soon recur in its own code.
    if not isinstance(error, RecursionError):
        for labeller in labellers:
            labeller.fail(error)
