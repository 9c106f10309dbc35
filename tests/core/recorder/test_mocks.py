"""The recorder makes its files on the program's threads, where a test may have mocked anything."""

import os
import time
import warnings
from unittest import mock

import pytest

import profstubs as ps

_TARGETS = [
    *("builtins.open", "os.open", "os.stat", "os.scandir", "os.getpid", "os.getenv"),
    *("os.truncate", "os.path.join", "os.path.exists", "shutil.disk_usage", "platform.node"),
]


def make_ranges(count, name):
    for _ in range(count):
        with ps.annotate(name):
            pass


@pytest.mark.parametrize("error", [None, PermissionError, ValueError("mocked")], ids=repr)
@pytest.mark.parametrize("target", _TARGETS)
def test_a_mock_never_raises_in_the_program_and_what_it_costs_is_counted(target, error):
    with warnings.catch_warnings(action="ignore"), ps.profile("run", keep_last=1_000_000):
        with mock.patch(target, side_effect=error):
            make_ranges(6000, "mocked")  # The segment grows, and another is begun.
            time.sleep(0.06)  # A lane that is dropping tries again after 50 ms.
            make_ranges(1, "mocked")
        time.sleep(0.06)
        make_ranges(10, "after")
    trace = ps.load("run")
    names = [r.name for r in trace.ranges()]
    assert names.count("mocked") + trace.dropped == 6001 and names.count("after") == 10


def test_the_warning_names_the_error():
    failing = mock.patch("builtins.open", side_effect=ValueError("mocked"))
    with ps.profile("run", keep_last=1_000_000), failing:
        with pytest.warns(ps.ProfstubsWarning, match="stopped for now.*ValueError: mocked"):
            make_ranges(6000, "mocked")


@pytest.mark.parametrize("target", ["os.stat", "platform.node"])
def test_a_recording_may_stop_under_a_mock(target):
    recording = ps.profile("run").start()
    make_ranges(10, "before")
    with mock.patch(target, side_effect=ValueError("mocked")):
        recording.stop()
    assert len(ps.load("run").ranges()) == 10


def test_a_descriptor_that_a_mock_returns_is_left_alone():
    with open("the program's", "w+b") as file, ps.profile("run"):
        with mock.patch("os.open", return_value=file.fileno()):
            make_ranges(6000, "mocked")
        assert os.fstat(file.fileno()).st_size == 0
    assert len(ps.load("run").ranges()) == 6000
