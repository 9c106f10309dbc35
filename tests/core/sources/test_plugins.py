"""How sources are found, started, kept apart and brought to other processes."""

import _thread
import contextlib
import functools
import gc
import importlib
import json
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.sources import registry
from profstubs.testing import capturing
from profstubs.testing.capturing import listening
from support import MS, Recorded, StackStubs, cli, install, recording, refused, run

pytestmark = pytest.mark.usefixtures("quick_collections")

_PLUGINS = {
    "good": """
import profstubs as ps

class Good(ps.Source):
    library = "colorsys"
    def start(self):
        ps.Domain("good").mark("started")
    def stop(self):
        pass

@ps.hookimpl
def profstubs_register_sources():
    ps.register_source("good", Good())
""",
    "broken": "raise OSError('libvendor.so is missing')",
    "empty": "",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name, text in _PLUGINS.items():
        (source / f"vendor_{name}.py").write_text(text)
    (source / "pyproject.toml").write_text(
        '[project]\nname = "vendor-sources"\nversion = "2.5"\n[project.entry-points.profstubs]\n'
        + "".join(f'"source.{name}" = "vendor_{name}"\n' for name in _PLUGINS)
    )
    (source / "setup.cfg").write_text(
        f"[options]\npy_modules = {', '.join(f'vendor_{name}' for name in _PLUGINS)}\n"
    )
    install(source, site)
    return {"PYTHONPATH": ":".join([str(site), *sys.path])}


def unaware(source, name="program.py"):
    """A program that never imports profstubs."""
    Path(name).write_text(source)
    return name


_WORKS = "import time\ndef work():\n    time.sleep(0.002)\n"


def test_doctor_lists_each_source_apart_from_the_backends(installed):
    found = {b["name"]: b for b in json.loads(cli("doctor", "--json", env=installed).stdout)}
    states = {name: found[f"source.{name}"]["state"] for name in ("gc", *_PLUGINS)}
    assert states == {"gc": "enabled", "good": "enabled", "broken": "broken", "empty": "broken"}
    assert "good" not in found and "libvendor.so" in found["source.broken"]["reason"]
    assert "source.good: enabled (vendor-sources 2.5)" in cli("doctor", env=installed).stdout


@pytest.mark.parametrize("imports", [False, True])
def test_auto_waits_for_a_library_and_sets_a_broken_source_aside(installed, imports):
    check = "import sys\nassert not {'colorsys', 'torch', 'starlette'} & set(sys.modules)\n"
    program = unaware(check + "import colorsys\n" * imports + _WORKS + "work()")
    done = cli("run", "--auto", "-o", "run", program, env=installed)
    assert done.stderr.count("source 'broken' failed and was set aside") == 1
    trace = ps.load("run")
    assert [mark.name for mark in trace.marks()] == ["started"] * imports
    assert "work" in [r.name for r in trace.ranges()]
    assert any("libvendor.so is missing" in problem for problem in trace.problems)


class Noting(ps.Source):
    def __init__(self, library=None, fails=False):
        self.library, self.fails, self.calls = library, fails, []

    def start(self):
        self.calls.append("start")
        if self.fails:
            raise ValueError("no good")

    def stop(self):
        self.calls.append("stop")


@pytest.fixture
def register(monkeypatch):
    monkeypatch.syspath_prepend(".")
    yield lambda source: ps.register_source("Noting ", source) or source
    registry._slots.pop("noting", None)
    sys.modules.pop("late", None)


def test_a_source_that_fails_to_start_is_stopped_with_one_warning(register):
    source = register(Noting(fails=True))
    with pytest.warns(ps.ProfstubsWarning, match="no good") as caught:
        for path in "ab":
            with ps.profile(path, sources=" NOTING, gc"):
                gc.collect()
    assert len(caught) == 1 and source.calls == ["start", "stop"]
    assert "gc" in [r.name for r in ps.load("b").ranges()]


def test_a_source_can_set_itself_aside(register):
    source = register(Noting())
    with pytest.warns(ps.ProfstubsWarning, match="in a hook"), ps.profile("run", sources="noting"):
        source.set_aside(KeyError("in a hook"))
        assert source.calls == ["start", "stop"]
    assert source.calls == ["start", "stop"]


def test_a_late_library_is_imported_as_it_would_be(register):
    Path("late.py").write_text("import warnings\nwarnings.warn('old', stacklevel=2)")
    importlib.invalidate_caches()
    source, finders = register(Noting("late")), list(sys.meta_path)
    with ps.profile("run", sources="noting,imports"), pytest.warns(UserWarning) as caught:
        assert importlib.util.find_spec("late") and source.calls == []
        import late

        assert source.calls == ["start"]
    assert caught[0].filename == __file__ and sys.meta_path == finders
    assert type(late.__loader__) is type(late.__spec__.loader) is type(json.__loader__)


def test_a_source_can_stand_for_a_function(register):
    def forward():
        time.sleep(0.001)

    source = register(Noting())
    with recording(sources="noting,functions") as found:
        source.replaces(forward, len)
        forward()
    with recording("chosen", sources="noting", functions="*.forward") as chosen:
        source.replaces(forward)
        forward()
    assert forward.__qualname__ not in found.names and chosen.names == [forward.__qualname__]


def test_bad_input_is_refused_with_its_cause():
    assert "Did you mean 'gc'" in refused("run", "--source", "gcc", unaware(""))
    with pytest.raises(ps.UnknownKeyError, match="Unknown source 'x'"):
        ps.profile(sources=["x"])
    with pytest.raises(TypeError, match="must be a str"):
        ps.profile(functions=[len])
    with pytest.raises(ValueError, match="cannot name a source"):
        ps.register_source("Auto", Noting())
    with pytest.raises(TypeError, match="instance of Source"):
        ps.register_source("x", Noting)
    done = run(sys.executable, "-c", "print(1)", env={"PROFSTUBS_SOURCES": "gcc"})
    assert done.stdout == "1\n" and "Unknown source 'gcc'" in done.stderr


def test_a_run_that_recorded_nothing_suggests_auto_and_imports_nothing():
    program = unaware("import sys\nassert 'profstubs' not in sys.modules")
    assert "--auto" in cli("run", program).stderr
    assert "matches mypkg.*" in cli("run", "--functions", "mypkg.*", unaware("")).stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_auto_reaches_children_that_never_import_profstubs(method):
    unaware(_WORKS + "work()", "child.py")
    program = unaware(f"""{_WORKS}
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    subprocess.run([sys.executable, "child.py"], check=True)
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        pool.apply(work)
    work()
""")
    cli("run", "--auto", "-o", "run", program)
    assert len({r.pid for r in Recorded("run").all("work") if r.duration_ns}) == 3


def test_a_function_that_one_process_has_retired_shows_no_other_processs_count():
    program = unaware("""
import os
def tiny(): pass
def loop(count):
    for _ in range(count): tiny()
child = os.fork()
loop(3 if child else 20_000)
child and os.wait()
""")
    cli("run", "--auto", "-o", "run", program)
    names = Recorded("run").names
    assert names.count("loop") == 2 and "tiny" not in names


def test_the_programs_own_modules_win_over_those_that_we_have_imported():
    Path("app").mkdir()
    unaware("OWN = True", "app/platform.py")
    done = cli("run", "--auto", unaware("import platform\nprint(platform.OWN)", "app/main.py"))
    assert done.stdout == "True\n"


def test_the_environment_starts_sources_with_no_recorder():
    program = unaware(f"""{_WORKS}
from profstubs.testing import capturing
with capturing() as captured:
    work()
print(captured.names)
""")
    assert (
        run(sys.executable, program, env={"PROFSTUBS_FUNCTIONS": "*.work"}).stdout == "['work']\n"
    )
    assert "'work'" in run(sys.executable, program, env={"PROFSTUBS_SOURCES": " Auto "}).stdout


def test_sources_stop_with_the_recording_though_all_that_runs_is_retired():
    program = unaware("""
import gc, sys, time
def tiny(): pass
def wait():
    for _ in range(10_000): tiny()
end, hooks = time.monotonic() + 60, len(gc.callbacks)
while len(gc.callbacks) == hooks and time.monotonic() < end:
    wait() if sys.version_info >= (3, 12) else tiny()
print(time.monotonic() < end, sys.getprofile())
""")
    assert cli("run", "--auto", "--duration", "2s", program).stdout == "True None\n"


class Slow:
    def __del__(self):
        time.sleep(0.02)


def test_a_collection_is_a_range_inside_the_request_that_it_hit():
    gc.collect()
    with recording(sources="gc") as found, ps.debug_info(request=7), ps.annotate("request"):
        cycle = Slow()
        cycle.own = cycle
        del cycle
        gc.collect()
    slowest = max(found.all("gc"), key=lambda r: r.duration_ns)
    assert (slowest.domain, slowest.info, slowest.fields) == (
        "gc",
        {"request": 7},
        {"generation": 2},
    )
    assert found.parent(slowest).name == "request" and slowest.busy_ns >= 20 * MS


@pytest.mark.parametrize("backend", [False, True])
def test_a_signal_that_comes_during_a_collection_is_not_lost(backend, request):
    # A job that a shell runs in the background ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    class Signalling:
        __del__ = staticmethod(functools.partial(_thread.interrupt_main, signal.SIGINT))

    gc.collect()
    with recording(sources="gc") as found, capturing() if backend else contextlib.nullcontext():
        with pytest.raises(KeyboardInterrupt):
            cycle = Signalling()
            cycle.own = cycle
            del cycle
            gc.collect()
            time.sleep(0.001), [time.sleep(0) for _ in range(9)]
        assert ps.capture().scope is None
    assert all(r.duration_ns for r in found.all("gc"))


def test_collections_at_any_moment_leave_the_context_right():
    def steps():
        yield

    def work(number):
        for i in range(300):
            gc.set_threshold(i % 7 + 1)
            list(steps())
            with ps.debug_info(worker=number), ps.annotate("step", worker=number):
                [[[] for _ in range(3)] for _ in range(3)]

    thresholds = gc.get_threshold()
    try:
        with recording(auto=True) as found:
            threads = [threading.Thread(target=work, args=[number]) for number in range(3)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    finally:
        gc.set_threshold(*thresholds)
    assert [r.info["worker"] == r.fields["worker"] for r in found.all("step")] == [True] * 900


def test_an_import_is_a_range_with_no_functions_inside(register):
    Path("late.py").write_text(_WORKS + "work()\ntry: import not_there\nexcept ImportError: pass")
    importlib.invalidate_caches()
    with recording(auto=True) as found:
        for _ in range(2):
            importlib.import_module("late")
    assert found["import late"].domain == "imports" and found["import late"].self_ns >= 2 * MS
    assert found.parent("import not_there").name == "import late" and "work" not in found.names
    assert found["import not_there"].error.startswith("ModuleNotFoundError")


def test_a_thread_that_an_import_starts_is_traced_from_its_first_call(register):
    Path("late.py").write_text(
        f"{_WORKS}import threading\nclass Worker(threading.Thread):\n    def run(self): work()\n"
        "worker = Worker()\nworker.start()\nworker.join()"
    )
    importlib.invalidate_caches()
    with recording(auto=True) as found:
        importlib.import_module("late").work()
    assert [r.name for r in map(found.parent, found.all("work")) if r] == ["Worker.run"]
    assert len(found.all("work")) == 2 and threading.getprofile() is None


def test_a_backend_may_import_the_module_that_is_being_imported(register):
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


def test_an_error_of_ours_never_reaches_the_traced_program(monkeypatch):
    def fresh():
        return 1

    with warnings.catch_warnings(record=True) as caught, ps.profile("run", sources="functions"):
        warnings.simplefilter("always")
        monkeypatch.setattr(registry.slot("functions"), "failure", None)
        monkeypatch.setattr("profstubs.sources.functions._PLUMBING", None)
        assert fresh() == 1
    assert ["AttributeError" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("core", ["ctrace", "sysmon"][: 1 + (sys.version_info >= (3, 12))])
def test_coverage_measures_the_same_lines(core):
    program = unaware(_WORKS + "def unused():\n    pass\nwork()\n[abs(i) for i in range(9)]")
    command = [sys.executable, "-m", "coverage"]
    cli("run", "--auto", "-o", "run", "--", *command, "run", program, env={"COVERAGE_CORE": core})
    files = json.loads(run(*command, "json", "-q", "-o", "-").stdout)["files"]
    assert files[program]["missing_lines"] == [5] and Recorded("run")["work"].duration_ns


def test_a_caveat_that_arises_late_reaches_the_report():
    program = unaware("import cProfile\nwith cProfile.Profile(): pass")
    report = cli("run", "--auto", program).stderr
    assert ("another profiler" in " ".join(report.split())) == (sys.version_info < (3, 12))
