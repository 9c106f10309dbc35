import collections
import copy
import dataclasses
import pickle
import threading
import time
import weakref

import pytest

import profstubs as ps
from profstubs.testing import Conformance, capturing
from profstubs_torch import TorchStubs, annotate_modules
from support import recording

torch = pytest.importorskip("torch")
nn = torch.nn


class TestTorch(Conformance):
    make_stubs = TorchStubs

    @pytest.fixture(autouse=True)
    def _profiling(self):
        with torch.profiler.profile():
            yield


def test_ranges_stand_above_their_operators():
    def rows():
        with ps.annotate("held"):
            yield

    with torch.profiler.profile() as profiler, ps.include("torch"):
        with ps.annotate("outer"), ps.annotate("inner"):
            torch.ones(4).sin()
        source = rows()
        next(source)
        with ps.annotate("consumer"):
            list(source)
            time.sleep(0.03)
        ps.mark("mark")
    events = {event.name: event for event in profiler.events()}
    assert events["aten::sin"].cpu_parent is events["inner"]
    assert events["inner"].cpu_parent is events["outer"] and "mark" in events
    assert events["held"].time_range.end + 29_000 < events["consumer"].time_range.end


def test_a_tensor_field_is_outlined_and_not_kept_alive():
    tensor = torch.zeros(2, 3, dtype=torch.bfloat16)
    alive = weakref.ref(tensor)
    with recording() as run, ps.annotate("step", x=tensor, pair=(torch.empty(5, device="meta"), 1)):
        del tensor
        assert alive() is None
    assert run["step"].fields == {"x": "bfloat16[2, 3] on cpu", "pair": "(float32[5] on meta, 1)"}


class Calls(nn.Module):
    action = staticmethod(lambda: None)

    def forward(self, x):
        self.action()
        return x


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(2, 2), nn.Sequential(Calls(), nn.ReLU()))


def has_hooks(model):
    return any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())


def test_each_module_is_a_range_until_removed(model):
    x = torch.ones(2)
    with recording() as run:
        with annotate_modules(model):
            annotated = model(x)
        assert torch.equal(model(x), annotated) and not has_hooks(model)
    assert [(r.name, run.parent(r).name) for r in run.ranges[1:]] == [
        ("0", "Sequential"),
        ("1", "Sequential"),
        ("1.0", "1"),
        ("1.1", "1"),
    ]


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_an_exception_closes_every_range(model, kind):
    def fail():
        raise kind("stop")

    model[1][0].action = fail
    with recording() as run, pytest.raises(kind), annotate_modules(model):
        model(torch.ones(2))
    error = f"{kind.__name__}: stop"
    assert [r.error for r in run.ranges] == [error, None, error, error]
    assert ps.current_scope() == "" and not has_hooks(model)


def test_an_exception_that_is_being_handled_is_not_the_modules(model):
    with recording() as run, annotate_modules(model):
        try:
            raise KeyError
        except KeyError:
            model(torch.ones(2))
    assert {r.error for r in run.ranges} == {None}


def test_removal_waits_for_a_forward_on_another_thread(model):
    inside, removed = threading.Event(), threading.Event()
    model[1][0].action = lambda: inside.set() or removed.wait()
    with recording() as run:
        annotated = annotate_modules(model)
        thread = threading.Thread(target=model, args=[torch.ones(2)])
        thread.start(), inside.wait()
        annotated.remove(), removed.set(), thread.join()
    assert [r.duration_ns is not None for r in run.ranges] == [True] * 4 and not has_hooks(model)


def test_an_annotated_model_still_copies_pickles_and_compiles(model):
    x = torch.ones(2)
    with annotate_modules(model):
        for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            nn.init.constant_(twin[0].bias, 99)
            assert not torch.equal(twin(x), model(x))
            with capturing() as seen:
                twin(x)
            assert seen.names == [] and b"profstubs" not in pickle.dumps(twin)
        torch.compiler.reset()
        assert torch.equal(torch.compile(model, backend="eager", fullgraph=True)(x), model(x))


def test_checkpointing_records_no_error():
    from torch.utils.checkpoint import checkpoint

    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    with recording() as run, annotate_modules(model):
        checkpoint(model, torch.ones(2), use_reentrant=False).sum().backward()
    assert [r.error for r in run.ranges] == [None] * 6


def test_tensors_inside_containers_are_neither_read_nor_kept(recwarn):
    tensor, loss = torch.ones(2), torch.tensor(0.5, requires_grad=True)
    fields = {
        "pair": collections.namedtuple("Pair", "x")(tensor),
        "batch": dataclasses.make_dataclass("Batch", "x")(tensor),
        "encoding": collections.UserDict(x=tensor),
    }
    with recording() as run, ps.annotate("block", **fields):
        ps.counter("loss", loss)
    shown = "float32[2] on cpu"
    expected = [f"Pair(x={shown})", f"Batch(x={shown})", f"{{'x': {shown}}}"]
    assert list(run["block"].fields.values()) == expected
    assert run.trace.counters()[0].value == 0.5 and not recwarn.list

    alive = weakref.ref(other := torch.ones(2))
    with ps.annotate("block", inputs={"x": [other]}):
        del other
        assert alive() is None
