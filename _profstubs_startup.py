"""Imports profstubs as Python starts. `profstubs.pth` loads this only if sources are wanted.

PYTEST_DONT_REWRITE keeps pytest from warning that this module was imported before pytest started.
"""

import os
import site
import sys


def _forget_shadowed(names: set[str]) -> None:
    """Unload the modules that profstubs imported and that the program has its own version of.

    The program's folder is not on `sys.path` yet, so we got the standard `queue`, for example. The
    program must still get its own `queue.py`.
    """
    script = sys.argv[0]
    folder = "" if script in ("-c", "-m", "-", "") else os.path.dirname(os.path.realpath(script))
    for name in () if sys.flags.safe_path else names:
        path = os.path.join(folder, name.partition(".")[0])
        spec = getattr(sys.modules[name], "__spec__", None)
        is_file = spec is not None and spec.has_location and not name.startswith("profstubs")
        if is_file and (os.path.exists(f"{path}.py") or os.path.exists(f"{path}/__init__.py")):
            del sys.modules[name]


def _start() -> None:
    site.execsitecustomize = _customize
    _customize()
    before = set(sys.modules)
    try:
        __import__("profstubs")
    except Exception as error:
        print(f"profstubs: no sources in process {os.getpid()}: {error!r}", file=sys.stderr)
    _forget_shadowed(sys.modules.keys() - before)


# `site` calls execsitecustomize() last, when every folder of packages is on `sys.path`.
_customize, site.execsitecustomize = site.execsitecustomize, _start
