"""Warnings that are given once."""

import warnings
from contextlib import suppress
from functools import cache

from profstubs import ProfstubsWarning


@cache
def warn_once(message: str) -> None:
    with suppress(Warning):  # Where warnings are errors, this one must not cost the device times.
        warnings.warn(f"profstubs: {message}", ProfstubsWarning, stacklevel=1)
