"""Ranges in each of their forms, with their names, fields and errors."""

import dataclasses
import enum
import functools
import inspect
import math
import pickle
import threading
import time
import traceback
import weakref

import cloudpickle
import numpy as np
import pytest

import profstubs as ps
from profstubs.testing import capturing, listening
from support import MS, StackStubs, Stopwatch, python, recording


@ps.annotate
def documented(a: int, /, b=2, *rest, c, d=4, **more) -> tuple:
    """Its docstring."""
    return a, b, rest, c, d, more


def test_a_range_agrees_with_an_independent_clock():
    with recording() as run:
        wall = time.time_ns()
        with Stopwatch() as outer, ps.annotate("nap", tokens=128), Stopwatch() as inner:
            time.sleep(0.02)
    nap = run["nap"]
    assert inner.ns <= nap.duration_ns <= outer.ns
    assert abs(nap.start_ns - wall) < outer.ns
    assert nap.self_ns == nap.busy_ns == nap.duration_ns
    assert (nap.fields, nap.domain, nap.scope) == ({"tokens": 128}, "default", "nap.1")
    assert (nap.parent_id, nap.error, nap.device_us, nap.location) == (None,) * 4
    assert nap.thread_id == threading.get_native_id()


def test_every_form_is_recorded_with_its_parent():
    library = ps.Domain("library")
    with recording() as run, ps.annotate("outer"):
        documented(1, c=3)
        library.range_push("pushed", n=1)
        handle = ps.range_start("started")
        ps.mark("checkpoint", step=7)
        library.counter("depth", 3)
        library.range_pop()
        thread = threading.Thread(target=ps.range_end, args=[handle])
        thread.start()
        thread.join()
    assert [r.scope for r in run.ranges] == [
        "outer.1",
        "outer.1/documented.1",
        "outer.1/pushed.2",
        "outer.1/pushed.2/started.1",
    ]
    assert all(r.duration_ns is not None for r in run.ranges)
    [mark], [sample] = run.trace.marks(), run.trace.counters()
    assert (mark.name, mark.fields, mark.parent_id) == ("checkpoint", {"step": 7}, run["pushed"].id)
    assert (sample.name, sample.domain, sample.value) == ("depth", "library", 3)


def test_an_error_closes_the_range_and_propagates_unchanged():
    error = ValueError("boom")

    @ps.annotate("fails")
    def fails():
        raise error

    with recording() as run:
        with pytest.raises(ValueError) as caught, ps.annotate("block"):
            fails()
        with ps.annotate("later"):
            pass
    assert caught.value is error
    assert [r.error for r in run.ranges] == ["ValueError: boom", "ValueError: boom", None]
    assert run.parent("later") is None
    assert {f.name for f in traceback.extract_tb(error.__traceback__)[1:]} == {"fails"}


def test_one_annotation_serves_recursion():
    shared, clocks = ps.annotate("level"), []

    def descend(levels):
        with Stopwatch() as outer, shared, Stopwatch() as inner:
            time.sleep(0.02)
            if levels > 1:
                descend(levels - 1)
        clocks.insert(0, (inner.ns, outer.ns))

    with recording() as run:
        descend(3)
    for r, (least, most), ms in zip(run.ranges, clocks, (60, 40, 20), strict=True):
        assert ms * MS <= least <= r.duration_ns <= most


