"""The source `torch`: names, record_function, and a program that stays as it was."""

import contextlib
import copy
import gc
import inspect
import pickle
import sys
import threading
import weakref

import pytest

import profstubs as ps
from support import Recorded, cli, python, recording, script

torch = pytest.importorskip("torch")
nn, record_function = torch.nn, torch.profiler.record_function
SEARCH = "profstubs: finding models"
X = torch.ones(2)


@contextlib.contextmanager
def watching(path="run"):
    with recording(path, sources=["torch"]) as run:
        yield run
    run.searches = len(run.all(SEARCH))
    run.ranges = [r for r in run.ranges if r.name != SEARCH]


@pytest.fixture(autouse=True)
def _no_failure(recwarn):
    yield
    assert not [w.message for w in recwarn if issubclass(w.category, ps.ProfstubsWarning)]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Sequential(nn.Linear(2, 2))])
        self.heads = nn.ModuleDict({"a": nn.Tanh()})

    def forward(self, x):
        return self.heads["a"](self.blocks[0](x))


INSIDE = ["blocks.0", "blocks.0.0", "heads.a"]


class Calls(nn.Module):
    def forward(self, function):
        return function()


def test_a_name_is_the_same_however_the_module_is_reached():
    net = Net()
    with watching() as run:
        net.blocks[0][0](X), net.forward(X), net(X)
    assert run.names == ["blocks.0.0", *INSIDE, "Net", *INSIDE] and run.searches == 1
    assert {r.domain for r in run.ranges} == {"torch"}


def test_modules_that_are_added_copied_or_sliced_later():
    net, stack = Net(), nn.Sequential(nn.ReLU(), nn.Tanh())
    with watching() as run:
        net.heads["a"](X)
        net.heads["b"] = nn.ReLU()
        net.heads["b"](X)
        twin = copy.deepcopy(net)
        twin.heads["a"](X)
        holder = nn.ModuleDict({"stack": stack})
        holder["stack"][1:](X)
    assert run.names == ["heads.a", "heads.b", "heads.a", "Sequential", "stack.1"]


def test_modules_made_on_the_fly_or_standing_alone_cost_few_searches():
    alone = [nn.ReLU(), nn.Sigmoid()]
    with watching() as run:
        for _ in range(5):
            nn.Tanh()(X)
        alone[0](X), alone[1](X)
    assert run.names == ["Tanh"] * 5 + ["ReLU", "Sigmoid"] and run.searches == 1


def test_a_wrapper_inside_a_model_adds_no_prefix():
    model = nn.Sequential(nn.DataParallel(Net()))
    with watching() as run:
        model(X)
    wrapper = ["0", "DataParallel.forward", "0.module"]
    assert run.names == ["Sequential", *wrapper, *(f"0.{name}" for name in INSIDE)]


def test_modules_that_are_equal_and_unhashable():
    class Equal(nn.Identity):
        def __eq__(self, other):
            return True

    model = nn.Sequential(Equal(), Equal())
    with watching() as run:
        model(X)
    assert run.names == ["Sequential", "0", "1"]


def test_a_model_is_neither_changed_nor_kept():
    net = Net()
    before = pickle.dumps(net), [set(vars(module)) for module in net.modules()]
    with watching():
        loss = net(X).sum()
        assert [set(vars(module)) for module in net.modules()] == before[1]
        assert pickle.dumps(net) == before[0]
        alive = [weakref.ref(module) for module in net.modules()]
        gc.collect()  # What pickling has left.
        del net
        assert not any(reference() is not None for reference in alive)
        loss.backward()


def test_nothing_is_done_while_the_domain_is_off(monkeypatch):
    monkeypatch.setattr("profstubs_torch.naming.Names.of", None)
    with watching() as run, ps.exclude("domain:torch"), record_function("marked"):
        Net()(X).sum().backward()
    assert run.names == []


def patched():
    owners = nn.Module, record_function
    return [dict(vars(owner)) for owner in owners], torch.autograd._engine_run_backward


def test_it_starts_and_stops_inside_a_forward_on_any_thread():
    before, net, calls = patched(), Net(), Calls()
    for i in range(2):
        profile = ps.profile(f"run{i}", sources=["torch"])
        starter = threading.Thread(target=profile.start)
        calls(lambda starter=starter: (starter.start(), starter.join(), net(X)))
        calls(profile.stop)
        assert Recorded(f"run{i}").all("heads.a") and ps.current_scope() == ""
        assert patched() == before


