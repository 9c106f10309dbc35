"""The script that `profstubs attach` runs in a process that has not imported profstubs."""

import contextlib

with contextlib.suppress(ImportError):
    __import__("profstubs")
