"""Loading a plugin together with a library, so that it sees the library's profiler start and stop.

A module `NAME_after_LIBRARY` in the namespace package `profstubs_autoload` is imported as soon as
`LIBRARY` is. Entry points are not used, because every program would pay to read them at start-up.
"""

from __future__ import annotations

import os

from profstubs._core import importing
from profstubs._core.text import describe_error
from profstubs.backend import registry
from profstubs.errors import warn_once

PACKAGE = "profstubs_autoload"


def prepare() -> None:
    try:
        folders = list(__import__(PACKAGE).__path__)
    except ImportError:  # No such plugin is installed.
        return
    for file in sorted({file for folder in folders for file in _files_in(folder)}):
        module, extension = os.path.splitext(file)
        if extension == ".py" and (library := module.partition("_after_")[2]):
            _import_after(library, f"{PACKAGE}.{module}")


def _files_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:  # An editable install adds a placeholder to `__path__` that is not a folder.
        return []


def _import_after(library: str, module: str) -> None:
    def load() -> None:
        try:
            registry.as_plugin(module, lambda: __import__(module))
        except (Exception, SystemExit) as error:
            warn_once(f"plugin {module} failed and was set aside: {describe_error(error)}")

    importing.when_imported(library, load)
