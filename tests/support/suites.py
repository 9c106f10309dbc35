"""Running a suite of tests under the pytest plugin."""

import sys

import profstubs as ps
from support import run, script

_PRELUDE = """
        import os, time, unittest, pytest

        def work(name="work"):
            with ps.annotate(name):
                pass
"""


def suite(source, name="test_it.py"):
    script(_PRELUDE + source, name)


def run_pytest(*arguments, plugins=(), status=0, env=None):
    """Only those plugins are loaded, each by its entry point."""
    chosen = [word for name in ("profstubs", *plugins) for word in ("-p", name)]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, **(env or {})}
    return run(sys.executable, "-m", "pytest", "-q", *chosen, *arguments, status=status, env=env)


def paths(folder="run"):
    return {row.path.replace("test_it.py::", "") for row in ps.load(folder).rows()}


def outcomes(folder="run"):
    """The name, outcome and error of each test's range."""
    return [
        (r.name.rpartition("::")[2], r.fields.get("outcome"), r.error)
        for r in ps.load(folder).ranges()
        if r.name == r.info.get("test")
    ]
