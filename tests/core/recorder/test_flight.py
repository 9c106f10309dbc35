"""`keep_last` and snapshots."""

import gc
import os
import shutil
import signal
import sys
import threading
import weakref
from pathlib import Path

import pytest

import profstubs as ps
from support import (
    Recorded,
    cli,
    folder_bytes,
    python,
    recording,
    refused,
    script,
    small_disk,
    started,
    wait_until,
)

KEPT = 200_000


def requests(numbers):
    for number in numbers:
        with ps.debug_info(request=number), ps.annotate("handle", size=number):
            with ps.scope("phase"), ps.annotate("query"):
                pass


def assert_is_the_last_stretch(run, last):
    handles = run.all("handle")
    assert len(handles) > 300
    assert [r.info["request"] for r in handles] == list(range(last + 1 - len(handles), last + 1))
    assert all(r.fields == {"size": r.info["request"]} and r.duration_ns for r in handles)
    assert all(run.parent(r).info == r.info for r in run.all("query"))
    assert len(run.all("query")) >= len(handles) - 1 and not run.trace.dropped


def test_it_stays_in_its_size_and_keeps_the_last_stretch_whole():
    with recording(keep_last=KEPT) as run:
        for first in range(0, 30_000, 100):
            requests(range(first, first + 100))
            assert folder_bytes("run") <= KEPT
    assert folder_bytes("run") > 0.8 * KEPT
    assert_is_the_last_stretch(run, 29_999)
    assert "holds the last" in run.trace.summary()


def test_ranges_that_were_open_since_long_before_are_kept():
    hung, released = threading.Event(), threading.Event()

    def hang():
        with ps.debug_info(job=[1]), ps.annotate("hung", on="a lock"):
            hung.set(), released.wait()

    with ps.profile("live", keep_last=KEPT) as profile:
        threading.Thread(target=hang, name="stuck").start()
        hung.wait()
        with ps.annotate("over long ago"):
            state = ps.capture()
        with ps.debug_info(tenant="a"), ps.annotate("serve", port=80):
            ps.set_fields(ready=True)
            handle = ps.range_start("ends late")
            requests(range(10_000))
            ps.range_end(handle)
            with ps.restore(state), ps.annotate("orphan"):
                pass
            path = profile.snapshot("incident")
        released.set()
    run = Recorded(path)
    assert_is_the_last_stretch(run, 9999)
    assert (run["hung"].info, run["hung"].fields) == ({"job": "[1]"}, {"on": "a lock"})
    assert run["serve"].fields == {"port": 80, "ready": True} and run["serve"].duration_ns is None
    assert {r.parent_id for r in run.all("handle")} == {run["serve"].id}
    assert run["ends late"].start_ns + run["ends late"].duration_ns > run.all("handle")[-1].start_ns
    assert run["orphan"].scope.startswith("over long ago.") and not run.all("over long ago")
    assert len(run.trace.where(thread="stuck").ranges()) == 1
    served = Recorded("live")["serve"]
    assert served.duration_ns > 0 and served.self_ns is None  # Most of its children are gone.


def test_each_segment_can_be_read_alone():
    with ps.profile("run"), ps.debug_info(tenant="a"), ps.annotate("serve"):
        requests(range(150_000))
    segments = sorted(Path("run").glob("*.pslog"), key=lambda path: path.stat().st_mtime_ns)
    whole = len(ps.load("run").where(tenant="a").ranges())
    assert len(segments) >= 3 and whole == 300_001
    os.mkdir("alone")
    shutil.copy(segments[1], "alone")
    first, *_, last = ps.load("alone").ranges()[:50]
    assert (first.name, first.info) == ("serve", {"tenant": "a"})
    assert last.scope.startswith("serve.1/handle.") and last.info["request"] > 10_000


def test_a_range_that_can_never_end_is_not_kept_alive():
    class Request:
        pass

    with ps.profile("run", keep_last=KEPT):
        references = []
        for _ in range(1000):
            references.append(weakref.ref(request := Request()))
            with ps.debug_info(request=request):
                ps.range_start("abandoned")
        gc.collect()
        assert sum(reference() is not None for reference in references) < 40


SERVICE = """
import itertools, multiprocessing, os, sys

def serve():
    for number in itertools.count():
        with ps.debug_info(request=number), ps.annotate("handle", size=number):
            with ps.scope("phase"), ps.annotate("query"):
                pass
        if number % 20_000 == 19_999:
            os.write(1, b"%d\\n" % number)
"""


def test_after_kill_9_the_last_stretch_is_there():
    program = script(SERVICE + f"ps.profile('run', keep_last={KEPT}).start()\nserve()")
    with started(sys.executable, program) as service:
        service.stdout.readline()
        service.kill()
        reached = max(map(int, ["19999", *service.stdout]))
    run = Recorded("run")
    finished = [r.info["request"] for r in run.all("handle") if r.duration_ns is not None]
    assert len(finished) > 300 and finished[-1] >= reached
    assert finished == list(range(finished[0], finished[-1] + 1))


