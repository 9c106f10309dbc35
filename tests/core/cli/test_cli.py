import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import profstubs as ps
from support import ROOT, Recorded, cli, refused, run, script

COMMAND = [sys.executable, "-m", "profstubs"]

LOOK = """
import sys
print(sys.argv, sys.path[0], __name__, __file__, input())
print(sys.modules["__main__"].__dict__ is globals())
with ps.annotate("work"):
    sys.exit(3)
"""


@pytest.mark.parametrize("target", [["program.py"], ["-m", "program"], ["--", "program.py"]])
def test_run_behaves_like_python(target):
    script(LOOK)
    arguments = ["-o", "x y", "--", "--help", "-m"]
    direct = run(
        sys.executable, *[w for w in target if w != "--"], *arguments, input="typed", status=3
    )
    done = cli("run", "-o", "run", *target, *arguments, input="typed", status=3)
    assert done.stdout == direct.stdout
    assert re.search(r"^work +1 ", done.stderr, re.MULTILINE)


def test_it_says_its_version():
    assert cli("--version").stdout == f"profstubs {ps.__version__}\n"


def test_a_traceback_is_the_programs_own():
    program = script("1 / 0")
    assert cli("run", program, status=1).stderr.startswith(
        run(sys.executable, program, status=1).stderr
    )


def test_a_run_that_recorded_nothing_says_how_to_annotate():
    assert "with ps.annotate(" in cli("run", "--", "true").stderr


def in_terminal(*arguments, **env):
    controller, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", **env}
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        output = b""
        with contextlib.suppress(OSError):
            while data := os.read(controller, 4096):
                output += data
    os.close(controller)
    return output.decode()


def test_colour_only_in_a_terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    sample = ROOT / "tests/data/format-1"
    assert "\x1b[36m" in in_terminal("report", sample)
    assert not re.search(r"\x1b\[3\d", in_terminal("report", sample, NO_COLOR="1"))
    assert cli("export", sample, "-o", "out.json").stderr == "profstubs: wrote out.json\n"


def test_report_takes_the_newest_recording_here():
    for name in ("z", "a"):
        cli("run", "-o", name, script(f"with ps.annotate('in {name}'): pass"))
    assert [row["name"] for row in json.loads(cli("report", "--json").stdout)["rows"]] == ["in a"]


def test_run_takes_windows_as_people_type_them():
    program = script("""
        import multiprocessing
        def other(i):
            with ps.annotate("worker", i=i):
                pass
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for i in range(1, 9):
                with ps.annotate("train: step", i=i):
                    pool.apply(other, [i])
    """)
    cli("run", "-o", "run", "--window", "train: step : 3 - 5", "--max-bytes", "2 MiB", program)
    assert [r.fields["i"] for r in Recorded("run").ranges] == [3, 3, 4, 4, 5, 5]
    assert "inside the window" in cli("run", "--delay", "5 Min", program).stderr


def test_run_records_for_a_duration_and_the_program_goes_on():
    program = script("""
        import os, time
        while os.environ["PROFSTUBS_RECORDING"]:
            with ps.annotate("tick"):
                time.sleep(0.01)
        print("went on")
    """)
    assert cli("run", "-o", "run", "--duration", "2s", program).stdout == "went on\n"
    ticks = Recorded("run").ranges
    assert ticks and ticks[-1].start_ns - ticks[0].start_ns < 10e9


def test_bad_input_gets_one_line_and_overwrites_nothing():
    script("print('ran')")
    Path("foreign").mkdir()
    Path("foreign/notes.txt").write_text("mine")
    sample = ROOT / "tests/data/format-1"
    for arguments, message in [
        (["report"], "no recording in this folder"),
        (["report", "absent"], "cannot read absent: No such file"),
        (["report", "foreign"], "not a profstubs recording"),
        (["report", "program.py"], "a recording is a folder"),
        (["report", sample, "--where", "17"], "not KEY=VALUE"),
        (["report", sample, "--where", "request=1"], "its values are 17"),
        (["report", sample, "--sort", "size"], "choose from total, self"),
        (["report", sample, "--depth", "0"], "1 or more"),
        (["export", sample, "-o", "out.csv"], ".json, .json.gz, .parquet"),
        (["export", sample, "-o", "absent/out.json"], "cannot write absent/out.json"),
        (["run"], "say what to run"),
        (["run", "absent.py"], "no such file"),
        (["run", "--", "absent"], "no such command"),
        (["run", "-o", "foreign", "program.py"], "exists already"),
        (["run", "--backend", "cdua", "program.py"], "Did you mean 'cuda'"),
        (["run", "--backend", "itt", "program.py"], "ITT used in profiler but not enabled."),
        (["run", "--window", "step:9-2", "program.py"], "window must be"),
        (["run", "--delay", "soon", "program.py"], "not an amount"),
    ]:
        assert message in refused(*arguments)
    assert sorted(map(str, Path().rglob("*"))) == ["foreign", "foreign/notes.txt", "program.py"]


def test_the_demo_agrees_with_its_own_clock():
    done = cli("run", "-o", "run", ROOT / "examples/index_stdlib.py", "--files", "30")
    clocked = dict(re.findall(r"(\w+): ([\d.]+) ms", done.stdout))
    run = Recorded("run")
    assert len(clocked) == 3 and len(run.all("deflate")) == 30
    for stage in ("index", "compress"):
        assert (
            0.8 * float(clocked[stage])
            <= run[stage].duration_ns / 1e6
            <= float(clocked[stage]) + 0.01
        )


@pytest.mark.parametrize("failure", ["raise MemoryError", "os.kill(os.getpid(), 9)"])
def test_run_ends_with_the_programs_status_whatever_becomes_of_the_report(failure):
    Path("site/rich").mkdir(parents=True)
    Path("site/rich/__init__.py").write_text(f"import os; {failure}")
    path = os.pathsep.join(filter(None, [os.path.abspath("site"), os.getenv("PYTHONPATH")]))
    for status in (0, 3):
        program = script(f"ps.mark('x'); raise SystemExit({status})")
        done = cli("run", program, env={"PYTHONPATH": path}, status=status)
        assert "report" in done.stderr and "Recorded in" in done.stderr


def test_sources_say_so_if_profstubs_is_only_on_the_path():
    venv.create("bare")
    Path("plain.py").write_text("pass")
    command = ["bare/bin/python", "-m", "profstubs", "run", "--auto", "plain.py"]
    folders = [Path(ps.__file__).parents[1], *filter(None, sys.path)]
    done = run(*command, env={"PYTHONPATH": os.pathsep.join(map(str, folders))})
    assert "not installed in this Python's site-packages" in done.stderr
