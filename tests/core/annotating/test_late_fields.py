"""`set_fields`, and `enabled`, which says whether fields are worth computing."""

import asyncio

import pytest

import profstubs as ps
from profstubs.testing import capturing
from support import recording

LIBRARY, SILENT = ps.Domain("library"), ps.Domain("silent", default=False)


def test_fields_go_onto_the_innermost_open_range():
    shared = ps.annotate("query", rows=0, table="t")
    with recording() as run, capturing() as seen:
        ps.set_fields(nowhere=1)
        with LIBRARY.annotate("outer"), shared, ps.scope("s"), SILENT.annotate("silent"):
            ps.set_fields(rows=1), ps.set_fields(rows=3, ids=[1, 2])
            LIBRARY.set_fields(own=True), SILENT.set_fields(nowhere=1)
        with shared:
            pass
    expected = [
        {"own": True},
        {"rows": 3, "table": "t", "ids": "[1, 2]"},
        {"rows": 0, "table": "t"},
    ]
    assert [r.fields for r in run.ranges] == [r.fields for r in seen.ranges] == expected
    assert len(run.trace.where(rows=3).ranges()) == 1


def test_fields_pass_over_a_parent_that_has_ended_and_stop_at_one_that_was_dropped():
    async def late():
        ps.set_fields(late=1)

    async def main():
        with ps.annotate("open"):
            with ps.annotate("ended"):
                task = asyncio.create_task(late())
            await task
            with ps.Sample(every=2):
                for i in range(2):
                    with ps.annotate("sampled"):
                        ps.set_fields(i=i)

    with recording() as run:
        asyncio.run(main())
    assert [r.fields for r in run.ranges] == [{"late": 1}, {}, {"i": 0}]


def test_what_is_no_field_is_refused_listening_or_not():
    with pytest.raises(TypeError, match="color is no field"):
        ps.set_fields(color="red")


def test_enabled_says_whether_a_range_would_go_anywhere():
    assert not ps.enabled()
    with recording():
        assert ps.enabled() and not SILENT.enabled()
        with ps.include("domain:silent"), ps.exclude("domain:library"):
            assert SILENT.enabled() and not LIBRARY.enabled()
        with ps.exclude("record"):
            assert not ps.enabled()
        with ps.Sample(every=2):
            for kept in (True, False):
                with ps.annotate("step"):
                    assert ps.enabled() == kept
    with recording("delayed", delay=100):
        assert not ps.enabled()
        with capturing():
            assert ps.enabled()
