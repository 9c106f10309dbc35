"""Real processes that crash, fill their disk or lose their log."""

import os
import signal
import time

import pytest

import profstubs as ps
from support import Recorded, python, small_disk


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("os._exit(7)", 7),
        ("signal.signal(signal.SIGSEGV, signal.SIG_DFL); ctypes.string_at(1, 1)", -signal.SIGSEGV),
        ("pass", 0),
    ],
)
def test_every_finished_range_survives_the_end(ending, status):
    python(
        f"""
import ctypes, os, resource, signal
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ps.profile("run").start()
ps.range_push("open")
for i in range(30_000):
    with ps.annotate("done", i=i):
        pass
{ending}
""",
        status=status,
    )
    run = Recorded("run")
    assert [r.fields["i"] for r in run.all("done") if r.duration_ns is not None] == list(
        range(30_000)
    )
    assert run["open"].duration_ns is None
    assert "1 unfinished range" in run.trace.summary()


def test_by_default_a_recording_takes_a_quarter_of_the_free_space():
    with small_disk("4m") as disk:
        done = python("""
            with ps.profile("disk/run"):
                for i in range(200_000):
                    with ps.annotate("step"):
                        pass
        """)
        trace = ps.load(disk / "run")
        assert 0.99 * 2**20 < sum(f.stat().st_size for f in (disk / "run").iterdir()) <= 2**20
        assert len(trace.ranges()) + trace.dropped == 200_000
        for text in (done.stderr, trace.summary(width=300)):
            assert "a quarter of the free space" in text


def test_a_disk_that_runs_short_leaves_room_and_an_exact_count():
    with small_disk("2m") as disk:
        python("""
            with ps.profile("disk/run", max_bytes=10**9):
                for i in range(200_000):
                    with ps.annotate("step"):
                        pass
                open("disk/result", "wb").write(bytes(50_000))
        """)
        trace = ps.load(disk / "run")
        assert trace.dropped > 0 and len(trace.ranges()) + trace.dropped == 200_000
        assert "the disk was full" in trace.summary(width=300)


def test_a_disk_that_the_program_fills_still_gives_an_exact_count():
    with small_disk("2m") as disk:
        python(
            """
            import contextlib, os

            def steps():
                for i in range(10_000):
                    with ps.annotate("step"):
                        pass

            with ps.profile("disk/run"):
                steps()
                with open("disk/filler", "wb", 0) as file, contextlib.suppress(OSError):
                    while True:
                        file.write(bytes(4096))
                steps()
                if not (child := os.fork()):  # It has no room even for a log.
                    steps()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
            """,
            env={"PYTHONWARNINGS": "error"},
        )
        trace = ps.load(disk / "run")
        assert trace.dropped > 10_000 and len(trace.ranges()) + trace.dropped == 30_000
        with pytest.raises(ps.RecordingError, match="No space left"):
            ps.profile(disk / "another").start()
        assert not (disk / "another").exists()


def test_a_moment_without_descriptors_is_counted_and_passes():
    python("""
        import contextlib, os, resource, time
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

        def work(name):
            for _ in range(100_000):
                with ps.annotate(name):
                    pass

        with ps.profile("run"):
            with ps.annotate("ends meanwhile"):
                for _ in range(3):
                    work("before")
                taken = []
                with contextlib.suppress(OSError):
                    while True:
                        taken.append(os.open(os.devnull, os.O_RDONLY))
                work("during")
            os.closerange(taken[0], 64)
            time.sleep(0.1)
            work("after")
    """)
    trace = ps.load("run")
    rows = {row.name: row for row in trace.rows(flat=True)}
    assert rows["after"].calls == 100_000 and rows["ends meanwhile"].unfinished == 0
    assert trace.dropped > 0 and len(trace.ranges()) + trace.dropped == 500_001
    assert "no file descriptor" in trace.summary(width=300)


TRUNCATING = """
import faulthandler, glob, os, sys, time

def work(count):
    for _ in range(count):
        with ps.annotate("work"):
            pass

with ps.profile("run"), ps.annotate("outer"):
    work(1000)
    if "faulthandler" in sys.argv:
        faulthandler.enable()
        time.sleep(0.3), work(1)
    for path in glob.glob("run/" + sys.argv[1]):
        os.truncate(path, int(sys.argv[2]))
    work(5000)
print("went on")
"""


@pytest.mark.parametrize("handler", ["none", "faulthandler"])
@pytest.mark.parametrize(("files", "size"), [("*.pslog", 0), ("*.pslog", 8192), ("*", 0)])
def test_a_log_that_is_truncated_stops_the_recording_and_not_the_program(files, size, handler):
    done = python(TRUNCATING, files, size, handler)
    assert done.stdout == "went on\n" and "stopped" in done.stderr and "Fatal" not in done.stderr
    if size:
        trace = ps.load("run")
        assert trace.dropped == 5000 and len(trace.ranges()) > 300
        assert "truncated" in trace.summary(width=300) and trace.problems


@pytest.mark.parametrize("handler", ["none", "before", "after", "disabled"])
@pytest.mark.parametrize("fault", ["memory[0] = 1", "os.kill(os.getpid(), signal.SIGBUS)"])
def test_the_programs_own_bus_error_still_ends_it(fault, handler):
    done = python(
        f"""
        import faulthandler, mmap, os, resource, signal, sys, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with open("own", "w+b") as file:
            file.truncate(4096)
            memory = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
        if sys.argv[1] == "before":
            faulthandler.enable()
        ps.profile("run").start()
        if sys.argv[1] in ("after", "disabled"):
            faulthandler.enable()
            time.sleep(0.3), ps.mark("ours goes first again")
        if sys.argv[1] == "disabled":
            faulthandler.disable()
        {fault}
        """,
        handler,
        status=-signal.SIGBUS,
    )
    assert done.stderr.count("Fatal Python error") == (handler in ("before", "after"))


def test_a_log_that_is_deleted_is_begun_again_and_the_gap_is_counted():
    python("""
        import glob, os, time
        with ps.profile("run"):
            os.remove(*glob.glob("run/*.pslog"))
            for _ in range(1000):
                ps.mark("lost")
            time.sleep(0.1), ps.mark("kept")
    """)
    trace = ps.load("run")
    assert trace.marks()[-1].name == "kept" and trace.dropped > 900
    assert "is missing" in trace.problems[0]


def test_ranges_dropped_while_the_folder_was_out_of_reach_are_not_their_parents_self_time():
    with pytest.warns(ps.ProfstubsWarning), ps.profile("run"), ps.annotate("outer"):
        os.rename("run", "away")
        for _ in range(5000):
            with ps.annotate("inner"):
                pass
        os.rename("away", "run")
        time.sleep(0.1)
        ps.mark("it goes on")
    trace = ps.load("run")
    assert trace.dropped and trace.ranges()[0].duration_ns and trace.ranges()[0].self_ns is None
