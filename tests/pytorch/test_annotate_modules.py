import copy
import pickle
import threading

import pytest

import profstubs as ps
from profstubs.testing import capturing
from profstubs_torch import annotate_modules
from support import recording

torch = pytest.importorskip("torch")
nn = torch.nn
PLAIN_CALL = nn.Module._call_impl


class Calls(nn.Module):
    action = staticmethod(lambda: None)

    def forward(self, x):
        self.action()
        return x


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(2, 2), nn.Sequential(Calls(), nn.ReLU()))


def is_patched():
    return nn.Module._call_impl is not PLAIN_CALL


def test_each_module_is_a_range_until_removed(model):
    x = torch.ones(2)
    with recording() as run:
        with annotate_modules(model):
            annotated = model(x)
        assert torch.equal(model(x), annotated) and not is_patched()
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
    assert ps.current_scope() == "" and not is_patched()


def test_an_exception_that_is_being_handled_is_not_the_modules(model):
    with recording() as run, annotate_modules(model):
        try:
            raise KeyError
        except KeyError:
            model(torch.ones(2))
    assert {r.error for r in run.ranges} == {None}


def test_a_forward_on_another_thread_outlasts_the_removal(model):
    inside, removed = threading.Event(), threading.Event()
    model[1][0].action = lambda: inside.set() or removed.wait()
    with recording() as run:
        annotated = annotate_modules(model)
        thread = threading.Thread(target=model, args=[torch.ones(2)])
        thread.start(), inside.wait()
        annotated.remove(), removed.set(), thread.join()
    assert [r.duration_ns is not None for r in run.ranges] == [True] * 4 and not is_patched()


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


def test_an_annotated_model_can_be_scripted():
    model = nn.Sequential(nn.Linear(2, 2))
    with annotate_modules(model):
        assert torch.equal(torch.jit.script(model)(torch.ones(2)), model(torch.ones(2)))


def test_it_takes_a_domain_and_leaves_other_models_alone(model):
    with recording() as run, annotate_modules(model[1], domain=ps.Domain("mine")):
        model(torch.ones(2)).sum().backward()
    assert run.names == ["Sequential", "0", "1", "Sequential (backward)", "1 (backward)"]
    assert {r.domain for r in run.ranges} == {"mine"}


def test_with_the_source_on_too_a_module_counts_once(model):
    with recording(sources=["torch"]) as run:
        with annotate_modules(model[1]):
            model(torch.ones(2)).sum().backward()
        model[1](torch.ones(2))
    found = [(r.domain, r.name) for r in run.ranges if not r.name.startswith("profstubs")]
    forward = [("torch", "Sequential"), ("torch", "0"), ("default", "Sequential")]
    assert found[:5] == [*forward, ("default", "0"), ("default", "1")]
    assert found[9:] == [("torch", "1"), ("torch", "1.0"), ("torch", "1.1")]


def test_a_graph_from_before_the_removal_makes_no_ranges(model):
    with recording() as run, annotate_modules(nn.ReLU()):
        with annotate_modules(model):
            loss = model(torch.ones(2)).sum()
        loss.backward()
    assert len(run.names) == 5


def test_a_failure_removes_it_with_a_warning(model, monkeypatch):
    with recording(), annotate_modules(model), pytest.warns(ps.ProfstubsWarning, match="removed"):
        monkeypatch.setattr("profstubs_torch.timeline.turning_points", None)
        model(torch.ones(2)).sum().backward()
        assert model[0].weight.grad is not None and not is_patched()
