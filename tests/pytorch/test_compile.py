import sys

import pytest

import profstubs as ps
from support import recording, run

torch = pytest.importorskip("torch")

LIBRARY, SHARED, QUIET, SAMPLE = (
    ps.Domain("library"),
    ps.annotate("shared"),
    ps.exclude("record"),
    ps.Sample(2),
)


@ps.annotate
def decorated(x, unused=2):
    return x.sin()


@LIBRARY.annotate("generator")
def generator(x):
    yield x.sin()


def block(x):
    with ps.annotate("block", size=x.shape[0], tensor=x, color="red"):
        return x.sin()


def calls(x):
    for domain in (ps, LIBRARY):
        with domain.annotate("block"):
            domain.mark("mark", n=1), domain.counter("counter", 1)
            domain.range_push("pushed"), domain.range_pop()
            domain.range_end(domain.range_start("started"))
    return decorated(x)


ANNOTATE, MARK, ENABLED = LIBRARY.annotate, LIBRARY.mark, LIBRARY.enabled


def bound(x):
    with ANNOTATE("block", n=1):
        MARK("mark")
        return x.cos() if ENABLED() else ANNOTATE(lambda y: y.sin())(x)


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.domain, self.annotate = ps.Domain("own"), LIBRARY.annotate

    def forward(self, x):
        annotate = self.domain.annotate
        with annotate("block"), self.annotate(f"size {x.shape[0]}"):
            with ps.annotate(type(self).__name__), ps.annotate(decorated.__name__):
                return x.sin()


LAYER = Layer()


def attributes(x):
    return LAYER(x)


def asks(x):
    with ps.new_context(), ps.context.modes.disabled():
        ps.set_fields(n=1), LIBRARY.set_fields(n=1)
        return x.cos() if ps.enabled() or LIBRARY.enabled() else x.sin()


LENGTH = ps.annotate(len)


def builtin(x):
    return x.sin() if LENGTH(x.shape) else x


def made_earlier(x):
    with SHARED, QUIET, SAMPLE:
        return x.sin()


def uses_a_generator(x):
    [y] = generator(x)
    return y


def decorates_inside(x):
    @ps.annotate("named")
    @ps.annotate
    def inner(y):
        return y.sin()

    return ps.wrap(inner)(x)


def context(x):
    with ps.scope("s"), ps.debug_info(a=1), ps.include("record"), ps.exclude("record"):
        with ps.restore(ps.capture()), ps.Sample(every=2), ps.Synchronize():
            return x.sin()


@pytest.fixture
def graphs():
    torch.compiler.reset()

    class Graphs(list):
        def backend(self, module, inputs):
            self.append([node.target for node in module.graph.nodes if node.op.startswith("call")])
            return module

    return Graphs()


@pytest.mark.parametrize("listening_first", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        decorated,
        block,
        calls,
        bound,
        attributes,
        made_earlier,
        uses_a_generator,
        decorates_inside,
        context,
        asks,
        builtin,
    ],
)
def test_every_form_gives_the_same_graph_once(graphs, function, listening_first):
    compiled, x = torch.compile(function, backend=graphs.backend, fullgraph=True), torch.rand(3)
    if not listening_first:
        compiled(x)
    with recording() as recorded, ps.annotate("around"):
        assert torch.equal(compiled(x), x.sin())
    compiled(x)
    assert graphs == [["sin"]] and recorded.names == ["around"]


def test_a_graph_break_inside_a_range_splits_the_graph_as_it_would_without(graphs):
    @ps.annotate
    def broken(x):
        with ps.annotate("block"), ps.debug_info(a=1), SHARED:
            x = x.sin()
            torch._dynamo.graph_break()
            return x.cos()

    with recording():
        torch.compile(broken, backend=graphs.backend)(torch.rand(3))
    assert graphs == [["sin"], ["cos"]] and ps.current_scope() == ""


def test_twenty_decorated_functions_each_compile(graphs):
    for i in range(20):
        function = ps.annotate(eval(f"lambda x: x + {i}"))
        assert torch.compile(function, backend=graphs.backend, fullgraph=True)(torch.zeros(1)) == i
    assert len(graphs) == 20


def test_layers_that_differ_only_in_their_annotation_share_a_graph(graphs):
    class Layer(torch.nn.Module):
        def forward(self, x):
            with ps.annotate(self.label, index=self.index):
                return x.sin()

    for i in range(12):
        layer = Layer()
        layer.label, layer.index = f"layer {i}", i
        torch.compile(layer, backend=graphs.backend, fullgraph=True)(torch.rand(3))
    assert len(graphs) == 1


def test_a_range_around_a_compiled_function_is_recorded():
    step = ps.annotate("step")(torch.compile(block, backend="aot_eager", fullgraph=True))
    with recording() as recorded:
        step(torch.rand(3, requires_grad=True)).sum().backward()
    assert recorded.names == ["step"]


@pytest.mark.parametrize(
    "imports",
    ["profstubs as ps, torch", "torch, profstubs as ps", "torch._dynamo, profstubs as ps"],
)
def test_either_may_be_imported_first_and_no_plugin_is_needed(imports):
    source = f"""
import sys
sys.modules["profstubs_autoload"] = sys.modules["profstubs_torch"] = None
import {imports}

@ps.annotate
def f(x):
    with ps.annotate("block"):
        return x + 1

assert torch.compile(f, backend="eager", fullgraph=True)(torch.ones(1)) == 2
with torch.profiler.profile():
    assert not ps.enabled()
assert not [finder for finder in sys.meta_path if "profstubs." in repr(finder)]
"""
    assert "profstubs" not in run(sys.executable, "-c", source).stderr


def test_torchscript_takes_a_decorated_forward_with_its_globals_and_closure():
    def double(x):
        return x * 2

    class Model(torch.nn.Module):
        @ps.annotate
        def forward(self, x):
            return double(torch.relu(x))

    assert torch.jit.script(Model())(torch.ones(1)).item() == 2


def test_a_module_is_refused_as_it_could_not_keep_its_parameters():
    with pytest.raises(TypeError, match=r"a Linear object .* `forward`"):
        ps.annotate("layer")(torch.nn.Linear(2, 2))
