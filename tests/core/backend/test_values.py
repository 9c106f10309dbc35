"""What `prepare_with_values` gives a backend."""

import gc
import pickle
import random
import uuid
import weakref
from functools import partial

import pytest

import profstubs as ps
from profstubs.testing import CapturingStubs, capturing, listening


def as_dict(values):
    keys = values[::2]
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, values[1::2], strict=True))


class Prepared(CapturingStubs):
    def __init__(self):
        super().__init__()
        self.asked, self.opened, self.closed = [], [], []

    def prepare_with_values(self, span):
        self.asked.append((span.name, span.color, span.category, span.suspendable))

        def open(values):
            self.opened.append(as_dict(values))
            return len(self.opened)

        def close(handle, values, changes):
            self.closed.append((handle, as_dict(values), as_dict(changes)))

        return open, close


@pytest.fixture
def stubs():
    with listening(Prepared()) as prepared:
        yield prepared


def test_it_is_asked_once_for_ranges_that_look_alike_even_beside_another_backend(stubs):
    with capturing() as other:
        for i in range(3):
            with ps.annotate("x", i=i), ps.annotate("x", color="red", i=i):
                ps.range_end(ps.range_start("x", i=i))
                with ps.Domain(ps.DEFAULT_DOMAIN, category="io").annotate("x", i=i):
                    pass
    assert stubs.asked == [
        ("x", None, None, False),
        ("x", "red", None, False),
        ("x", None, None, True),
        ("x", None, "io", False),
    ]
    assert stubs.opened == [r.fields for r in other.ranges] == [{"i": i // 4} for i in range(12)]
    assert [handle for handle, _, _ in stubs.closed[:4]] == [3, 4, 2, 1]


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        (-(2**63), -(2**63)),
        (2**63, str(2**63)),
        (0.5, 0.5),
        (True, "True"),
        (None, "None"),
        ([1, "a"], "[1, 'a']"),
        ("é🔥", "é🔥"),
        ("é\0", "é\\x00"),
        ("训\0", "训\\x00"),
        ("\ud800", "\\ud800"),
        ("x" * 5000, ps.c_text("x" * 5000)),
        (uuid.UUID(int=1), str(uuid.UUID(int=1))),
    ],
    ids=range(12),
)
def test_each_value_is_a_number_or_text_that_c_can_take(stubs, given, sent):
    with ps.debug_info(**{"in\0fo": given}), ps.annotate("x", **{"fi\0eld": given}):
        ps.set_fields(late=given)
    [(_, values, changes)] = stubs.closed
    info = {} if given is None else {"in\\x00fo": sent}
    assert values == {"fi\\x00eld": sent, "late": sent, **info} and changes == {"late": sent}
    assert {type(value) for value in values.values()} == {type(sent)}


def test_changes_are_what_set_fields_and_modes_have_added_or_altered(stubs):
    class Adding(ps.Mode):
        def on_end(self, span):
            span.fields[5] = [1]

    with Adding(), ps.annotate("x", same=1, other=1, nan=float("nan"), kind=1):
        ps.set_fields(same=1, other=2, kind=1.0)
    assert stubs.closed[0][2] == {"other": 2, "kind": 1.0, "5": "[1]"}


def test_debug_info_that_a_field_hides_keeps_a_name_of_its_own(stubs):
    with ps.debug_info(a=1, b=2), ps.annotate("x", **{"a": 3, "info.a": 4}):
        pass
    assert stubs.opened == [{"a": 3, "info.a": 4, "info.info.a": 1, "b": 2}]


def test_the_nearest_debug_info_of_each_kind_is_sent_however_deep_the_chain(stubs):
    chance, expected = random.Random(5), []

    def descend(depth, info):
        if chance.random() < 0.3 or not depth:
            ps.range_push("x"), ps.range_pop(), expected.append(info)
        if depth:
            kind, value = f"k{chance.randrange(30)}", chance.choice([depth, "text", [depth]])
            with ps.debug_info(**{kind: value}):
                descend(depth - 1, {**info, kind: value if value == depth else str(value)})

    for depth in range(0, 120, 3):
        descend(depth, {})
    assert stubs.opened == expected


def test_an_object_in_debug_info_is_described_once_and_not_kept(stubs):
    class Request:
        descriptions = 0

        def __str__(self):
            Request.descriptions += 1
            return "request"

    request = Request()
    with ps.debug_info(request=request):
        for step in range(3):
            with ps.debug_info(step=step), ps.annotate("x"):
                pass
    kept = weakref.ref(request)
    del request
    gc.collect()
    assert Request.descriptions == 1 and kept() is None


@pytest.mark.parametrize("calls", [(print,), (None, None), (lambda values: None, None)])
def test_a_backend_whose_calls_fail_is_set_aside_alone(calls):
    class Failing(CapturingStubs):
        def prepare_with_values(self, span):
            return calls

    with listening(Failing()), capturing() as other:
        with pytest.warns(ps.ProfstubsWarning, match="set aside"), ps.annotate("x"):
            pass
    assert other.ranges[0].duration_ns is not None


def test_a_backend_that_wraps_another_gets_the_same_through_begin_range():
    inner = Prepared()

    class Wrapping(CapturingStubs):
        begin_range = staticmethod(partial(ps.ProfilerStubs.begin_range, inner))

    with listening(Wrapping()), ps.annotate("x", a=1):
        ps.set_fields(b=2)
    assert inner.closed == [(1, {"a": 1, "b": 2}, {"b": 2})]


def test_a_backend_can_say_that_it_has_nothing_to_do():
    class Idle(CapturingStubs):
        def prepare_with_values(self, span):
            return ()

    with listening(Idle()) as idle, ps.annotate("x"):
        ps.mark("m")
    assert not idle.ranges and len(idle.marks) == 1


def test_a_category_is_checked_and_travels_with_its_domain():
    domain = pickle.loads(pickle.dumps(ps.Domain("library", category="io")))
    assert repr(domain) == "profstubs.Domain('library', default=True, category='io')"
    with pytest.raises(TypeError, match="a str or an int, not float"):
        ps.Domain("library", category=1.5)
    for number in -1, 2**32:
        with pytest.raises(ValueError, match="from 0 to"):
            ps.Domain("library", category=number)
