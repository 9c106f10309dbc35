"""Backward by module, from the source and from annotate_modules."""

import contextlib
import copy
import dataclasses
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
from profstubs_torch import annotate_modules
from support import MS, recording

torch = pytest.importorskip("torch")
nn = torch.nn
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


@pytest.fixture(params=["source", "annotate_modules"])
def watching(request):
    @contextlib.contextmanager
    def watch(model):
        by_source = request.param == "source"
        with recording(sources=["torch"] if by_source else []) as run:
            with contextlib.nullcontext() if by_source else annotate_modules(model):
                yield run
            assert ps.current_scope() == ""
        assert None not in [r.duration_ns for r in run.ranges]

    return watch


class InBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, action):
        ctx.action = action
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        ctx.action()
        return gradient, None


def probe(x, name):
    """A node with a range of its own, whose parent shows which module was charged for it."""

    def action():
        with ps.annotate(name):
            pass

    return InBackward.apply(x, action)


class Layer(nn.Module):
    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, x):
        return self.function(self, x)


def acts(action):
    return Layer(lambda _, x: InBackward.apply(x, action))


def probed(name):
    return Layer(lambda _, x: probe(x, name))


def leaf():
    return torch.ones(2, requires_grad=True)


def backward_names(run):
    return [name.removesuffix(" (backward)") for name in run.names if "(backward)" in name]


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_ranges_nest_as_the_modules_do_in_the_context_of_the_backward_call(watching):
    model = nn.Sequential(nn.Embedding(3, 2), nn.Sequential(nn.Linear(2, 2), nn.ReLU(inplace=True)))
    with watching(model) as run:
        with ps.debug_info(phase="forward"):
            loss = model(torch.tensor([1])).sum()
        with ps.debug_info(phase="backward"), ps.annotate("step"):
            loss.backward()
    found = [r for r in run.ranges if "(backward)" in r.name]
    assert [(r.name, run.parent(r).name) for r in found] == [
        ("Sequential (backward)", "step"),
        ("1 (backward)", "Sequential (backward)"),
        ("1.1 (backward)", "1 (backward)"),
        ("1.0 (backward)", "1 (backward)"),
        ("0 (backward)", "Sequential (backward)"),
    ]
    assert all(r.info == {"phase": "backward"} for r in found)


@pytest.mark.parametrize("how", ["backward", "grad", "retain"])
def test_each_node_is_charged_to_the_module_that_made_it(watching, how):
    def block(self, x):
        early = probe(x, "early")
        out = self.a(x)
        out += probe(self.b(x), "between")
        self.unused(x)
        return probe(out + early, "late")

    model = Layer(block, a=probed("in a"), b=probed("in b"), unused=probed("never"))
    with watching(model) as run, ps.annotate("step"):
        x = leaf()
        loss = probe(model(probe(x, "before")), "after").sum()
        if how == "grad":
            torch.autograd.grad(loss, x)
        else:
            loss.backward(retain_graph=how == "retain")
    expected = dict.fromkeys(["early", "between", "late"], "Layer (backward)")
    expected |= {"in a": "a (backward)", "in b": "b (backward)", "before": "step", "after": "step"}
    assert {name: run.parent(name).name for name in expected} == expected
    assert backward_names(run) == ["Layer", "b", "a"]


def test_a_module_whose_last_node_does_not_run_is_still_charged(watching):
    x, other = leaf(), leaf()
    model = Layer(
        lambda self, x: self.b(sum(self.a(x))),
        a=Layer(lambda _, x: (probe(x, "in a"), other.sin())),
        b=nn.Tanh(),
    )
    with watching(model) as run:
        torch.autograd.grad(model(x).sum(), x)
    assert run.parent("in a").name == "a (backward)"


def test_a_slow_layer_has_the_time(watching):
    model = nn.Sequential(nn.Linear(2, 2), acts(lambda: time.sleep(0.05)), nn.Linear(2, 2))
    with watching(model) as run:
        model(torch.ones(2)).sum().backward()
    first, slow, last = (run[f"{i} (backward)"] for i in (2, 1, 0))
    assert slow.duration_ns >= 50 * MS
    assert first.start_ns + first.duration_ns <= slow.start_ns <= last.start_ns - 50 * MS


def test_what_runs_after_the_last_node_is_not_the_first_layers(watching):
    def callback():
        with ps.annotate("callback"):
            pass

    queue = torch.autograd.Variable._execution_engine.queue_callback
    model = nn.Sequential(nn.Linear(2, 2))
    with watching(model) as run, ps.annotate("step"):
        InBackward.apply(model(torch.ones(2)), lambda: queue(callback)).sum().backward()
    assert run.parent("callback").name == "step"


@dataclasses.dataclass
class Output:
    value: object
    unused: object


@pytest.mark.parametrize(
    "pack, unpack",
    [
        (lambda *both: both, lambda out: out[0]),
        (lambda a, b: {"a": [a], "b": b}, lambda out: out["a"][0]),
        (Output, lambda out: out.value),
    ],
)
@pytest.mark.parametrize("call", [lambda function: function(), in_thread])
def test_outputs_may_be_in_containers_and_from_another_thread(watching, pack, unpack, call):
    model = Layer(lambda self, x: pack(self.a(x), self.b(x)), a=probed("in a"), b=nn.Tanh())
    with watching(model) as run:
        unpack(call(lambda: model(leaf()))).sum().backward()
    assert backward_names(run) == ["Layer", "a"] and run.parent("in a").name == "a (backward)"


