"""Scope paths without their numbers, by which a report sums ranges."""

from __future__ import annotations

import numpy as np

from profstubs.trace.analyse.view import View
from profstubs.trace.read import forest
from profstubs.trace.read.forest import pick

LONGEST_PATH = 1000


class Paths:
    """The distinct sequences of names from a root, and which of them each row of a view has."""

    def __init__(self, view: View) -> None:
        self.names = view.tables.names
        self.name_of_row = name = view.column(view.tables.name)
        if len(view.copied):
            name[len(view.tables.name) :][view.copy_is_root] += len(self.names)
        self.of_row = path = forest.path_ids(view.parent, name)
        example = np.zeros(path.max(initial=-1) + 1, np.int32)
        example[path] = np.arange(len(path), dtype=np.int32)
        self.name, self.parent = name[example], pick(path, view.parent[example])

    def spell_name(self, number: int) -> str:
        linked, name = divmod(number, len(self.names))
        return self.names[name] + " (linked)" * linked

    def spell(self, path: int) -> str:
        text = self.spell_name(int(self.name[path]))
        while (path := self.parent[path]) >= 0 and len(text) < LONGEST_PATH:
            text = f"{self.spell_name(int(self.name[path]))}/{text}"
        return text
