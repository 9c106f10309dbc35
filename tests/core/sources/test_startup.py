"""How sources reach a program, and its children, that never import profstubs."""

import sys
from pathlib import Path

import pytest

from support import WORKS, Recorded, cli, run, unaware

pytestmark = pytest.mark.usefixtures("quick_collections")


def test_a_run_that_recorded_nothing_suggests_auto_and_imports_nothing():
    program = unaware("import sys\nassert 'profstubs' not in sys.modules")
    assert "--auto" in cli("run", program).stderr
    assert "matches mypkg.*" in cli("run", "--functions", "mypkg.*", unaware("")).stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_auto_reaches_children_that_never_import_profstubs(method):
    unaware(WORKS + "work()", "child.py")
    program = unaware(f"""{WORKS}
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    subprocess.run([sys.executable, "child.py"], check=True)
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        pool.apply(work)
    work()
""")
    cli("run", "--auto", "-o", "run", program)
    assert len({r.pid for r in Recorded("run").all("work") if r.duration_ns}) == 3


def test_the_programs_own_modules_win_over_those_that_we_have_imported():
    Path("app").mkdir()
    unaware("OWN = True", "app/platform.py")
    done = cli("run", "--auto", unaware("import platform\nprint(platform.OWN)", "app/main.py"))
    assert done.stdout == "True\n"


def test_the_environment_starts_sources_with_no_recorder():
    program = unaware(f"""{WORKS}
from profstubs.testing import capturing
with capturing() as captured:
    work()
print(captured.names)
""")
    assert (
        run(sys.executable, program, env={"PROFSTUBS_FUNCTIONS": "*.work"}).stdout == "['work']\n"
    )
    assert "'work'" in run(sys.executable, program, env={"PROFSTUBS_SOURCES": " Auto "}).stdout
