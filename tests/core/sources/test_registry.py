"""How sources are found, started, stopped and set aside."""

import gc
import importlib
import json
import sys
import time
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.sources import registry
from support import WORKS, cli, install, recording, refused, run, unaware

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


def test_doctor_lists_each_source_apart_from_the_backends(installed):
    found = {b["name"]: b for b in json.loads(cli("doctor", "--json", env=installed).stdout)}
    states = {name: found[f"source.{name}"]["state"] for name in ("gc", *_PLUGINS)}
    assert states == {"gc": "enabled", "good": "enabled", "broken": "broken", "empty": "broken"}
    assert "good" not in found and "libvendor.so" in found["source.broken"]["reason"]
    assert "source.good: enabled (vendor-sources 2.5)" in cli("doctor", env=installed).stdout


@pytest.mark.parametrize("imports", [False, True])
def test_auto_waits_for_a_library_and_sets_a_broken_source_aside(installed, imports):
    check = "import sys\nassert not {'colorsys', 'torch', 'starlette'} & set(sys.modules)\n"
    program = unaware(check + "import colorsys\n" * imports + WORKS + "work()")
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
def register():
    yield lambda source: ps.register_source("Noting ", source) or source
    registry._slots.pop("noting", None)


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


def test_a_late_library_is_imported_as_it_would_be(register, late_module):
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


def test_a_caveat_that_arises_late_reaches_the_report():
    program = unaware("import cProfile\nwith cProfile.Profile(): pass")
    report = cli("run", "--auto", program).stderr
    assert ("another profiler" in " ".join(report.split())) == (sys.version_info < (3, 12))
