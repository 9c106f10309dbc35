"""Who may use a folder that exists: the other ranks of a job, and `overwrite`."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

import profstubs as ps
from support import ROOT, Recorded, cli, python, refused, script, started


def record(name, **options):
    with ps.profile("run", **options), ps.annotate(name):
        pass


@pytest.mark.parametrize("older", ["format 1", "format 2", "snapshot"])
def test_overwrite_replaces_a_finished_recording_and_nothing_else(older):
    if older == "format 1":
        shutil.copytree(ROOT / "tests/data/format-1", "run")
    else:
        with ps.profile("source") as profile, ps.annotate("old"):
            profile.snapshot("snapshot")
        os.rename("snapshot" if older == "snapshot" else "source", "run")
    for name in ("notes.txt", "mine.pslog"):
        Path("run", name).write_text("the user's own")
    before = ps.load("run")
    Path("run/cut.pslog").touch(), os.utime("run/cut.pslog", (0, 0))
    with pytest.raises(ps.OutputExistsError, match="overwrite"):
        record("refused")
    record("new", overwrite=True)
    assert [r.name for r in ps.load("run").ranges()] == ["new"] and len(before.ranges()) > 0
    assert Path("run/notes.txt").exists() and Path("run/mine.pslog").exists()
    assert not Path("run/cut.pslog").exists()


def test_overwrite_refuses_what_is_no_recording():
    Path("run").write_text("a file")
    with pytest.raises(ps.OutputExistsError, match="no folder"):
        record("refused", overwrite=True)
    Path("run").unlink(), Path("run").mkdir(), Path("run/control").write_text("of a package")
    assert "holds no recording" in refused("run", "-o", "run", "--overwrite", script(""))
    assert os.listdir("run") == ["control"]


RANK = """
import os, sys
with ps.profile("run", overwrite="overwrite" in sys.argv), ps.annotate(sys.argv[1]):
    print(flush=True)
    input()
"""


def rank(number, *arguments, **variables):
    env = {**os.environ, "RANK": str(number), "WORLD_SIZE": "2", **variables}
    return started(sys.executable, script(RANK, f"rank{number}.py"), *arguments, env=env)


def job(*arguments):
    """The first rank stops while the second is still in its range."""
    with rank(0, *arguments) as first, rank(1, *arguments) as second:
        first.stdout.readline(), second.stdout.readline()
        return [process.communicate("\n")[1] for process in (first, second)]


def test_ranks_share_a_folder_and_a_second_run_does_not():
    assert job("old") == ["", ""]
    assert [r.duration_ns is not None for r in Recorded("run").all("old")] == [True, True]
    assert all("exists already" in error for error in job("refused"))
    assert job("new", "overwrite") == ["", ""]
    assert Recorded("run").names == ["new", "new"]
    assert sorted(Recorded("run").trace.by("rank")) == [0, 1]


def test_a_restarted_job_keeps_its_earlier_attempts_and_the_next_run_replaces_them():
    for name, attempts in (("old", 2), ("new", 1)):
        for attempt in map(str, range(attempts)):
            variables = {"TORCHELASTIC_RUN_ID": "job", "TORCHELASTIC_RESTART_COUNT": attempt}
            with rank(0, name, "overwrite", MASTER_PORT=attempt, **variables) as process:
                process.stdout.readline()
            time.sleep(0.02)  # A process's start is known to a hundredth of a second.
        assert Recorded("run").names == [name] * attempts


def test_a_running_recording_of_another_job_is_neither_shared_nor_overwritten():
    with rank(0, "first", MASTER_PORT="1") as first:
        first.stdout.readline()
        with rank(1, "other", "overwrite", MASTER_PORT="2") as other:
            assert "still being recorded" in other.communicate("\n")[1]
        with pytest.raises(ps.OutputExistsError):
            record("no rank", overwrite=True)
        first.kill(), first.wait()
    record("after its crash", overwrite=True)
    assert Recorded("run").names == ["after its crash"]


def test_each_rank_may_have_a_run_command_of_its_own():
    program = script("ps.mark('here'); print(flush=True); input()")
    command = [sys.executable, "-m", "profstubs", "run", "-o", "run", program]
    with started(*command, env={**os.environ, "SLURM_PROCID": "0"}) as first:
        first.stdout.readline()
        cli(*command[3:], env={"SLURM_PROCID": 1}, input="\n")
        first.communicate("\n")
    assert len(ps.load("run").marks()) == 2


def test_workers_share_a_folder_with_the_one_that_replaces_a_crashed_worker():
    source = """
        import multiprocessing, os

        def work(ready, done):
            with ps.profile("run"), ps.annotate("work"):
                ready.release()
                done.acquire()

        if __name__ == "__main__":
            context = multiprocessing.get_context("spawn")
            ready, done = context.Semaphore(0), context.Semaphore(0)
            workers = [context.Process(target=work, args=(ready, done)) for _ in range(3)]
            for worker in workers:
                worker.start()
                while not ready.acquire(timeout=0.05):
                    assert worker.is_alive()
                if worker is workers[0]:
                    worker.kill(), worker.join()
            done.release(), done.release()
    """
    python(source)
    assert [r.duration_ns is None for r in Recorded("run").ranges] == [True, False, False]
    assert "exists already" in python(source, status=1).stderr
