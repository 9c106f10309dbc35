import contextvars
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
from profstubs.context import debug_info, keys, modes, scopes
from profstubs.testing import CapturingStubs, capturing, listening
from support import python, recording


def block(name="block"):
    with ps.annotate(name):
        pass


def test_debug_info_is_kept_while_nothing_listens_and_reaches_every_listener():
    with ps.debug_info(request=17, user="ann"), ps.debug_info(user="bo", request=None):
        assert (ps.get_debug_info("request"), ps.get_debug_info("other")) == (17, None)
        with recording(frames=True) as run, capturing() as seen, ps.scope("layer"):
            block()
    for r in (run["block"], seen.ranges[0]):
        assert (r.info, r.scope) == ({"request": 17, "user": "bo"}, "layer.1/block.1")
        assert r.location == f"block@test_context.py:{block.__code__.co_firstlineno + 1}"
    assert not scopes.frames_enabled()


def test_pop_and_peek_name_the_kind_on_top():
    debug_info.push("a", 1)
    for call in (debug_info.pop, debug_info.peek):
        with pytest.raises(RuntimeError, match="kind 'b', but the top entry is 'a'"):
            call("b")


def test_scopes_count_siblings_of_any_name():
    with ps.scope("warmup"):
        pass
    with ps.scope("step"), ps.annotate("not live"), ps.scope("forward"):
        assert ps.current_scope() == "step.2/forward.1"
        with pytest.raises(RuntimeError, match=r"step\.2/forward\.1 is open"):
            scopes.reset_scopes()


def test_metadata_only_when_frames_are_on():
    with ps.scope("s"):
        assert (scopes.metadata().scope, scopes.metadata().frames) == ("", [])
        scopes.set_frames(True)
        found = scopes.metadata()
        scopes.set_frames(False)
    here, line = "test_metadata_only_when_frames_are_on", found.frames[0].line
    assert found.scope == "s.1"
    assert scopes.short_form(found.frames) == f"location={here}@test_context.py:{line}"
    assert scopes.long_form(found.frames).startswith(f"Frames:\n  {here} ({__file__}:{line})\n")


def test_keys_choose_backends_domains_and_the_recorder():
    stubs, noisy = CapturingStubs(), ps.Domain("MyLib.debug", default=False)
    ps.register_methods("chosen", stubs)
    with recording() as run:
        block("recorded")
        noisy.mark("silent")
        with ps.include(" Chosen "), ps.include("Domain: mylib.debug"):
            with noisy.annotate("both"), ps.exclude("record"):
                block("backend only")
                with ps.exclude("chosen"):
                    block("nowhere")
            with ps.exclude("domain:MyLib.debug"):
                noisy.mark("silent")
    assert (run.names, stubs.names) == (["recorded", "both"], ["both", "backend only"])
    assert not run.trace.marks() and not stubs.marks


def test_an_unknown_key_names_the_near_matches():
    for guard in (ps.include, ps.exclude, keys.is_included):
        with pytest.raises(ps.UnknownKeyError, match="Did you mean 'cuda'"):
            guard("cdua")
    with pytest.raises(ps.UnknownKeyError, match="'record'"):
        ps.exclude("recrod")


def test_the_process_wide_exclusion_wins():
    python(
        """
        with ps.profile("run"), ps.include("domain:noisy"):
            ps.context.keys.set_excluded("domain:noisy", False)
            assert ps.context.keys.is_excluded("domain:noisy")
            for domain in ("noisy", "other"):
                ps.Domain(domain).mark("m")
        assert [mark.domain for mark in ps.load("run").marks()] == ["other"]
        """,
        env={"PROFSTUBS_EXCLUDE": " cuda , Domain:Noisy,"},
    )


class Logging(ps.Mode):
    def __init__(self, label, log):
        self.label, self.log = label, log

    def on_start(self, span):
        self.log.append(f"{self.label} starts {span.name}")
        span.fields[self.label] = [modes.stack_len()]
        if self.label == "inner":
            block("own")

    def on_end(self, span):
        self.log.append(f"{self.label} ends {span.name}")


def test_modes_run_innermost_first_and_masked():
    log, shared = [], ps.annotate("x", given=1)
    with recording() as run:
        with Logging("outer", log), Logging("inner", log), shared:
            pass
        with shared:
            pass
    assert log == [
        *["inner starts x", "outer starts own", "outer ends own", "outer starts x"],
        *["inner ends x", "outer ends x"],
    ]
    assert [r.fields for r in run.all("x")] == [
        {"given": 1, "inner": "[1]", "outer": "[0]"},
        {"given": 1},
    ]


