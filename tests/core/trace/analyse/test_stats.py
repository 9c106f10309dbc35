"""The sums and percentiles of a report's rows."""

import math
import tempfile
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

import profstubs as ps
from support.logs import each_format

RANGES = st.lists(
    st.tuples(
        st.sampled_from("abc"),
        st.integers(0, 60),
        st.none() | st.integers(0, 40),
        st.integers(0, 99),
    ),
    min_size=1,
    max_size=40,
)


@each_format
@settings(max_examples=150)
@given(drawn=RANGES, scale=st.sampled_from([1, 2**49]))
def test_self_time_and_percentiles_match_a_naive_model(make_log, drawn, scale):
    log, made = make_log(), []
    for name, start, length, choice in drawn:
        parent = [None, *made][choice % (len(made) + 1)]
        above = parent["node"] if parent else 0
        node = log.range(name, start * scale, length and length * scale, above, slot=len(made))
        path = f"{parent['path']}/{name}" if parent else name
        ticks = set(range(start, start + (length or 0)))
        made.append(
            {"slot": len(made), "node": node, "path": path, "length": length, "free": set(ticks)}
        )
        # An unfinished range covers nothing, and its children cover what is above it.
        covered = parent["covered"] if parent else set()
        covered -= ticks
        made[-1]["covered"] = covered if length is None else made[-1]["free"]
    with tempfile.TemporaryDirectory() as folder:
        trace = ps.load(log.save(folder))

    own = {r["slot"]: None if r["length"] is None else len(r["free"]) * scale for r in made}
    assert {r.info["slot"]: r.self_ns for r in trace.ranges()} == own
    at_path = defaultdict(list)
    for r in made:
        at_path[r["path"]].append(r)
    rows = {row.path: row for row in trace.rows()}
    assert rows.keys() == at_path.keys()
    for path, row in rows.items():
        times = sorted(r["length"] * scale for r in at_path[path] if r["length"] is not None)
        ranks = [
            times[math.ceil(len(times) * p / 100) - 1] if times else None for p in (50, 99, 100)
        ]
        assert (row.calls, row.unfinished) == (len(at_path[path]), len(at_path[path]) - len(times))
        assert [row.p50_ns, row.p99_ns, row.max_ns] == ranks
        assert row.total_ns == (sum(times) if times else None)
        assert row.self_ns == (sum(own[r["slot"]] or 0 for r in at_path[path]) if times else None)


@each_format
def test_very_long_ranges_do_not_overflow(make_log):
    log, year = make_log(), 2**55
    for i in range(600):
        log.range("child", 5, year - i, log.range("parent", 0, year + 5))
    trace = ps.load(log.save("run"))
    assert [r.self_ns for r in trace.ranges() if r.name == "parent"] == [5 + i for i in range(600)]
    for i in range(300):
        log.range(f"name {i}", 0, i)
    child = next(row for row in ps.load(log.save("run")).rows() if row.name == "child")
    assert (child.p50_ns, child.p99_ns, child.max_ns) == (year - 300, year - 6, year)


@each_format
def test_the_flat_view_counts_recursion_once_and_sorts(make_log):
    log = make_log()
    log.range("a", 20, 10, log.range("b", 10, 60, log.range("a", 0, 100)))
    log.range("b", 200, 5)
    trace = ps.load(log.save("run"))
    assert [(r.name, r.calls, r.total_ns, r.self_ns) for r in trace.rows(flat=True)] == [
        ("b", 2, 65, 55),
        ("a", 2, 100, 50),
    ]
    assert [r.name for r in trace.rows(flat=True, sort=" Total")] == ["a", "b"]
    assert [r.path for r in trace.rows(depth=2)] == ["a", "a/b", "b"]
    assert [r.path for r in trace.rows(sort="self", limit=1)] == ["a", "a/b"]
