"""The source `imports`."""

import importlib
import sys
import threading
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.testing.capturing import listening
from support import MS, WORKS, StackStubs, recording, run, unaware

pytestmark = pytest.mark.usefixtures("quick_collections")


def test_an_import_is_a_range_with_no_functions_inside(late_module):
    Path("late.py").write_text(WORKS + "work()\ntry: import not_there\nexcept ImportError: pass")
    importlib.invalidate_caches()
    with recording(auto=True) as found:
        for _ in range(2):
            importlib.import_module("late")
    assert found["import late"].domain == "imports" and found["import late"].self_ns >= 2 * MS
    assert found.parent("import not_there").name == "import late" and "work" not in found.names
    assert found["import not_there"].error.startswith("ModuleNotFoundError")


def test_a_thread_that_an_import_starts_is_traced_from_its_first_call(late_module):
    Path("late.py").write_text(
        f"{WORKS}import threading\nclass Worker(threading.Thread):\n    def run(self): work()\n"
        "worker = Worker()\nworker.start()\nworker.join()"
    )
    importlib.invalidate_caches()
    with recording(auto=True) as found:
        importlib.import_module("late").work()
    assert [r.name for r in map(found.parent, found.all("work")) if r] == ["Worker.run"]
    assert len(found.all("work")) == 2 and threading.getprofile() is None


def test_a_backend_may_import_the_module_that_is_being_imported(late_module):
    class Importing(StackStubs):
        def range_push(self, name):
            importlib.import_module("late")

    Path("late.py").write_text("open('runs', 'a').write('x')")
    importlib.invalidate_caches()
    with listening(Importing()), ps.profile("run", sources="imports"):
        importlib.import_module("late")
    assert Path("runs").read_text() == "x"


def test_a_failed_import_has_its_usual_traceback():
    unaware("1 / 0", "failing.py")
    program = unaware("import failing")
    usual = run(sys.executable, program, status=1).stderr
    assert run(sys.executable, program, status=1, env={"PROFSTUBS_SOURCES": "auto"}).stderr == usual
