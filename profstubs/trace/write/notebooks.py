"""What is worded differently in IPython and Jupyter."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_SHELLS = ("ipykernel_launcher.py", "ipykernel", "ipython", "ipython3", "IPython")


def for_a_cell(text: str) -> str:
    """The text, with its advice on how to record given for a cell and not for a script."""
    return text.replace("`profstubs run --auto app.py`", "`%%profstubs --auto`")


def show(printer: Any, answer: object, text: Callable[[], str]) -> None:
    """IPython shows an answer's text, but only its `repr` inside a list or a dictionary."""
    printer.text(text() if len(printer.stack) <= 1 else repr(answer))


def title_of(program: str) -> str:
    return "Notebook" if program in _SHELLS else program
