"""Registering and discovering backends, and setting a broken one aside."""

import json
import os
import textwrap

import pytest

import profstubs as ps
from profstubs.backend import registry
from profstubs.testing import CapturingStubs, capturing, listening
from support import StackStubs, cli, install, python, recording

CALLS = {
    "mark": ["x"],
    "range_push": ["x"],
    "range_pop": [],
    "record": [],
    "elapsed": [None, None],
    "on_each_device": [print],
    "synchronize": [],
}
BUILT_IN = [
    (ps.cuda_stubs, ps.register_cuda_methods, "CUDA"),
    (ps.itt_stubs, ps.register_itt_methods, "ITT"),
    (ps.privateuse1_stubs, ps.register_privateuse1_methods, "PrivateUse1"),
]


@pytest.fixture
def nothing_installed(monkeypatch):
    for name in ("_registered", "_unregistered", "_plugins"):
        monkeypatch.setattr(registry, name, {})


@pytest.mark.parametrize(("get", "register", "label"), BUILT_IN)
def test_defaults_fail_loudly_until_replaced(nothing_installed, get, register, label):
    default = get()
    assert default is get() and isinstance(default, ps.DefaultStubs) and not default.enabled()
    for method, arguments in CALLS.items():
        with pytest.raises(
            RuntimeError, match=rf"^{label} used in profiler but not enabled\. Install"
        ):
            getattr(default, method)(*arguments)
    with pytest.raises(AttributeError):
        default.enabled = lambda: True
    for stubs in (StackStubs(), StackStubs()):
        register(stubs)
        assert get() is ps.get_stubs(f" {label} ") is stubs


def test_eight_methods_are_abstract():
    assert ps.ProfilerStubs.__abstractmethods__ == {"enabled", *CALLS}


def test_registration_checks_what_it_is_given():
    with pytest.raises(TypeError, match="instance of ProfilerStubs"):
        ps.register_methods("mine", StackStubs)
    with pytest.raises(ValueError, match="cannot name a backend"):
        ps.register_methods("record", StackStubs())


@pytest.mark.parametrize(
    "point", ["range_push", "range_pop", "mark", "emit_counter", "untimed_reason"]
)
def test_a_backend_that_raises_is_reported_once_and_harms_nothing(point):
    broken = type("Broken", (StackStubs,), {point: lambda *_: 1 / 0})()
    with pytest.warns(ps.ProfstubsWarning, match="'broken' failed.*ZeroDivision") as warned:
        with recording() as run, capturing() as good, listening(broken, "broken"):
            for _ in range(2):
                with ps.annotate("outer"), ps.annotate("inner"):
                    ps.mark("m"), ps.counter("c", 1)
            assert {b.name: b.state for b in ps.backends()}["broken"] == "broken"
    assert len(warned) == 1
    assert run.names == good.names == ["outer", "inner"] * 2
    assert None not in [r.duration_ns for r in [*run.ranges, *good.ranges]]


def test_a_backend_that_annotates_does_not_call_itself():
    class Annotated(CapturingStubs):
        @ps.annotate("own")
        def begin_range(self, span):
            return super().begin_range(span)

    with listening(Annotated()) as stubs, ps.annotate("x"):
        pass
    assert stubs.names == ["x"]


