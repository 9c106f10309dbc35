"""The types of the options' values. What is mistyped is refused before any work begins."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from profstubs._core import units

T = TypeVar("T")

_WINDOWS = (r"(.*):\s*(\d+)\s*(?:-|\.\.|:)\s*(\d+)\s*", r"(.*):\s*((\d+))\s*")


def _with_its_message(read: Callable[[str], T]) -> Callable[[str], T]:
    @wraps(read)
    def checked(text: str) -> T:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


size_bytes = _with_its_message(units.size_bytes)


@_with_its_message
def seconds(text: str) -> float:
    return units.nanoseconds(text) / 1e9


@_with_its_message
def seconds_with_unit(text: str) -> float:
    return units.nanoseconds(text, needs_unit=True) / 1e9


@_with_its_message
def comparison(text: str) -> str:
    from profstubs.trace.analyse import conditions

    conditions.parse(text)
    return text


def window(text: str) -> tuple[str, int, int]:
    for pattern in _WINDOWS:
        if match := re.fullmatch(pattern, text, re.DOTALL):
            return match[1].strip(), int(match[2]), int(match[3])
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME:FIRST-LAST, such as step:10-20")