def test_a_wrapper_that_another_library_has_wrapped_stays_and_counts_once():
    plain = nn.Module._call_impl
    try:
        with watching("first"):
            ours = nn.Module._call_impl
            theirs = nn.Module._call_impl = lambda *args: ours(*args)
        assert nn.Module._call_impl is theirs
        with watching() as run:
            nn.ReLU()(X)
            nn.Module._call_impl = ours
    finally:
        assert nn.Module._call_impl is plain
    assert run.names == ["ReLU"]


def test_the_fused_transformer_path_stays_on():
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
    with watching() as run, torch.profiler.profile() as profiler, torch.inference_mode():
        layer(torch.rand(1, 2, 8))
    assert "aten::_transformer_encoder_layer_fwd" in {event.name for event in profiler.events()}
    assert run.names == ["TransformerEncoderLayer"]


def test_tracers_and_transforms_give_what_they_gave():
    class Marked(Net):
        def forward(self, x):
            with record_function("marked"):
                return self.heads["a"](self.blocks[0](x))

    net, marked, batch = Net(), Marked(), torch.rand(3, 2)

    def results():
        with torch.autocast("cpu"):
            cast = net(batch)
        return [
            torch.fx.symbolic_trace(net).code,
            *(torch.export.export(marked, (X,), strict=s).graph_module.code for s in (False, True)),
            torch.jit.script(marked)(X).tolist(),
            torch.jit.trace(net, X)(X).tolist(),
            torch.func.vmap(torch.func.grad(lambda x: net(x).sum()))(batch).tolist(),
            torch.func.hessian(lambda x: net(x).sum())(X).tolist(),
            torch.autograd.grad(cast.sum(), net.blocks[0][0].bias)[0].tolist(),
        ]

    with watching():
        watched = results()
    assert watched == results()


class OwnCall(nn.Linear):
    def __call__(self, x):
        return super().__call__(x)


class Compiled(nn.Module):
    def __init__(self, breaks):
        super().__init__()
        self.breaks, self.own, self.hooked = breaks, OwnCall(2, 2), nn.Tanh()
        self.hooked.register_forward_hook(lambda module, inputs, output: output + 1)

    def forward(self, x):
        with record_function("marked"):
            x = self.own(x)
            if self.breaks:
                torch._dynamo.graph_break()
            return self.hooked(x)


@pytest.mark.parametrize("breaks", [False, True])
@pytest.mark.parametrize("in_place", [False, True])
def test_compiled_graphs_are_the_same_and_nothing_recompiles(breaks, in_place):
    def graphs_for(*watched):
        def backend(module, inputs):
            graphs.append([node.target for node in module.graph.nodes if "call" in node.op])
            return module.forward

        torch.compiler.reset()
        graphs, model = [], None
        for i, is_watched in enumerate(watched):
            with watching(f"{watched}{i}") if is_watched else contextlib.nullcontext():
                if model is None:
                    model = nn.Sequential(Compiled(breaks))
                    options = {"backend": backend, "fullgraph": not breaks}
                    if in_place:
                        model = model[0]
                        model.compile(**options)
                    else:
                        model = torch.compile(model, **options)
                model(X).sum().backward()
        return graphs

    assert graphs_for(False, True, False) == graphs_for(True, False, True) == graphs_for(False)


def test_a_compiled_model_is_one_range_each_way():
    torch.compiler.reset()
    compiled = torch.compile(Net(), backend="aot_eager", fullgraph=True)
    with watching() as run:
        compiled(X).sum().backward()
    outermost = [r.name for r in run.ranges if r.parent_id is None]
    assert outermost == ["OptimizedModule", "OptimizedModule (backward)"]
    assert not set(INSIDE) & set(run.names)


def test_dynamo_keeps_its_short_cut_if_imported_while_the_source_runs():
    python("""
        import sys
        with ps.profile("run", sources=["torch"]):
            import profstubs_torch
            assert "torch" not in sys.modules
            import torch
            torch.nn.ReLU()(torch.ones(1, requires_grad=True)).backward()
            assert not {"torch._dynamo", "lightning", "pytorch_lightning"} & set(sys.modules)
            from torch._dynamo.variables import nn_module
        assert nn_module.unpatched_nn_module_call_impl is torch.nn.Module._call_impl
    """)
    assert Recorded("run").names == [SEARCH, "ReLU", "ReLU (backward)"]


