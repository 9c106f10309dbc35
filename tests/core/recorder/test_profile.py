"""`profile` and its options."""

import asyncio
import copy
import os
import pickle
import stat
import threading
import time
from pathlib import Path

import pytest

import profstubs as ps
from support import Recorded, folder_bytes, python, recording, wait_until


def block(name="block", **fields):
    with ps.annotate(name, **fields):
        pass


def test_a_recording_overwrites_nothing_and_one_runs_at_a_time():
    with ps.profile("run"):
        block()
        with pytest.raises(ps.RecordingError, match="already recording"):
            ps.profile("other").start()
    with pytest.raises(FileExistsError, match="run exists already"):
        ps.profile("run").start()
    assert Recorded("run").names == ["block"] and os.listdir() == ["run"]


def test_default_folders_differ_and_are_their_owners_alone():
    paths = []
    for _ in range(2):
        with ps.profile() as profile:
            paths.append(Path(profile.path))
    assert paths[0] != paths[1] and paths[0].suffix == ".profstubs"
    assert [stat.S_IMODE(p.stat().st_mode) for p in (paths[0], *paths[0].iterdir())] == [
        0o700,
        0o600,
        0o600,
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"max_bytes": 10},
        {"keep_last": 5000},
        {"keep_last": 10**6, "max_bytes": 10**6},
        {"delay": -1},
        {"duration": float("nan")},
        {"window": ("step", 5, 2)},
        {"window": "step"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ps.profile("run", **options)


def test_a_backend_that_cannot_work_is_refused_before_anything_is_made():
    with pytest.raises(ps.BackendNotEnabledError, match=r"^ITT used in profiler but not enabled\."):
        ps.profile("run", backends=["ITT "]).start()
    assert os.listdir() == []


def test_a_plain_range_takes_24_bytes_and_an_old_one_can_still_end():
    with recording() as run, ps.annotate("long"):
        for _ in range(600_000):
            block()
    assert folder_bytes("run") < 600_000 * 24 + 4000
    assert run["long"].duration_ns == run["long"].self_ns + sum(
        r.duration_ns for r in run.all("block")
    )


def test_it_is_read_while_it_is_written():
    with ps.profile("run"), ps.debug_info(request=3), ps.annotate("serve"):
        block()
        with ps.annotate("stuck"):
            run = Recorded("run")
    assert [r.duration_ns is None for r in run.ranges] == [True, False, True]
    assert run["stuck"].self_ns is None and run["stuck"].busy_ns is None
    text = run.trace.summary()
    assert "still recording" in text and "serve.1/stuck.2 request=3, open for" in text
    assert "still recording" not in ps.load("run").summary()


def test_a_range_open_at_the_stop_stays_unfinished():
    profile = ps.profile("run").start()
    with ps.annotate("open"):
        stopper = threading.Thread(target=profile.stop)
        stopper.start()
        stopper.join()
    profile.stop()
    assert Recorded("run")["open"].duration_ns is None


def test_max_bytes_counts_exactly_what_is_dropped():
    with pytest.warns(ps.ProfstubsWarning, match="max_bytes"), recording(max_bytes=50_000) as run:
        with pytest.raises(KeyError), ps.annotate("outer"):
            for i in range(5000):
                block(f"name {i}", i=i)
            raise KeyError
    assert folder_bytes("run") <= 50_000
    assert len(run.ranges) + run.trace.dropped == 5001
    assert all(r.name == f"name {r.fields['i']}" and r.duration_ns for r in run.ranges[1:])
    assert run["outer"].error == "KeyError"
    assert f"{run.trace.dropped} dropped" in run.trace.summary()
    assert "reached max_bytes" in run.trace.summary(width=200)


def test_the_program_may_change_folder_or_delete_the_recording():
    with ps.profile("run") as profile:
        os.chdir("/")
        for _ in range(2000):
            block()
        assert len(ps.load(profile.path).ranges()) == 2000
        for file in Path(profile.path).iterdir():
            file.unlink()
        with pytest.warns(ps.ProfstubsWarning, match="stopped"):
            for _ in range(2000):
                block()
        time.sleep(0.1), block()
    assert os.listdir(profile.path) == []


def test_a_window_counts_occurrences():
    with recording(window=("step", 10, 20)) as run:
        for i in range(1, 31):
            with ps.annotate("step", i=i):
                block("child", i=i)
    for name in ("step", "child"):
        assert [r.fields["i"] for r in run.all(name)] == list(range(10, 21))
    assert None not in [r.duration_ns for r in run.ranges]


def test_a_window_holds_no_child_of_a_step_outside_it():
    async def child(i):
        await asyncio.sleep(0)
        ps.mark("mark", i=i)
        block("child", i=i)
        assert ps.enabled() == (i in (3, 4))

    async def step(i):
        with ps.annotate("step", i=i), ps.scope("phase"):
            await asyncio.create_task(child(i))

    async def main():
        await asyncio.gather(*map(step, range(1, 7)))

    with recording(window=("step", 3, 4)) as run:
        asyncio.run(main())
    assert [(r.name, r.fields["i"]) for r in run.ranges] == [
        (name, i) for name in ("step", "child") for i in (3, 4)
    ]
    assert [mark.fields["i"] for mark in run.trace.marks()] == [3, 4]


def test_what_missed_one_window_is_in_the_next_recording():
    with ps.profile("first", window=("step", 2, 2)), ps.annotate("step"):
        state = ps.capture()
    with recording() as run, ps.restore(state):
        block()
    assert run.names == ["block"]


def test_a_finished_window_frees_the_process():
    for path in ("first", "second"):
        profile = ps.profile(path, window=("step", 2, 4)).start()
        for _ in range(10):
            block("step")
        assert not ps.enabled() and "still recording" not in ps.load(path).summary()
    profile.stop()
    assert Recorded("first").names == Recorded("second").names == ["step"] * 3


def test_a_profile_can_be_copied_and_pickled():
    profile = ps.profile("run").start()
    block("before")
    twin = pickle.loads(pickle.dumps(copy.deepcopy(profile)))
    assert twin.path == profile.path
    twin.stop()
    block("after")
    assert Recorded("run").names == ["before"]


def test_delay_and_duration_open_and_stop_by_themselves():
    begin = time.time_ns()
    ps.profile("run", delay=0.2, duration=0.3).start()
    wait_until(lambda: block() or not os.getenv("PROFSTUBS_RECORDING"))
    ranges = Recorded("run").ranges
    assert ranges[0].start_ns - begin >= 0.2e9 and time.time_ns() - begin >= 0.5e9
    with recording("next") as run:
        block()
    assert run.names == ["block"] and len(Recorded("run").ranges) == len(ranges)


@pytest.mark.parametrize("size", [float("inf"), float("nan"), "1MB", 10])
def test_a_size_that_is_none_is_refused_before_anything_starts(size):
    with pytest.raises(ValueError, match="max_bytes must be a finite number"):
        ps.profile("run", max_bytes=size).start()
    assert os.listdir() == []


def test_a_duration_counts_from_the_opening_of_the_window():
    with recording(window=("step", 1, 10**9), duration=0.5) as run:
        time.sleep(0.7)
        block("step")
        wait_until(lambda: not os.getenv("PROFSTUBS_RECORDING"))
        block("step")
    assert run.names == ["step"]


def test_the_recorder_keeps_no_descriptor_that_a_daemon_could_close():
    python("""
        import os
        before = os.listdir("/proc/self/fd")
        with ps.profile("run"):
            ps.mark("configured")
            assert os.listdir("/proc/self/fd") == before
            os.closerange(3, 256)
            files = [open(f"file {i}", "wb", buffering=0) for i in range(12)]
            for _ in range(100_000):
                with ps.annotate("work"):
                    pass
            assert "still recording" in ps.load("run").summary()
        for file in files:
            file.write(b"x")
        assert [os.path.getsize(file.name) for file in files] == [1] * 12
    """)
    assert len(ps.load("run").ranges()) == 100_000


@pytest.mark.parametrize("duration", [0.01, None])
def test_a_recording_may_end_while_the_program_reads_its_environment(duration):
    profile = ps.profile("run", duration=duration).start()
    names = list(os.environ)  # As os.environ.copy() does, before it looks each one up.
    if duration is None:
        profile.stop()
    wait_until(lambda: not os.getenv("PROFSTUBS_RECORDING"))
    assert [name for name in names if name not in os.environ] == []
