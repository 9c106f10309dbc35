"""Where in pytest's work each range begins and ends, and what it is called."""

from __future__ import annotations

import unittest
from collections.abc import Callable, Generator
from typing import Any

import pytest

from profstubs._core.text import clip, describe_error
from profstubs.integrations.pytest.coroutines import carrying, carrying_case
from profstubs.integrations.pytest.ranges import DOMAIN, Range, Ranges

Wrapper = Generator[None, Any, Any]

_NAME = pytest.StashKey[str]()
_NO_ERRORS = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)
# pytest passes each argument of `parametrize` through a fixture with this function.
_PARAMETER = "get_direct_param_fixture_func"


class Attempt:
    """One run of a test. A plugin that reruns tests makes several."""

    def __init__(self, item: pytest.Item) -> None:
        self.name = item.stash.get(_NAME, None) or clip(item.nodeid)
        self.when = "setup"
        self.range: Range | None = None
        self.phase: Range | None = None
        self.is_over = False
        self.outcome = "interrupted"
        self.error: Exception | None = None


class Hooks:
    """The plugin's hooks. They keep a shared fixture's time out of the tests that use it.

    pytest sets shared fixtures up before a test's own, and tears them down afterwards. So a test's
    range begins at its first own fixture, and ends when the teardown of a shared one begins.
    """

    def __init__(self, ranges: Ranges, between_tests: Callable[[], None]) -> None:
        self._ranges, self._between_tests = ranges, between_tests
        self._attempt: Attempt | None = None
        self._teardowns: dict[object, Range] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        if not isinstance(collector, pytest.File):
            return (yield)
        collecting, error = self._ranges.begin(f"collect {collector.nodeid}", None), None
        try:
            report = yield
            if report.failed:
                last_line = report.longreprtext.rpartition("\n")[2]
                error = pytest.Collector.CollectError(last_line.removeprefix("E ").strip())
            return report
        finally:
            self._ranges.end(collecting, error)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.stash[_NAME] = clip(item.nodeid)  # xdist may add a group to the id later.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Wrapper:
        try:
            return (yield)
        finally:
            self._finish()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self._finish()
        self._between_tests()
        attempt = self._attempt = Attempt(item)
        try:
            return (yield)
        finally:
            self._begin_test()
            self._ranges.end(attempt.phase)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        with carrying_case(getattr(item, "instance", None), self._ranges.carry):
            return (yield from self._phase("call"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Wrapper:
        with carrying(pyfuncitem, "obj", self._ranges.carry):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Wrapper:
        return (yield from self._phase("teardown"))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = yield
        if (attempt := self._attempt) is None:
            return report
        if attempt.error is None and report.failed:
            attempt.outcome = "failed" if call.when == "call" else "error"
            attempt.error = _failure(call, report)
            if attempt.is_over:
                DOMAIN.mark(
                    "teardown failed", test=attempt.name, error=describe_error(attempt.error)
                )
        elif attempt.error is None and (report.skipped or call.when == "call"):
            is_expected = hasattr(report, "wasxfail")
            outcomes = ("skipped", "xfailed") if report.skipped else ("passed", "xpassed")
            attempt.outcome = outcomes[is_expected]
        if call.when == "teardown":
            self._finish()
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Wrapper:
        __tracebackhide__ = True
        if getattr(fixturedef.func, "__name__", None) == _PARAMETER:
            return (yield)
        name, is_shared = str(request.fixturename), not isinstance(request.node, pytest.Item)
        if is_shared:
            users = "the session" if request.node is request.session else request.node.nodeid
            name = f"{name} for {users}"
        else:
            self._begin_test()

        def begin(step: str) -> Range:
            parent = None if is_shared else self._ranges.innermost
            return self._ranges.begin(f"{step} {name}", parent)

        def begin_teardown() -> None:
            if is_shared and self._attempt and self._attempt.when == "teardown":
                self._end_test(self._attempt)
            self._teardowns[fixturedef] = begin("teardown")

        setup = begin("setup")
        try:
            with carrying(fixturedef, "func", self._ranges.carry):
                return (yield)
        except BaseException as error:
            self._ranges.end(setup, None if isinstance(error, _NO_ERRORS) else error)
            raise
        finally:
            self._ranges.end(setup)
            request.addfinalizer(begin_teardown)  # The last to be added is the first to run.

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[object]) -> None:
        self._ranges.end(self._teardowns.pop(fixturedef, None))

    def _phase(self, when: str) -> Wrapper:
        __tracebackhide__ = True
        if (attempt := self._attempt) is None:
            return (yield)
        attempt.when, attempt.phase = when, self._ranges.begin(when, attempt.range)
        try:
            return (yield)
        finally:
            self._ranges.end(attempt.phase)

    def _begin_test(self) -> None:
        if (attempt := self._attempt) and attempt.range is None:
            attempt.range = self._ranges.begin(attempt.name, None, attempt.name)
            attempt.phase = self._ranges.begin("setup", attempt.range)

    def _end_test(self, attempt: Attempt) -> None:
        if attempt.range and not attempt.is_over:
            attempt.is_over = True
            attempt.range.set_fields(outcome=attempt.outcome)
            self._ranges.end(attempt.range, attempt.error)

    def _finish(self) -> None:
        attempt, self._attempt = self._attempt, None
        if attempt:
            self._end_test(attempt)


def _failure(call: pytest.CallInfo[None], report: pytest.TestReport) -> Exception:
    """A stand-in for the test's exception, which keeps none of the test's objects alive."""
    if call.excinfo is None:  # As when a strict xfail has passed.
        kind, message = "Failed", report.longreprtext
    else:
        kind, _, message = describe_error(call.excinfo.value).partition(": ")
    return type(kind, (Exception,), {})(message)  # type: ignore[no-any-return]
