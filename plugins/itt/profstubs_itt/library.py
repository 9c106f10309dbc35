"""Finding Intel's ITT library, which loads the collector and points to each of its functions.

The packages `ittapi` and `pyitt` link that library into an extension module. Their Python
interfaces have no metadata, markers or counters. So we load the module with ctypes, without
importing it, and use only the pointers.
"""

from __future__ import annotations

import ctypes
import os
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

COLLECTOR = "INTEL_LIBITTNOTIFY64"

_INIT_SUCCESSFUL = 4


@cache
def _library() -> ctypes.CDLL | None:
    for name in ("ittapi", "pyitt") if sys.platform == "linux" else ():
        package = find_spec(name)
        module = package and PathFinder.find_spec("native", package.submodule_search_locations)
        if module is not None:
            return ctypes.CDLL(module.origin)
    return None


@cache
def obstacle() -> str | None:
    """Why no collector can be reached, or None."""
    library = _library()
    if library is None:
        return "It needs ittapi or pyitt, which it installs on x86-64 Linux only."
    path = os.getenv(COLLECTOR)
    if not path:
        return f"No collector is attached: run under `vtune -collect`, which sets {COLLECTOR}."
    try:
        ctypes.CDLL(path)
    except OSError as error:
        return f"{COLLECTOR} must name a collector that can be loaded ({error})."
    if library["__itt_get_collection_state"]() != _INIT_SUCCESSFUL:
        return f"Intel's library has not loaded the collector: set {COLLECTOR} before it starts."
    return None


def pointer_to(function: str) -> int:
    """The address of the variable that points to the collector's `__itt_FUNCTION`."""
    library = _library()
    assert library is not None
    return ctypes.addressof(ctypes.c_void_p.in_dll(library, f"__itt_{function}_ptr__3_0"))
