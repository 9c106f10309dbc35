"""`by` gives the same answer however many passes it takes."""

import pytest

from profstubs.trace import Trace
from profstubs.trace.analyse import groups
from support.logs import Log2


def requests(count):
    """The first is the shortest, though it spends far longer in `parse` than the others."""
    log = Log2()
    for i in range(count):
        start = i * 10_000
        handle = log.range("handle", start, 1000 + i, request=i)
        log.range("parse", start, 10 if i else 900, handle, request=i)
        log.range(f"step {i % 3}", start + 900, 50, handle, request=i)
    return log.save("run")


@pytest.mark.parametrize(
    ("count", "options", "passes"),
    [
        (64, {}, 1),
        (64, {"flat": True, "sort": "p99"}, 1),
        (65, {"sort": "total"}, 2),
        (65, {}, 3),  # The first request is shown, and is not among the largest.
    ],
)
def test_few_groups_take_one_pass(count, options, passes, monkeypatch):
    done = []
    trace = Trace.load(requests(count), lambda so_far, _: done.append(so_far))
    done.clear()
    summary = trace.summarize(by="request", limit=16, depth=1, **options)
    assert done.count(0) == passes
    assert summary.gaps[0].group == "request=0" and summary.groups_left_out == count - 2
    assert summary.rows_left_out == (0 if options.get("flat") else 4)
    monkeypatch.setattr(groups, "_FEW_GROUPS", 0)
    monkeypatch.setattr(groups, "_LIKELY_GROUPS", 1)
    assert trace.summarize(by="request", limit=16, depth=1, **options) == summary
