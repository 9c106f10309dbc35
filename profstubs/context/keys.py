"""Where does it go? Keys are backend names, `record`, and `domain:NAME`."""

from __future__ import annotations

import os

from profstubs._core import hot
from profstubs.context.guard import Guard

__all__ = ["exclude", "include", "is_excluded", "is_included", "set_excluded", "set_included"]

RECORD = "record"
DOMAIN = "domain:"

_INCLUDED, _EXCLUDED = 0, 1


def clean_key(key: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a dispatch key must be a str, not {type(key).__name__}")
    return ":".join(part.strip() for part in key.lower().split(":", 1))


def _checked(key: str, including: bool = False) -> str:
    key = clean_key(key)
    hot.hooks.check_key(key, including)
    return key


def _set(side: int, key: str, wanted: bool) -> bool:
    """Return whether that changed anything."""
    sides = list(hot.get_state().keys)
    if (key in sides[side]) == wanted:
        return False
    sides[side] ^= {key}
    hot.update(keys=(sides[_INCLUDED], sides[_EXCLUDED]) if any(sides) else hot.EMPTY.keys)
    return True


def is_included(key: str) -> bool:
    return _checked(key) in hot.get_state().keys[_INCLUDED]


def is_excluded(key: str) -> bool:
    """Whether this context excludes the key, by itself or through `PROFSTUBS_EXCLUDE`."""
    return _checked(key) in hot.get_state().keys[_EXCLUDED] | PROCESS_EXCLUDED


def set_included(key: str, included: bool) -> None:
    _set(_INCLUDED, _checked(key, including=included), bool(included))


def set_excluded(key: str, excluded: bool) -> None:
    _set(_EXCLUDED, _checked(key), bool(excluded))


class _KeyGuard(Guard):
    def __init__(self, side: int, keys: tuple[str, ...]) -> None:
        self._side = side
        self._keys = [_checked(key, side == _INCLUDED) for key in keys]

    def _apply(self) -> list[str]:
        return [key for key in self._keys if _set(self._side, key, True)]

    def _undo(self, saved: list[str]) -> None:
        for key in saved:
            _set(self._side, key, False)


def include(*keys: str) -> Guard:
    """Turn backends or silent domains on for a block. Raises for a backend that cannot work."""
    return _KeyGuard(_INCLUDED, keys)


def exclude(*keys: str) -> Guard:
    """Turn backends, domains or the recorder off for a block. Exclusion wins over inclusion."""
    return _KeyGuard(_EXCLUDED, keys)


def keys_in(variable: str) -> frozenset[str]:
    return frozenset(clean_key(key) for key in os.getenv(variable, "").split(",") if key.strip())


PROCESS_EXCLUDED = keys_in("PROFSTUBS_EXCLUDE")
