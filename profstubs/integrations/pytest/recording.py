"""The recording of one run of pytest: starting it, sharing it with xdist, and stopping it."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

import pytest

from profstubs._core.text import printable
from profstubs.errors import ProfstubsError
from profstubs.integrations.pytest.hooks import Hooks
from profstubs.integrations.pytest.ranges import Ranges
from profstubs.integrations.pytest.room import make_room
from profstubs.recorder import folder, session
from profstubs.recorder.control import Recording
from profstubs.recorder.options import Options
from profstubs.sources import registry as sources

_LONGEST_MESSAGE = 2000
# The modules of pytest and its plugins, which are not traced. Their functions would fill the tree,
# and make a test's paths depend on what ran before it.
_RUNNERS = (
    *("_pytest.", "pluggy.", "pytest_", "anyio.pytest_plugin."),
    *("xdist.", "execnet.", "__channelexec__."),
)


class Recorder:
    """The plugin that runs the recording.

    Each process joins the recording instead of starting it, so a test can still start its own.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._started: Recording | None = None  # It stays None in a worker of xdist.
        self._joined: session.Session | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config = self._config
        config.add_cleanup(self._stop)
        if hasattr(config, "workerinput"):
            self._join(config.workerinput["profstubs"])
            return
        self._started = _begin(config)
        if not _has_workers(config):
            self._join(self._started.path)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["profstubs"] = self._started and self._started.path

    @pytest.hookimpl(trylast=True)  # After the last teardown, and after the workers have ended.
    def pytest_sessionfinish(self) -> None:
        self._stop()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._started:
            from profstubs.integrations.pytest import summary

            terminalreporter.write_sep("=", "profstubs")
            for line in summary.lines(self._started.folder, self._config.getoption("profstubs")):
                terminalreporter.write_line(line)

    def _join(self, path: str) -> None:
        """Record into `path`, instead of into a recording inherited from `profstubs run`."""
        self._config.add_cleanup(partial(sources.leave_out, sources.left_out))
        sources.leave_out(_RUNNERS)
        outer = session.active()
        session.join(path, (outer.control.path,) if outer else ())
        if (joined := session.active()) is None or joined.control.path != path:
            return
        self._joined, ranges = joined, Ranges(joined.recording)
        self._config.add_cleanup(ranges.close)
        hooks = Hooks(ranges, partial(make_room, joined))
        self._config.pluginmanager.register(hooks, "profstubs-ranges")

    def _stop(self) -> None:
        if self._started:
            self._started.stop()
        if self._joined:
            session.leave(self._joined)


def _has_workers(config: pytest.Config) -> bool:
    return config.pluginmanager.has_plugin("dsession")


def _refusal(message: str) -> pytest.UsageError:
    return pytest.UsageError(f"--profstubs: {printable(message, _LONGEST_MESSAGE)}")


def _begin(config: pytest.Config) -> Recording:
    try:
        session.require_none_started()
        overwrite = config.getoption("profstubs_overwrite")
        return folder.begin(_output(config), _options(config), overwrite)
    except ProfstubsError as error:
        message = str(error).replace("ask to overwrite it", "add --profstubs-overwrite")
        raise _refusal(message) from None


def _output(config: pytest.Config) -> str:
    given: str = config.getoption("profstubs")
    if not given.strip():
        raise _refusal("it needs the name of a new folder")
    path = os.path.join(config.invocation_params.dir, os.path.expanduser(given))
    words = [*map(str, config.invocation_params.args), *os.getenv("PYTEST_ADDOPTS", "").split()]
    if "--profstubs" in words:
        # pytest chooses its rootdir and its settings before it knows the option. It takes the next
        # word for a path of tests if that exists, as it does by the time that a worker starts.
        if os.path.exists(path.partition("::")[0]):
            raise _refusal(f"{given} exists already; write --profstubs=DIR, with a new folder")
        if _has_workers(config):
            raise _refusal(f"xdist would take {given} for tests; write --profstubs={given}")
    return path


def _options(config: pytest.Config) -> Options:
    chosen = Options().with_sources(
        *(config.getoption(f"profstubs_{name}") for name in ("auto", "source", "functions"))
    )
    if not chosen.has_sources and (outer := session.active()):
        inherited = outer.control.options
        return chosen.with_sources(False, inherited.sources, inherited.functions)
    return chosen