def test_it_is_read_and_copied_while_it_wraps():
    program = script(SERVICE + "serve()")
    command = [sys.executable, "-m", "profstubs", "run", "-o", "run", "--keep-last", " 1 mb"]
    with started(*command, program) as service:
        service.stdout.readline()
        for attempt in range(5):
            assert cli("snapshot", "run", "-o", attempt).stdout == f"Saved in {attempt}\n"
            for run in (Recorded(str(attempt)), Recorded("run")):
                numbers = [r.info["request"] for r in run.all("handle")]
                assert numbers == list(range(numbers[0], numbers[-1] + 1))
            assert "still recording" not in ps.load(str(attempt)).summary()
        service.send_signal(signal.SIGTERM)
        service.communicate()


def test_many_processes_and_their_successors_share_the_size():
    python(f"""
        import multiprocessing, os
        from contextlib import suppress

        def work():
            for number in range(3000):
                with ps.annotate("work", number=number):
                    pass

        with ps.profile("run", keep_last={2 * KEPT}):
            for generation in range(4):
                context = multiprocessing.get_context("fork")
                workers = [context.Process(target=work) for _ in range(12)]
                [worker.start() for worker in workers], [worker.join() for worker in workers]
    """)
    run = Recorded("run")
    assert KEPT < folder_bytes("run") <= 2 * KEPT and not run.trace.dropped
    for pid in {r.pid for r in run.ranges}:
        numbers = [r.fields["number"] for r in run.ranges if r.pid == pid]
        assert numbers == list(range(3000 - len(numbers), 3000))


def test_it_goes_on_on_a_disk_that_is_smaller():
    with small_disk("8m") as disk:
        with recording(disk / "run", keep_last=12 * 2**20) as run:
            requests(range(200_000))
        assert_is_the_last_stretch(run, 199_999)


def test_a_snapshot_reaches_another_disk_and_overwrites_nothing():
    with small_disk("2m") as disk, ps.profile("run", keep_last=KEPT) as profile:
        requests(range(5000))
        assert_is_the_last_stretch(Recorded(profile.snapshot(disk / "copy")), 4999)
        with pytest.raises(ps.OutputExistsError):
            profile.snapshot(disk / "copy")
        default = Path(profile.snapshot())
        assert default.name.startswith("snapshot-")
        assert {path.stat().st_mode & 0o077 for path in (default, *default.iterdir())} == {0}
    assert "not a profstubs recording" in refused("snapshot", ".")


def test_a_snapshot_that_does_not_fit_leaves_nothing():
    with small_disk("64k") as disk, ps.profile("run", keep_last=KEPT) as profile:
        requests(range(5000))
        with pytest.raises(ps.RecordingError, match="No space left"):
            profile.snapshot(disk / "copy")
        wait_until(lambda: not os.listdir(disk), 1)


def test_signal_handlers_that_annotate_and_raise_while_it_turns_over():
    done = python("""
        import itertools, signal
        count = itertools.count()

        def interrupt(*_):
            with ps.debug_info(tick=[1]), ps.annotate("tick"):
                pass
            if armed:
                signal.setitimer(signal.ITIMER_REAL, 0.0005)
                if inside and next(count) % 3 == 0:
                    raise TimeoutError

        armed, inside = True, False
        signal.signal(signal.SIGALRM, interrupt)
        with ps.profile("run", keep_last=60_000), ps.annotate("serve"):
            serving = ps.capture()
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            for i in range(50_000):
                try:
                    with ps.restore(serving):  # An interrupted `with` may never be left.
                        inside = True
                        with ps.debug_info(i=i), ps.annotate(f"step {i}", i=i):
                            pass
                        inside = False
                except TimeoutError:
                    inside = False
            armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            for i in range(50):
                with ps.annotate("last"):
                    pass
    """)
    trace = ps.load("run")
    assert all("open ranges" in problem for problem in trace.problems)  # Those never left.
    assert not done.stderr and not trace.dropped and folder_bytes("run") <= 60_000
    steps = [r for r in trace.ranges() if r.name.startswith("step") and r.duration_ns]
    assert steps and all(r.name == f"step {r.info['i']}" for r in steps)
    finished = [r.name for r in trace.ranges() if r.duration_ns]
    assert finished[0] == "serve" and finished.count("last") == 50


def test_many_endless_chains_take_little_more_room_than_plain_ranges():
    """Each segment repeats ancestors and debug info, which here would be more than it holds."""
    with ps.profile("run", max_bytes=100 * 10**6):
        states = [ps.capture()] * 400
        for turn in range(1000):
            for i, state in enumerate(states):
                with ps.restore(state), ps.debug_info(turn=turn), ps.annotate("tick"):
                    states[i] = ps.capture()
    trace = ps.load("run")
    assert not trace.dropped and folder_bytes("run") < 400_000 * 48 * 1.3
    last = trace.ranges()[-1]
    assert last.info == {"turn": 999} and last.scope.count("tick") == 1000


def test_open_ranges_that_find_no_room_are_counted_and_are_there_once_they_end():
    with ps.profile("run", keep_last=KEPT) as profile:
        handles = [ps.range_start("connection", i=i) for i in range(500)]
        requests(range(5000))
        ps.range_end(handles[-1])
        early = ps.load(profile.snapshot("early"))
        for handle in handles:
            ps.range_end(handle)
    kept = [r for r in early.ranges() if r.name == "connection"]
    assert kept[-1].fields == {"i": 499} and kept[-1].duration_ns
    assert early.problems == [
        f"up to {501 - len(kept)} open ranges are missing, as keep_last is too small"
    ]
    assert [r.fields["i"] for r in Recorded("run").all("connection")] == list(range(500))
