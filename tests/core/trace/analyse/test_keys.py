"""Selecting and grouping by debug info, fields and built-in keys."""

import pytest

import profstubs as ps
from profstubs.trace.write.report import duration
from support import ROOT, cli, recording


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
