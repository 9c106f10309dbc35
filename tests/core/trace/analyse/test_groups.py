"""`where` and `by`, where groups share work or are many."""

import asyncio
import time
import uuid
from pathlib import Path

import pytest

import profstubs as ps
from support import MS, recording
from support.logs import Kind, each_format


@each_format
def test_a_straggler_is_found_and_shown_among_many_ranks_with_equal_totals(make_log):
    for rank in range(64):
        log, prepare = make_log(token=rank + 1 << 40), 900 if rank == 41 else 100 + rank % 3
        log.note(Kind.PROCESS, "rank", rank)
        step = log.range("step", 0, 1000)
        log.range("prepare", 0, prepare, step)
        log.range("wait", prepare, 990 - prepare - 20 * (rank == 3), step)
        log.save("run")
    summary = ps.load("run").summarize(by="rank", limit=24)
    assert [tuple(vars(gap).values()) for gap in summary.gaps] == [
        ("step/prepare", "rank=41", 900, 101)
    ]
    assert (summary.rows[0].name, summary.groups_left_out) == ("rank=41", 61)


def test_a_batch_accounts_for_each_request_that_it_serves_and_counts_once():
    async def handle(request, states, served):
        with ps.debug_info(request=request, tenant=request // 3), ps.annotate("handle"):
            states.append(ps.capture())
            await served.wait()

    async def main():
        states, served = [], asyncio.Event()
        handles = asyncio.gather(*(handle(request, states, served) for request in range(4)))
        await asyncio.sleep(0)
        with ps.annotate("batch", links=states), ps.annotate("model"):
            time.sleep(0.02)
        served.set()
        await handles

    with recording() as run:
        asyncio.run(main())
    tenant = run.trace.where(tenant=0)
    handles, batch, _ = tenant.rows()
    assert (handles.calls, batch.calls) == (3, 1) and batch.total_ns >= 20 * MS
    assert handles.self_ns + handles.waiting_ns == handles.total_ns - 3 * batch.total_ns
    for request in range(3):
        assert tenant.where(request=request).rows() == run.trace.where(request=request).rows()
    assert [(row.group, row.calls) for row in tenant.rows(by="request") if row.name == "model"] == [
        (f"request={request}", 1) for request in range(3)
    ]


def test_a_field_does_not_take_a_range_out_of_its_parent_but_debug_info_does():
    with recording() as run, ps.debug_info(request=1), ps.annotate("batch", size=32):
        with ps.annotate("layer", size=4, request="body"):
            pass
        with ps.debug_info(request=2), ps.annotate("other"):
            pass
    assert [r.name for r in run.trace.where(size=32).ranges()] == ["batch", "layer", "other"]
    assert [r.name for r in run.trace.where(request=1).ranges()] == ["batch", "layer"]


@pytest.mark.parametrize("value", [uuid.UUID(int=17), Path("a/b.csv"), ("a", 1)])
def test_a_value_is_found_by_itself_and_by_its_text(value):
    with recording() as run, ps.debug_info(request=value), ps.annotate("handle"):
        pass
    assert run.trace.where(request=value).ranges() == run.ranges
    assert run.trace.where(request=str(value)).ranges() == run.ranges


def test_a_suspended_loader_is_not_all_that_is_blamed():
    with recording() as run:
        for _ in ps.annotate("loader")(lambda: (yield))():
            with ps.annotate("train"):
                time.sleep(0.02)
    assert "Most self time without suspension: train" in run.trace.summary()


@each_format
def test_a_step_that_only_one_rank_takes_is_a_gap(make_log):
    for rank in range(4):
        log = make_log(token=rank + 1 << 40)
        log.note(Kind.PROCESS, "rank", rank)
        log.range("compute", 0, 100)
        if rank == 2:
            log.range("checkpoint", 100, 900)
        log.save("run")
    [gap] = ps.load("run").summarize(by="rank").gaps
    assert tuple(vars(gap).values()) == ("checkpoint", "rank=2", 900, 0)


def test_equal_values_of_different_types_share_a_trace():
    with recording() as run:
        for value in (0, 0.0, 0.5, "0"):
            with ps.annotate("a", dropout=value):
                pass
    assert {k: len(t.ranges()) for k, t in run.trace.by("dropout").items()} == {0: 3, 0.5: 1}


def test_text_is_not_matched_as_a_number():
    with ps.profile("run"):
        for version in ("1.10", 2.5):
            with ps.annotate("x", version=version):
                pass
    trace = ps.load("run")
    assert (
        len(trace.where(version=" 1.10").ranges()) == len(trace.where(version="2.50").ranges()) == 1
    )
    with pytest.raises(ps.TraceError, match=r"no range has version=1\.1;"):
        trace.where(version="1.1")
