"""Adds the options of `pytest --profstubs=DIR` to pytest.

Every run of pytest, of any version, imports this module. So the module imports nothing itself, and
loads profstubs only if the option is given. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("profstubs", "recording with profstubs").addoption
    add("--profstubs", metavar="DIR", help="record each test in this new folder")
    add("--profstubs-overwrite", action="store_true", help="replace a finished recording in it")
    add("--profstubs-auto", action="store_true", help="find ranges in code that nobody annotated")
    add(
        "--profstubs-source",
        action="append",
        default=[],
        metavar="NAME",
        help="the same, with this source",
    )
    add(
        "--profstubs-functions",
        action="append",
        default=[],
        metavar="PATTERN",
        help="trace just the functions whose module.qualname matches, as in 'mypkg.*'",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("profstubs") is not None:
        from profstubs.integrations.pytest import configure

        configure(config)