BACKEND = """
import profstubs as ps

class Stubs(ps.HostStubs):
    def enabled(self): return True
    def mark(self, name): pass
    def range_push(self, name): print(__name__, "got", name)
    def range_pop(self): pass
"""
PLUGINS = {
    "good": BACKEND + "ps.register_methods('good', Stubs()); ps.register_methods('extra', Stubs())",
    "hooked": BACKEND
    + "@ps.hookimpl\ndef profstubs_register_backends(): ps.register_methods('hooked', Stubs())",
    "broken": "import no_such_library",
    "exits": "raise SystemExit(3)",
    "idle": "",
    "future": BACKEND + "Stubs.interface_version = 2; ps.register_methods('future', Stubs())",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name, text in PLUGINS.items():
        (source / f"vendor_{name}.py").write_text(text)
    (source / "pyproject.toml").write_text(
        textwrap.dedent(f"""
        project.name = "vendor-plugins"
        project.version = "2.5"
        tool.setuptools.py-modules = {json.dumps([f"vendor_{name}" for name in PLUGINS])}
        """)
        + "".join(f'project.entry-points.profstubs.{name} = "vendor_{name}"\n' for name in PLUGINS)
    )
    install(source, site)
    return {"PYTHONPATH": site}


def test_installed_plugins_get_ranges_beside_a_broken_one(installed):
    done = python(
        """
        import sys
        for _ in range(2):
            with ps.annotate("x"):
                pass
        assert "vendor_idle" not in sys.modules
        """,
        env={**installed, "PROFSTUBS_BACKENDS": "Broken, good,HOOKED,exits,goood"},
    )
    assert done.stdout == "vendor_good got x\nvendor_hooked got x\n" * 2
    assert done.stderr.count("'broken' failed") == 1 and "no_such_library" in done.stderr
    assert "Did you mean 'good'" in done.stderr


def test_discovery_never_overrides_a_registration(installed):
    python(
        """
        from profstubs.testing import CapturingStubs
        mine = CapturingStubs()
        ps.register_methods("extra", mine), ps.register_methods("hooked", mine)
        assert type(ps.get_stubs("good")).__module__ == "vendor_good"
        assert ps.get_stubs("extra") is ps.get_stubs("hooked") is mine
        """,
        env=installed,
    )


def test_a_tool_that_starts_in_the_process_gets_ranges_until_it_stops(tmp_path):
    files = {
        "library.py": "on_switch = []",
        "one/profstubs_autoload/tool_after_library.py": BACKEND
        + "import library\nfor name in ('tool', 'extra'): ps.register_methods(name, Stubs())\n"
        + "library.on_switch.append(lambda on: ps.set_attached('Tool', on))",
        "two/profstubs_autoload/broken_after_library.py": "import no_such_library",
        "two/profstubs_autoload/unused_after_other.py": "print('loaded in vain')",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    done = python(
        """
        import sys
        from profstubs.testing import CapturingStubs

        ps.register_methods("extra", mine := CapturingStubs())
        assert "library" not in sys.modules
        import library

        [switch] = library.on_switch
        for name, on in {"before": False, "during": True, "after": False}.items():
            switch(on)
            with ps.annotate(name), ps.exclude("tool"), ps.annotate("excluded"):
                assert ps._core.hot.is_listening() == on
        assert ps.get_stubs("extra") is mine
        """,
        env={"PYTHONPATH": os.pathsep.join(["one", "two", os.getenv("PYTHONPATH", "")])},
    )
    assert done.stdout == "profstubs_autoload.tool_after_library got during\n"
    assert done.stderr.count("broken_after_library failed") == 1 and "no_such_lib" in done.stderr


def test_doctor_gives_each_state_with_its_reason(installed):
    found = {b["name"]: b for b in json.loads(cli("doctor", "--json", env=installed).stdout)}
    good = found["good"]
    assert (good["distribution"], good["version"]) == ("vendor-plugins", "2.5")
    assert (good["state"], good["annotates"], good["times"]) == ("enabled", True, False)
    assert {found[name]["state"] for name in ("broken", "exits", "idle", "future")} == {"broken"}
    assert "registered no backend called 'idle'" in found["idle"]["reason"]
    assert "interface version 2, and this profstubs has version 1" in found["future"]["reason"]
    assert "broken: broken (vendor-plugins 2.5)" in cli("doctor", env=installed).stdout


def test_asking_for_a_broken_plugin_by_name_raises(installed):
    done = python("ps.include('broken')", env=installed, status=1)
    assert "BackendNotEnabledError" in done.stderr and "no_such_library" in done.stderr


@pytest.mark.parametrize("module", [ps, ps.context, ps.context.modes, ps.context.scopes])
def test_every_listed_name_exists(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


class Prepared(StackStubs):
    def prepare_range(self, span):
        self.calls.append(f"prepare {span.name} {span.color} {span.suspendable}")
        name, note = span.name, self.calls.append
        if name == "broken":
            return lambda: 1 / 0, lambda: note("closed what never opened")
        if span.suspendable:
            return lambda: name, lambda handle: note(f"end {handle}")
        return (lambda: note(f"open {name}"), lambda: note("close")) if name != "declined" else None


def test_prepared_calls_are_kept_for_ranges_that_look_alike():
    with listening(Prepared()) as stubs:
        for name, keywords in [("a", {})] * 2 + [("a", {"color": 1}), ("a", {"n": 1})]:
            with ps.annotate(name, **keywords):
                pass
        ps.range_end(ps.range_start("a"))
        ps.range_push("declined"), ps.range_pop()
        with pytest.warns(ps.ProfstubsWarning, match="ZeroDivision"), ps.annotate("broken"):
            pass
    assert stubs.calls == [
        *["prepare a None False", "open a", "close", "open a", "close"],
        *["prepare a 1 False", "open a", "close", "push a", "pop"],
        *["prepare a None True", "end a"],
        *["prepare declined None False", "push declined", "pop", "prepare broken None False"],
    ]
