import sys

import pytest


@pytest.fixture
def late_module(monkeypatch):
    """The test may write `late.py` and import it."""
    monkeypatch.syspath_prepend(".")
    yield
    sys.modules.pop("late", None)
