"""The context that travels with each range: one module for each of its four parts."""

from profstubs._core.hot import EMPTY, State, capture, restore, wrap
from profstubs.context import debug_info, keys, modes, scopes

__all__ = ["EMPTY", "State", "capture", "debug_info", "keys", "modes", "restore", "scopes", "wrap"]