def test_one_annotation_serves_threads():
    shared, clocks = ps.annotate("work"), {}

    def work(delay):
        time.sleep(delay)
        with Stopwatch() as outer, shared, Stopwatch() as inner:
            time.sleep(0.2)
        clocks[threading.get_native_id()] = inner.ns, outer.ns

    with recording() as run:
        threads = [threading.Thread(target=work, args=[i * 0.05]) for i in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert len(run.ranges) == 3
    for r in run.ranges:
        assert clocks[r.thread_id][0] <= r.duration_ns <= clocks[r.thread_id][1]


def test_an_entry_made_while_off_does_not_end_a_live_one():
    shared = ps.annotate("shared")
    with recording() as run, shared:
        with ps.exclude("record"), shared:
            pass
        with ps.annotate("inside"):
            pass
    assert run.parent("inside").name == "shared"


def test_a_thread_older_than_the_recording_is_recorded():
    go = threading.Event()
    thread = threading.Thread(target=lambda: go.wait() and documented(1, c=2))
    thread.start()
    with recording() as run:
        go.set()
        thread.join()
    assert run["documented"].thread_id == thread.native_id


def test_a_decorated_function_is_still_itself():
    assert inspect.isfunction(documented)
    assert inspect.signature(documented) == inspect.signature(documented.__wrapped__)
    assert (documented.__doc__, documented.__module__) == ("Its docstring.", __name__)
    assert documented(1, 5, 6, c=3, a=9) == (1, 5, (6,), 3, 4, {"a": 9})
    assert documented(1, c=3) == (1, 2, (), 3, 4, {})
    with pytest.raises(TypeError, match=r"documented\(\) missing 1 required keyword-only"):
        documented(1)


def test_a_decorated_function_pickles_by_name_and_by_value():
    assert pickle.loads(pickle.dumps(documented)) is documented
    local = ps.Domain("library").annotate("local", n=1, color="red")(lambda x: x + 1)
    with capturing() as seen:
        assert pickle.loads(cloudpickle.dumps(local))(1) == 2
    [r] = seen.ranges
    assert (r.name, r.domain, r.fields, r.color) == ("local", "library", {"n": 1}, "red")


def test_methods_and_other_callables_can_be_decorated():
    class Thing:
        @ps.annotate(color="red")
        def method(self):
            return self

        @ps.annotate
        @classmethod
        def make(cls):
            return cls()

        @ps.annotate("static")
        @staticmethod
        def static():
            return 3

    with capturing() as seen:
        thing = Thing.make()
        assert (thing.method(), thing.static()) == (thing, 3)
        assert ps.annotate(functools.partial(max, 1))(2) == 2
    assert [name.rpartition(">.")[2] for name in seen.names] == [
        "Thing.make",
        "Thing.method",
        "static",
        "max",
    ]


@pytest.mark.parametrize("name", [None, 3, b"bytes", int])
@pytest.mark.parametrize("form", [ps.annotate, ps.mark, ps.range_push, ps.range_start, ps.scope])
def test_a_name_that_is_no_str_raises_listening_or_not(form, name):
    with pytest.raises(TypeError):
        form(name)
    with capturing(), pytest.raises(TypeError):
        form(name)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: ps.annotate().__enter__(), "needs a name"),
        (lambda: ps.annotate("a", "b"), "one name"),
        (lambda: ps.annotate("a", links=[17]), "states from capture"),
        (lambda: ps.counter("a", "3"), "must be a number"),
        (lambda: ps.annotate("a")(), "takes one argument"),
        (lambda: ps.range_end(17), "takes a handle"),
        (lambda: ps.scope("a")(len), "decorate with annotate"),
    ],
)
def test_misuse_says_what_is_wrong(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse()


def test_a_pop_with_no_push_warns_once_and_ends_nothing():
    with recording() as run, ps.annotate("outer"):
        with pytest.warns(ps.ProfstubsWarning, match="no range_push") as warned:
            ps.range_pop()
            ps.range_pop()
        ps.mark("still inside")
    assert len(warned) == 1
    assert run.trace.marks()[0].parent_id == run["outer"].id


def test_pushes_pair_up_across_a_recording_start_and_by_domain():
    library = ps.Domain("library")
    ps.range_push("before")
    with recording() as run:
        ps.range_push("mine")
        library.range_push("theirs")
        ps.range_pop()
        ps.range_pop()
    library.range_pop()
    assert [(r.name, r.duration_ns is None) for r in run.ranges] == [
        ("mine", False),
        ("theirs", True),
    ]
    assert ps.current_scope() == ""


def test_awkward_text_and_values_arrive():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    names = ['q"\\\n', "a\0b", "\ud800", "🔥训练", "", "x" * 32, enum.StrEnum("E", "one").one]
    plain = {"big": 2**70, "low": -(2**63), "yes": True, "none": None, "name": "text", "real": 0.5}
    with recording() as run:
        for name in [*names, "x" * 2**20]:
            with ps.annotate(
                name, **plain, nan=math.nan, bad=Hostile(), huge=10**5000, np=np.int8(3)
            ):
                pass
    assert run.names[:-1] == names
    assert run.names[-1].endswith("[cut from 1048576 characters]")
    fields = run.ranges[0].fields
    assert [(fields[k], type(fields[k])) for k in plain] == [(v, type(v)) for v in plain.values()]
    assert math.isnan(fields["nan"]) and "RuntimeError" in fields["bad"]
    assert (fields["huge"], fields["np"]) == ("<int of 16610 bits>", 3)


def test_an_array_is_outlined_and_not_kept_alive():
    array = np.zeros((2, 3), np.float32)
    alive = weakref.ref(array)
    with recording() as run, ps.annotate("step", x=array, many={"a": [np.ones(4, np.int8)]}):
        del array
        assert alive() is None
    assert run["step"].fields == {"x": "float32[2, 3] on cpu", "many": "{'a': [int8[4] on cpu]}"}


def test_a_range_ends_on_the_backends_on_which_it_began():
    first, second = StackStubs(), StackStubs()
    with listening(first, "switched"), ps.annotate("a"):
        ps.register_methods("switched", second)
        with ps.annotate("b"):
            ps.context.keys.set_excluded("switched", True)
    assert (first.calls, second.calls) == (["push a", "pop"], ["push b", "pop"])


def test_a_stack_backend_stays_balanced_when_ranges_cross():
    with listening(StackStubs()) as stubs:
        with ps.annotate("a"):
            ps.range_push("b")
        ps.range_pop()
        stray = ps.annotate("stray")
        stray.__enter__()
        thread = threading.Thread(target=stray.__exit__, args=[None] * 3)
        thread.start()
        thread.join()
        with ps.annotate("next"):
            assert ps.current_scope() == "next.3"
    assert stubs.calls == [
        *["push a", "push b", "pop", "pop", "push b", "pop"],
        *["push stray", "pop", "push next", "pop"],
    ]


def test_idle_use_imports_nothing_heavy_and_describes_nothing():
    python("""
        import sys

        class Loud:
            def __repr__(self):
                sys.exit("described")

        with ps.debug_info(a=Loud()), ps.scope("s"), ps.annotate("x", b=Loud()), ps.Sample(every=2):
            ps.mark("m"), ps.counter("c", 1), ps.range_push("p"), ps.range_pop()
            assert ps.range_start("s") is None
            assert ps.annotate(lambda: 1)() == 1
        heavy = {"numpy", "rich", "pluggy", "importlib.metadata", "nvtx", "cuda", "ittapi", "torch"}
        assert not heavy & set(sys.modules)
    """)


@pytest.mark.parametrize(
    ("raised", "error"),
    [(StopIteration(), None), (SystemExit(0), None), (SystemExit(3), "SystemExit: 3")],
)
def test_simply_ending_is_no_error(raised, error):
    with recording() as run, pytest.raises(type(raised)), ps.annotate("block"):
        raise raised
    assert run["block"].error == error


def test_a_value_that_hides_a_secret_is_not_opened():
    @dataclasses.dataclass
    class Login:
        password: str

        def __repr__(self):
            return "Login(***)"

    class Headers(dict):
        __str__ = __repr__ = lambda self: "<hidden>"

    with recording() as run, ps.annotate("block", login=Login("x"), sent=[Headers(token="x")]):
        pass
    assert run["block"].fields == {"login": "Login(***)", "sent": "[<hidden>]"}
