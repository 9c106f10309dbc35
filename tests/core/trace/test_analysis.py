import contextlib
import json
import math
import tempfile
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

import profstubs as ps
from profstubs.trace.write.report import duration
from support import ROOT, cli, recording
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


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service") / "run"
    cli("run", "-o", folder, ROOT / "examples/service.py")
    return folder


def test_where_gives_one_request_with_its_batch_and_what_is_unaccounted(service):
    request = ps.load(service).where(request=17)
    named = {r.name: r for r in request.ranges()}
    assert sorted(r.name for r in request.ranges()) == [
        "batch",
        "handle",
        "model",
        "stream",
        "tokenize",
    ]
    assert named["handle"].id in named["batch"].links
    rows = {row.path: row for row in request.rows()}
    covered = sum(named[name].duration_ns for name in ("batch", "stream", "tokenize"))
    covered += rows["handle"].waiting_ns
    assert rows["handle"].self_ns == named["handle"].duration_ns - covered
    assert rows["handle/batch (linked)/model"].total_ns == named["model"].duration_ns
    text = cli("report", service, "--where", " Request = 17 ").stdout
    assert f"\n  (unaccounted) {duration(rows['handle'].self_ns)}" in "\n".join(
        line[:2] + " ".join(line[2:].split()) for line in text.splitlines()
    )


def test_by_groups_requests_threads_and_fields(service):
    trace = ps.load(service)
    assert sorted(trace.by("request")) == list(range(24))
    assert trace.by("request")[3].ranges() == trace.where(request="3").ranges()
    rows = [row for row in trace.rows(by="request") if row.group == "request=3"]
    assert sorted(row.depth for row in rows) == [0, 1, 2, 2, 2, 3]
    assert "handle/batch (linked)" in [row.path for row in rows]
    assert sum(len(part.ranges()) for part in trace.by("thread").values()) == len(trace.ranges())
    assert {r.name for r in trace.where(request=3, thread="MainThread").ranges()} == {
        "handle",
        "batch",
        "stream",
    }


def test_a_field_selects_its_subtree_and_a_link_needs_no_range():
    with recording() as run:
        states = []
        for user in ("ann", "bo"):
            with ps.debug_info(user=user):
                states.append(ps.capture())
        with ps.annotate("batch", links=states, size=2):
            for user in ("ann", "bo"):
                with ps.annotate(f"for {user}", user=user), ps.annotate("detail"):
                    pass
            with ps.annotate("shared"):
                pass
    assert [r.name for r in run.trace.where(user="ANN").ranges()] == [
        "batch",
        "for ann",
        "detail",
        "shared",
    ]
    assert len(run.trace.where(size=2.0).ranges()) == 6


def test_what_matches_nothing_says_what_exists(service):
    trace = ps.load(service)
    with pytest.raises(
        ps.TraceError, match=r"did you mean request\?.*keys are request, size, process"
    ):
        trace.by("reqest")
    with pytest.raises(ps.TraceError, match=r"request=99; its values are 0, 1, 2, .* and 12 more"):
        trace.where(request=99)


@each_format
def test_logs_from_hosts_with_different_boot_times_line_up(make_log):
    for i, (host, boot) in enumerate([("a", 10**18), ("b", 10**18 + 86_400 * 10**9)]):
        log = make_log(token=(1 << 40) + i, host=host, offset_ns=boot)
        log.mark("noon", 2 * 10**18 - boot)
        log.range("work", 0, 5)
        log.save("fleet")
    trace = ps.load("fleet")
    assert [mark.time_ns for mark in trace.marks()] == [2 * 10**18] * 2
    assert len({r.id for r in trace.ranges()}) == 2 and list(trace.by("host")) == ["a", "b"]
