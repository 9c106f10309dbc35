"""`profstubs run --repeat`."""

import os
import signal
import sys
from pathlib import Path

import pytest

import profstubs as ps
from support import cli, refused, script, started

WORK = "with ps.annotate('work'): pass"


def test_each_run_is_a_recording_and_together_they_are_one_side():
    done = cli("run", "--repeat", "2", script(WORK))
    [folder] = Path().glob("runs-*.profstubs")
    assert sorted(os.listdir(folder)) == ["run-1", "run-2"]
    assert "Run 2 of 2" in done.stderr and done.stderr.count("1 range over") == 1
    [row] = ps.diff(folder, folder / "run-1").rows()
    assert (row.name, row.runs_before, row.runs_after) == ("work", 2, 1)


def test_a_failing_run_ends_the_series_and_is_not_compared():
    program = script(f"import os, sys\n{WORK}\nsys.exit(7 * os.path.exists('runs/run-2'))")
    done = cli("run", "--repeat", "3", "-o", "runs", program, status=7)
    assert "Run 2 of 3 ended with status 7" in done.stderr
    assert sorted(os.listdir("runs")) == ["run-1", "run-2.failed"]
    assert ps.diff("runs", "runs").summarize().before.runs == 1


def test_ctrl_c_ends_the_series_even_if_the_program_catches_it():
    program = script("""
        import contextlib, time
        with contextlib.suppress(KeyboardInterrupt):
            print(flush=True)
            for _ in range(1000):
                time.sleep(0.01)
    """)
    with started(
        *(sys.executable, "-m", "profstubs", "run", "--repeat", 2, "-o", "runs", program),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert os.listdir("runs") == ["run-1.failed"]
    with pytest.raises(ps.TraceError, match="only failed runs"):
        ps.diff("runs", "runs")


def make(*recordings):
    for folder in recordings:
        with ps.profile(folder):
            ps.mark("old")


@pytest.mark.parametrize("old", [["runs"], ["runs/run-01", "runs/run-02.failed"]])
def test_overwriting_leaves_no_older_run(old):
    make(*old)
    arguments = ["run", "--repeat", "1", "-o", "runs"]
    assert "exists already" in refused(*arguments, script(WORK))
    cli(*arguments, "--overwrite", script(WORK))
    assert os.listdir("runs") == ["run-1"]


@pytest.mark.parametrize("other", ["runs/mine", "runs/run-2/mine"])
def test_overwriting_removes_nothing_if_it_finds_anything_else(other):
    make("runs/run-1", "runs/run-2", other)
    files = set(Path("runs").rglob("*"))
    assert "not overwritten" in refused("run", "--repeat=1", "-oruns", "--overwrite", script(WORK))
    assert set(Path("runs").rglob("*")) == files


@pytest.mark.parametrize("count", ["0", "five"])
def test_a_bad_count(count):
    assert "not a number from 1" in refused("run", "--repeat", count, script(WORK))
