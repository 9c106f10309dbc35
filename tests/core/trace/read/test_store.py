"""A `Trace` is the recording as it stood, whatever becomes of the folder."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
from profstubs.trace.read import store
from support import python
from support.logs import Log2


def steps(count, every):
    log = Log2(every=every)
    for i in range(count):
        log.range("step", 10 * i, i % 7)
    return log


@pytest.fixture(params=["in memory", "held open", "in a temporary file"])
def keeping(request, monkeypatch):
    if request.param != "in memory":
        monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    if request.param == "in a temporary file":
        monkeypatch.setattr(store, "_spare_descriptors", lambda: 0)


def test_it_outlives_its_folder_and_then_closes_its_files(keeping):
    before = len(os.listdir("/dev/fd"))
    trace = ps.load(steps(2000, 700).save("run"))
    shutil.rmtree("run")
    steps(5, 2).save("run")
    assert [r.duration_ns for r in trace.ranges()] == [i % 7 for i in range(2000)]
    del trace
    assert len(os.listdir("/dev/fd")) <= before


def test_what_a_live_writer_does_later_changes_nothing(keeping):
    with ps.profile("run"):
        with ps.annotate("open"):
            trace = ps.load("run")
        with ps.annotate("later"):
            pass
    assert [(r.name, r.duration_ns) for r in trace.ranges()] == [("open", None)]


def test_a_range_that_gains_children_and_ends_during_the_copy_counts_as_open(monkeypatch):
    keep = store.Store.keep

    def go_on_and_keep(*arguments):
        with ps.annotate("missed"):
            pass
        ps.range_pop()
        return keep(*arguments)

    monkeypatch.setattr(store.Store, "keep", go_on_and_keep)
    with ps.profile("run"):
        ps.range_push("parent")
        assert [(r.name, r.duration_ns) for r in ps.load("run").ranges()] == [("parent", None)]


def test_a_held_file_that_is_cut_gives_an_error(monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    log = steps(2000, None)
    trace = ps.load(log.save("run"))
    os.truncate(log.path("run", 0), 5000)
    with pytest.raises(ps.TraceError, match=r"\.pslog was cut short after it was loaded"):
        trace.summary()


def test_more_segments_than_descriptors():
    steps(1000, 2).save("run")
    python("""
        import resource
        from profstubs.trace.read import store
        store.MEMORY_BYTES = 0
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        traces = [ps.load("run") for _ in range(3)]
        assert [(t.rows()[0].calls, t.problems) for t in traces] == [(1000, [])] * 3
        files = [open("program.py") for _ in range(20)]
    """)


def test_threads_can_share_it():
    trace = ps.load(steps(20_000, 5000).save("run"))

    def ask(first):
        return trace.rows(), [trace.ranges()[i].duration_ns for i in range(first, 20_000, 70)]

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(ask, range(7)))
    assert answers == [(trace.rows(), [first] * 286) for first in range(7)]
