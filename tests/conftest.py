import gc
import inspect
import os

import pytest
from hypothesis import HealthCheck, settings

import profstubs as ps
from profstubs import errors

pytest.register_assert_rewrite("support")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errors._said.clear()
    with ps.restore(ps.context.EMPTY):
        ps.context.scopes.reset_scopes()
        yield


@pytest.fixture
def quick_collections():
    """A collection of all that pytest has imported would be the largest time in any report.

    Hypothesis also leaves a callback in Python, which would be traced and would swallow signals.
    """
    foreign = [callback for callback in gc.callbacks if inspect.isfunction(callback)]
    gc.callbacks[:] = [callback for callback in gc.callbacks if callback not in foreign]
    gc.freeze()
    yield
    gc.unfreeze()
    gc.callbacks += foreign


def _forbid_skip(report, gpu):
    if report.skipped and os.getenv("PROFSTUBS_TEST_NO_SKIPS") and not gpu:
        report.outcome = "failed"
        report.longrepr = f"only gpu tests may skip here: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _forbid_skip((yield), item.get_closest_marker("gpu"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield), False)