def test_ddp_adds_nothing_to_the_names_in_an_unchanged_program():
    program = script("""
        import torch
        torch.distributed.init_process_group(
            "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
        )
        net = torch.nn.Sequential(torch.nn.Linear(2, 2))
        torch.nn.parallel.DistributedDataParallel(net)(torch.ones(2)).sum().backward()
        assert net[0].bias.grad.tolist() == [1, 1]
        torch.distributed.destroy_process_group()
    """)
    cli("run", "--source", "torch", "-o", "run", program, env={"GLOO_SOCKET_IFNAME": "lo"})
    run = Recorded("run")
    assert run.parent("Sequential").name == "DistributedDataParallel.forward"
    assert run.parent("0 (backward)").name == "Sequential (backward)"


def test_an_error_in_a_hook_sets_the_source_aside():
    done = python("""
        import torch
        from profstubs_torch import naming
        naming._all_modules, plain = None, torch.nn.Module._call_impl
        with ps.profile("run", sources=["torch"]):
            assert torch.nn.ReLU()(torch.ones(1)) == 1 and torch.nn.Module._call_impl is plain
    """)
    assert done.stderr.count("source 'torch' failed") == 1


def test_it_names_the_functions_that_its_ranges_stand_for(monkeypatch):
    replaced = []
    monkeypatch.setattr(ps.Source, "replaces", lambda self, *some: replaced.extend(some))
    for i in range(2):
        replaced.clear()
        with watching(f"run{i}"):
            nn.Sequential(OwnCall(2, 2), nn.Linear(2, 2))(X)
        assert replaced.count(nn.Linear.forward) == 1
        assert {nn.Module._call_impl, record_function.__exit__} <= set(replaced)


def test_marked_ranges_arrive_once_on_each_side_with_context():
    optimizer = torch.optim.SGD(nn.Linear(2, 2).parameters())
    with watching() as run, torch.profiler.profile() as profiler, ps.include("torch"):
        with ps.debug_info(step=1), ps.annotate("ours"), record_function("theirs"):
            optimizer.step(), nn.ReLU()(X)
    expected = ["ours", "theirs", "Optimizer.step#SGD.step", "ReLU"]
    assert run.names == expected and all(r.info == {"step": 1} for r in run.ranges)
    events = profiler.profiler.kineto_results.events()  # `events()` would merge an echo.
    assert sorted(e.name() for e in events if e.name() in expected) == sorted(expected)


def test_marked_ranges_may_recurse_overlap_fail_and_outlast_the_source():
    @record_function("recursive")
    def recurse(depth):
        return recurse(depth - 1) if depth else 1 / 0

    def rows():
        with record_function("held"):
            yield

    first, second = record_function("first"), record_function("second")
    with watching() as run:
        with pytest.raises(ZeroDivisionError):
            recurse(1)
        next(source := rows())
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        list(source)
    assert ps.current_scope() == ""
    second.__exit__(None, None, None)
    assert [bool(r.error and r.duration_ns) for r in run.all("recursive")] == [True, True]
    assert run.parent("first") is None and run["first"].duration_ns and run["held"].duration_ns


def test_the_private_names_mean_what_we_take_them_for():
    from profstubs_torch import compiling, internals

    number, x, seen = internals.next_sequence_nr(), torch.ones(1, requires_grad=True), []
    y = x.sin()
    assert internals.sequence_nr(y.grad_fn) == number
    assert type(y.grad_fn.next_functions[0][0]) is internals.AccumulateGrad
    internals.hook_lightly(y.grad_fn, lambda _: seen.append(internals.backward_id()))
    internals.hook_lightly(y.grad_fn, seen.append)()
    y.backward()
    assert len(seen) == 1 and seen[0] != internals.NO_BACKWARD == internals.backward_id()
    references = sys.getrefcount(None)
    assert all(compiling.compiler_callback() is None for _ in range(500))
    assert sys.getrefcount(None) > references - 250
    assert hasattr(torch.utils.checkpoint, internals.RECOMPUTATION_IS_COMPLETE)
    assert "\n        retain_graph,\n        create_graph,\n        inputs" in inspect.getsource(
        torch.autograd.backward
    )
    compiled_autograd = pytest.importorskip("torch._dynamo.compiled_autograd")
    with compiled_autograd._enable(lambda graph: graph):
        assert internals.is_autograd_compiled()


def test_the_search_for_names_leaves_nothing_for_the_garbage_collector_to_free():
    alive = weakref.ref(tensor := torch.ones(1))
    gc.disable()
    try:
        with watching() as run:
            nn.ReLU()(X)
            del tensor
            assert alive() is None
    finally:
        gc.enable()
    assert run.searches == 1