def test_two_threads_with_the_same_node_numbers_are_told_apart(watching):
    model = nn.ModuleDict({"a": probed("in a"), "b": probed("in b")})
    with watching(model) as run:
        a, b = (in_thread(lambda part=part: part(leaf())) for part in model.values())
        in_thread(lambda: probe(a + b, "loss").sum().backward())
    assert [run.parent(f"in {name}").name for name in "ab"] == ["a (backward)", "b (backward)"]
    assert run.parent("loss") is None


def test_each_pass_over_a_retained_graph_counts_once(watching):
    model = nn.Sequential(nn.Linear(2, 2))
    with watching(model) as run:
        loss = model(torch.ones(2)).sum()
        for retain in (True, True, False):
            loss.backward(retain_graph=retain)
    assert backward_names(run) == ["Sequential", "0"] * 3


def test_a_shared_module_has_a_range_for_each_call(watching):
    model = nn.Sequential(*[nn.Linear(2, 2)] * 2)
    with watching(model) as run:
        model(torch.ones(2)).sum().backward()
    assert backward_names(run) == ["Sequential", "0", "0"]


@pytest.mark.parametrize("call", [lambda function: function(), in_thread])
def test_a_double_backward_has_ranges_of_its_own(watching, call):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), leaf()
    with watching(model) as run:
        loss = model(x).sum()
        [gradient] = call(lambda: torch.autograd.grad(loss, x, create_graph=True))
        gradient.sum().backward()
    assert backward_names(run) == ["Sequential", "1", "0"] * 2
    assert run.parent("1 (double backward)").name == "Sequential (double backward)"


def test_an_exception_ends_the_ranges_and_is_their_error(watching):
    model = nn.Sequential(nn.Linear(2, 2), acts(lambda: 1 / 0), nn.Tanh())
    with watching(model) as run, pytest.raises(ZeroDivisionError):
        model(torch.ones(2)).sum().backward()
    failed = [r.name for r in run.ranges if r.error]
    assert failed == ["Sequential (backward)", "1 (backward)"]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_recomputed_forward_is_marked(watching, reentrant):
    model = Layer(
        lambda self, x: checkpoint(self.block, x, use_reentrant=reentrant),
        block=nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)),
    )
    with watching(model) as run:
        model(leaf()).sum().backward()
    for name in ("block", "block.0", "block.1"):
        assert [len(run.all(name + end)) for end in ("", " (recomputed)", " (backward)")] == [1] * 3
    assert run.parent("block (backward)").name == "Layer (backward)"
    assert {r.error for r in run.ranges} == {None}


def test_the_context_reaches_autograds_own_threads(watching):
    threads = set()

    def again(depth):
        threads.add(threading.get_ident())
        with torch.enable_grad():
            out = InBackward.apply(leaf(), lambda: again(depth - 1)) if depth else leaf()
            model(out).sum().backward()

    model = nn.Sequential(nn.Tanh(), nn.Tanh())
    with watching(model) as run, ps.debug_info(step=1), ps.annotate("step"):
        again(65)
    assert len(threads) > 1 and backward_names(run) == ["Sequential", "1", "0"] * 66
    assert all(r.info == {"step": 1} and r.scope.startswith("step.1") for r in run.ranges)
    assert {run.parent(r).name for r in run.all("0 (backward)")} == {"Sequential (backward)"}


def test_results_and_graph_are_as_they_were_and_nothing_is_kept(watching):
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(inplace=True), nn.Linear(2, 2), nn.Identity())
    twin, x = copy.deepcopy(model), torch.rand(3, 2)
    expected = twin(x)
    expected.sum().backward()
    gc.disable()
    try:
        with watching(model):
            out = model(x)
            assert model[3](out) is out and out.grad_fn.name() == expected.grad_fn.name()
            out.sum().backward()
            assert torch.equal(model[0].weight.grad, twin[0].weight.grad)
            alive = [weakref.ref(x := torch.rand(2)), weakref.ref(out := model(x))]
            out.sum().backward(retain_graph=True)
            del x, out
            assert [reference() for reference in alive] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize("retain", [False, True])
def test_a_gradient_is_still_taken_over_without_a_copy(watching, retain):
    model, x, addresses = nn.Sequential(Layer(lambda _, x: x + 1), nn.Tanh()), leaf(), []
    with watching(model):
        out = model(x)
        out.grad_fn.register_hook(lambda made, _: addresses.append(made[0].data_ptr()))
        out.sum().backward(retain_graph=retain)
    assert addresses == [x.grad.data_ptr()]


def test_stopping_inside_a_backward_pass_ends_it_cleanly():
    model = nn.Sequential(nn.Linear(2, 2), acts(lambda: annotated.remove()), nn.Tanh())
    with recording() as run:
        annotated = annotate_modules(model)
        model(torch.ones(2)).sum().backward()
        assert ps.current_scope() == ""
    assert backward_names(run) == ["Sequential", "2", "1"]


def test_only_the_latest_calls_are_remembered(watching, monkeypatch):
    monkeypatch.setattr("profstubs_torch.timeline.MARKS_KEPT", 8)
    model = nn.Sequential(nn.Tanh())
    with watching(model) as run:
        losses = [model(leaf()).sum() for _ in range(20)]
        losses[0].backward(), losses[-1].backward()
    assert backward_names(run) == ["Sequential", "0"]
