"""The layout of the text report."""

import contextlib
import json
import math

import pytest
from rich.cells import cell_len

import profstubs as ps
from profstubs.trace.write.report import duration
from support import cli, recording


def test_deep_nesting_gives_a_short_report():
    with recording() as run, contextlib.ExitStack() as stack:
        for _ in range(10_000):
            stack.enter_context(ps.annotate("level"))
    text = run.trace.summary()
    assert len(text.splitlines()) < 30 and "9,984 rows left out" in text
    assert run.ranges[-1].scope.count("/") == 9999


def test_text_stays_text_within_eighty_columns():
    names = ["[bold]x[/bold]", "\x1b[2Jwipe", "two\nlines", "训练" * 50, "\ud800", "y" * 2**20]
    with recording():
        for name in names:
            with ps.debug_info(who=name), ps.annotate(name, value=math.nan):
                ps.mark(name), ps.counter(name, math.inf)
        ps.range_push("\x1b]0;title\a")
    for options in ([], ["--by", "who"], ["--where", "who=two\nlines"]):
        text = cli("report", "run", *options).stdout
        assert "\x1b" not in text and max(map(cell_len, text.splitlines())) <= 80
        json.loads(cli("report", "run", "--json", *options).stdout, parse_constant=pytest.fail)
    text = cli("report", "run").stdout
    assert all(part in text for part in ("[bold]x[/bold]", r"\x1b[2Jwipe", r"two\nlines", "[cut]"))


def test_a_name_that_is_longer_than_a_line_reads_on_in_the_next():
    name = "-".join(map(str, range(30)))
    with recording() as run, ps.annotate(name):
        pass
    assert name in run.trace.summary(width=60).replace("\n", "")


@pytest.mark.parametrize(
    ("ns", "text"),
    [
        (0, "0ns"),
        (999, "999ns"),
        (1000, "1.00µs"),
        (9996, "10.0µs"),
        (999_600, "1.00ms"),
        (6e10, "60.0s"),
        (4e13, "11.1h"),
    ],
)
def test_durations_have_three_digits(ns, text):
    assert duration(ns) == text
