"""`pytest --profstubs=DIR`. The entry point, `_profstubs_pytest`, imports this if that is given."""

from __future__ import annotations

import pytest

_OLDEST_PYTEST = 8
# With one of these options, pytest runs no test.
_ONLY_LISTING = (
    "help",
    "markers",
    "collectonly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "cacheshow",
)


def configure(config: pytest.Config) -> None:
    if int(pytest.__version__.partition(".")[0]) < _OLDEST_PYTEST:
        raise pytest.UsageError(
            f"--profstubs needs pytest {_OLDEST_PYTEST} or newer, not {pytest.__version__}"
        )
    if not any(config.getoption(name, None) for name in _ONLY_LISTING):
        from profstubs.integrations.pytest.recording import Recorder

        config.pluginmanager.register(Recorder(config), "profstubs-recorder")
