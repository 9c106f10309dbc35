"""A range for each module that is imported."""

from __future__ import annotations

import _thread
import sys

from profstubs._core import hot
from profstubs._core.importing import like_importlib
from profstubs.sources.interface import Source
from profstubs.sources.registry import register_source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DOMAIN = hot.Domain("imports")
# Every kind of import looks this private function up by name, and calls it only for a module that
# is not loaded yet.
_IMPORTLIB, _LOAD = sys.modules["_frozen_importlib"], "_find_and_load_unlocked"


class _Beginning(_thread._local):
    """A flag for each thread, set while an import's range is being opened.

    A backend may import modules as it opens the range, even the module that the range is for. Those
    imports get no range.
    """

    is_on = False


_beginning = _Beginning()


class Imports(Source):
    range_cost_ns = 1000

    def start(self) -> None:
        plain = self._plain = getattr(_IMPORTLIB, _LOAD)

        @like_importlib
        def load(name: str, *args: Any, **kwargs: Any) -> Any:
            if self._load is not load or _beginning.is_on or name.startswith("profstubs"):
                return plain(name, *args, **kwargs)
            block = _DOMAIN.annotate(f"import {name}")
            hook = None
            try:
                try:
                    _beginning.is_on = True
                    entry = hot.begin_call(block)
                finally:
                    _beginning.is_on = False
                hook = hot.lift_hook()
                module = sys.modules[name] if name in sys.modules else plain(name, *args, **kwargs)
                if entry is not None:
                    hot.end_call(entry)
                return module
            except:
                hot.fail_call(block)
                raise
            finally:
                hot.replace_hook(hook)

        self._load: object = load
        setattr(_IMPORTLIB, _LOAD, load)

    def stop(self) -> None:
        # If another library has wrapped our function since, ours stays in place but is inert.
        if getattr(_IMPORTLIB, _LOAD) is self._load:
            setattr(_IMPORTLIB, _LOAD, self._plain)
        self._load = None


register_source("imports", Imports())