def test_sample_keeps_whole_subtrees_of_each_name():
    with recording() as run, ps.Sample(every=10), ThreadPoolExecutor(1) as pool:
        for i in range(25):
            with ps.annotate("step", i=i):
                block("child")
                pool.submit(block, "job").result()
                ps.mark("m")
            block("other")
    assert [r.fields["i"] for r in run.all("step")] == [0, 10, 20]
    assert [len(run.all(name)) for name in ("child", "job", "other")] == [3, 3, 3]
    assert len(run.trace.marks()) == 3
    with pytest.raises(ValueError, match="from 1 up"):
        ps.Sample(every=0)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (modes.ENABLED, {"value": "described", "tag": "[0]"}),
        (modes.SUBCLASSES_DISABLED, {"value": "plain", "tag": "[0]"}),
        (modes.ALL_DISABLED, {"value": "plain"}),
    ],
)
def test_the_disabled_states(state, expected):
    class Value:
        def __profstubs_describe__(self):
            return "described"

        def __repr__(self):
            return "plain"

    with (
        recording() as run,
        Logging("tag", []),
        modes.disabled(state),
        ps.annotate("x", value=Value()),
    ):
        pass
    assert run["x"].fields == expected


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_a_mode_that_raises_is_set_aside(hook):
    broken = type("Broken", (ps.Mode,), {hook: lambda self, span: 1 / 0})()
    with (
        pytest.warns(ps.ProfstubsWarning, match="Broken failed") as warned,
        recording() as run,
        broken,
    ):
        block(), block()
    assert len(warned) == 1
    assert [r.duration_ns is not None for r in run.ranges] == [True, True]


def test_a_new_thread_starts_empty_and_wrap_carries_all_four():
    seen = []

    def look():
        seen.append(
            (ps.get_debug_info("a"), ps.current_scope(), keys.is_excluded("itt"), modes.stack_len())
        )

    with ps.debug_info(a=1), ps.scope("s"), ps.exclude("itt"), ps.Sample(every=2):
        targets = [look, ps.wrap(look)]
        for target in targets:
            thread = threading.Thread(target=target)
            thread.start()
            thread.join()
    assert seen == [(None, "", False, 0), (1, "s.1", True, 1)]


def test_a_state_pickles_without_its_modes():
    with (
        ps.debug_info(n=1, lock=threading.Lock()),
        ps.scope("s"),
        ps.exclude("itt"),
        ps.Sample(every=2),
    ):
        state = pickle.loads(pickle.dumps(ps.capture()))
    with ps.restore(state):
        assert (ps.get_debug_info("n"), ps.current_scope(), modes.stack_len()) == (1, "s.1", 0)
        assert "lock" in ps.get_debug_info("lock") and keys.is_excluded("itt")


@pytest.mark.parametrize("other_variables", [0, 5, 200])
def test_a_copied_context_never_sees_later_changes(other_variables):
    variables = [contextvars.ContextVar(str(i)) for i in range(other_variables + 1)]

    def check():
        for variable in variables[1:]:
            variable.set(0)
        for variable in variables:
            with ps.scope("before"):
                expected, copy = ps.current_scope(), contextvars.copy_context()
                copy.run(variable.set, 1)  # It now shares only some of the trie.
                with ps.scope("later"):
                    assert copy.run(ps.current_scope) == expected
            assert copy.run(ps.current_scope) == expected

    contextvars.Context().run(check)


def test_pool_jobs_carry_their_submitters_context_only_while_recording():
    original = ThreadPoolExecutor.submit
    with ThreadPoolExecutor(1) as pool:
        with ps.debug_info(request=0):
            assert pool.submit(ps.get_debug_info, "request").result() is None
        with recording() as run:
            for request in (1, 2):
                with ps.debug_info(request=request), ps.annotate("request"):
                    pool.submit(block, name="job").result()
            pool.submit(block, "unowned").result()
    assert ThreadPoolExecutor.submit is original
    assert [(r.info, run.parent(r).info) for r in run.all("job")] == [
        ({"request": i},) * 2 for i in (1, 2)
    ]
    assert (run["unowned"].info, run.parent("unowned")) == ({}, None)


def test_another_librarys_patch_survives_the_recording():
    original = ThreadPoolExecutor.submit
    with ps.profile("first"):
        ours = ThreadPoolExecutor.submit
        ThreadPoolExecutor.submit = theirs = lambda *a, **k: ours(*a, **k)
    try:
        assert ThreadPoolExecutor.submit is theirs
        with ThreadPoolExecutor(1) as pool, ps.debug_info(a=1):
            assert pool.submit(ps.get_debug_info, "a").result() is None
    finally:
        ThreadPoolExecutor.submit = ours
        ps.profile("second").start().stop()
    assert ThreadPoolExecutor.submit is original


def test_links_name_the_ranges_that_a_batch_serves():
    states = []
    with recording() as run:
        for _ in range(3):
            with ps.annotate("request"), ps.scope("waiting"):
                states.append(ps.capture())
        with ps.annotate("batch", links=iter(states)):
            pass
    assert run["batch"].links == [r.id for r in run.all("request")]


def test_a_range_from_before_the_recording_is_a_scope_and_no_parent():
    with listening(CapturingStubs()), ps.annotate("old"), recording() as run:
        block()
    assert (run.names, run["block"].scope, run["block"].parent_id) == (
        ["block"],
        "old.1/block.1",
        None,
    )
