"""Child processes and pools' workers in a recording."""

import subprocess
import sys
from pathlib import Path

import pytest

import profstubs as ps
from support import Recorded, cli, python, script

METHODS = ["fork", "spawn", "forkserver"]

WORK = """
import multiprocessing, os, sys, time
from concurrent.futures import ProcessPoolExecutor

@ps.annotate
def job(_=None):
    return os.getpid()

context = multiprocessing.get_context(sys.argv[1])
"""


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("pool", ["ProcessPoolExecutor(2, mp_context=context)", "context.Pool(2)"])
def test_an_older_pool_joins_through_its_work_and_files_each_epoch_right(method, pool):
    python(
        WORK
        + f"""
if __name__ == "__main__":
    with ps.debug_info(epoch="birth"):
        pool = {pool}
        list(pool.map(job, range(4)))
    with pool:
        for folder in ("first", "second"):
            with ps.profile(folder):
                for epoch in range(2):
                    with ps.debug_info(epoch=epoch), ps.annotate("epoch"):
                        list(pool.map(job, range(4)))
            list(pool.map(job, range(4)))
""",
        method,
    )
    for run in (Recorded("first"), Recorded("second")):
        assert [r.info["epoch"] for r in run.all("job")] == [0] * 4 + [1] * 4
        for r in run.all("job"):
            parent = run.parent(r)
            assert parent.info == r.info and parent.pid != r.pid
            assert r.scope.startswith(parent.scope + "/job.")
            assert parent.start_ns < r.start_ns < parent.start_ns + parent.duration_ns


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_starts_empty_and_joins_each_recording(method):
    python(
        WORK
        + """
if __name__ == "__main__":
    for folder in ("first", "second"):
        with ps.profile(folder), ps.debug_info(request=1), ps.annotate("parent"):
            for target in (job, ps.wrap(job)):
                worker = context.Process(target=target, name="helper")
                worker.start()
                worker.join()
""",
        method,
    )
    for run in (Recorded("first"), Recorded("second")):
        bare, wrapped = run.all("job")
        assert (bare.info, bare.parent_id, bare.scope) == ({}, None, "job.1")
        assert (wrapped.info, wrapped.parent_id) == ({"request": 1}, run["parent"].id)
        assert len(run.trace.where(process="helper").ranges()) == 2


def test_a_fork_inside_a_range_duplicates_nothing():
    done = python("""
        import os, sys, time
        from profstubs.testing import capturing

        with ps.profile("run"), capturing() as seen:
            with ps.debug_info(request=1), ps.annotate("around"):
                child = os.fork()
                with ps.annotate("parent" if child else "child"):
                    pass
                if child:
                    assert os.waitpid(child, 0)[1] == 0
                    time.sleep(0.05)
            assert (seen.ranges[0].duration_ns is None) == (child == 0)
            if child:
                ps.mark("still recording")
    """)
    run = Recorded("run")
    assert sorted(run.names) == ["around", "child", "parent"] and not done.stderr
    assert run.parent("child") == run["around"] and run["child"].pid != run["around"].pid
    assert run["child"].info == {"request": 1}
    assert run["around"].duration_ns > 50e6 and len(run.trace.marks()) == 1


def test_a_subprocess_records_until_the_recording_stops():
    script(
        """
        import sys
        for line in sys.stdin:
            with ps.annotate(line.strip()):
                pass
            print(flush=True)
        """,
        "child.py",
    )
    python("""
        import os, subprocess, sys

        def ask(name):
            print(name, file=child.stdin, flush=True)
            child.stdout.readline()

        with ps.profile("run"):
            child = subprocess.Popen([sys.executable, "child.py"], stdin=-1, stdout=-1, text=True)
            ask("during")
        ask("after")
        child.communicate()
        assert not os.getenv("PROFSTUBS_RECORDING") and child.returncode == 0
    """)
    assert Recorded("run").names == ["during"]


def test_run_covers_every_python_below_any_command():
    script("with ps.annotate('work'): pass")
    line = f"{sys.executable} program.py; cd /; {sys.executable} $OLDPWD/program.py"
    cli("run", "-o", "run", "--", "sh", "-c", line)
    assert len({r.pid for r in Recorded("run").all("work")}) == 2


def test_a_program_with_its_own_recording_runs_unchanged_under_run():
    program = script("""
        with ps.annotate("around"):
            with ps.profile("own"), ps.annotate("inside"):
                pass
            with ps.annotate("after"):
                pass
    """)
    cli("run", "-o", "outer", program)
    outer = Recorded("outer")
    assert (outer.names, Recorded("own").names) == (["around", "after"], ["inside"])
    assert outer.parent("after").duration_ns is not None


def test_an_older_pool_follows_the_programs_own_recording_under_run():
    program = script(
        WORK
        + """
with ProcessPoolExecutor(1, mp_context=context) as pool:
    pool.submit(job).result()
    with ps.profile("own"):
        list(pool.map(job, range(3)))
    pool.submit(job).result()
"""
    )
    cli("run", "-o", "outer", program, "fork")
    assert (Recorded("own").names, Recorded("outer").names) == (["job"] * 3, ["job"] * 2)


def test_a_duration_holds_in_a_daemon_whose_parent_has_gone():
    python("""
        import os, time
        ps.profile("run", duration=1).start()
        if os.fork():
            os._exit(0)
        ps.mark("early"), time.sleep(1.1), ps.mark("late")
    """)
    assert [mark.name for mark in Recorded("run").trace.marks()] == ["early"]


@pytest.mark.parametrize("method", METHODS)
def test_an_older_worker_joins_each_recording(method):
    python(
        WORK
        + """
def serve(inbox, outbox):
    for item in iter(inbox.get, None):
        outbox.put((item, job()))

if __name__ == "__main__":
    inbox, outbox = context.Queue(), context.Queue()
    (worker := context.Process(target=serve, args=(inbox, outbox))).start()
    for name in ("first", "second"):
        with ps.profile(name):
            inbox.put(obj=name)
            assert outbox.get() == (name, worker.pid)
    inbox.put(None), worker.join()
""",
        method,
    )
    assert Recorded("first").names == Recorded("second").names == ["job"]


SERVING = """
import sys
print(flush=True)
for line in sys.stdin:
    if "ps" not in globals():
        import profstubs as ps
        job = ps.annotate("job")(lambda: None)
    job()
    print(flush=True)
"""


@pytest.mark.parametrize("has_imported", [True, False])
def test_an_older_worker_of_no_known_pool_joins_from_its_first_range(has_imported):
    Path("worker.py").write_text(SERVING)
    command = ["sh", "-c", f"{sys.executable} worker.py; true"]  # So it is a grandchild.
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as worker:

        def ask():
            print(file=worker.stdin, flush=True)
            worker.stdout.readline()

        worker.stdout.readline()
        if has_imported:
            ask()
        for name in ("first", "second"):
            with ps.profile(name):
                ask(), ask()
            ask()
            assert not list(Path("/dev/shm").glob(f"profstubs-{worker.pid}"))
    assert Recorded("first").names == Recorded("second").names == ["job"] * 2


def test_a_worker_leaves_out_the_children_of_a_step_outside_the_window():
    python(
        WORK
        + """
with ProcessPoolExecutor(1, mp_context=context) as pool, ps.profile("run", window=("step", 2, 2)):
    with ps.annotate("step"):
        first = ps.wrap(job)
    with ps.annotate("step"):
        pool.submit(first).result(), pool.submit(job).result()
""",
        "fork",
    )
    assert [r.scope for r in Recorded("run").ranges] == ["step.2", "step.2/job.1"]
