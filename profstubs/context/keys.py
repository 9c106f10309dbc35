"""Dispatch keys, which choose where ranges go. A key is a backend, `record` or `domain:NAME`."""

from __future__ import annotations

import os

from profstubs._core import hot
from profstubs._core.hot import exclude_keys as exclude
from profstubs._core.hot import include_keys as include

__all__ = ["exclude", "include", "is_excluded", "is_included", "set_excluded", "set_included"]

RECORD = "record"
DOMAIN = "domain:"

_INCLUDED, _EXCLUDED = 0, 1


def clean_key(key: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a dispatch key must be a str, not {type(key).__name__}")
    return ":".join(part.strip() for part in key.lower().split(":", 1))


def is_included(key: str) -> bool:
    """Whether this context includes the key."""
    return hot.has_key(_INCLUDED, key)


def is_excluded(key: str) -> bool:
    """Whether the key is excluded, by this context or by `PROFSTUBS_EXCLUDE`."""
    return hot.has_key(_EXCLUDED, key) or (
        bool(PROCESS_EXCLUDED) and clean_key(key) in PROCESS_EXCLUDED
    )


def set_included(key: str, included: bool) -> None:
    """Add the key to this context's included keys, or take it out."""
    hot.set_key(_INCLUDED, key, included)


def set_excluded(key: str, excluded: bool) -> None:
    """Add the key to this context's excluded keys, or take it out."""
    hot.set_key(_EXCLUDED, key, excluded)


def keys_in(variable: str) -> frozenset[str]:
    return frozenset(clean_key(key) for key in os.getenv(variable, "").split(",") if key.strip())


PROCESS_EXCLUDED = keys_in("PROFSTUBS_EXCLUDE")
