"""The source `torch` together with `functions`, as `--auto` has them."""

import textwrap
import time

import pytest

from support import recording

torch = pytest.importorskip("torch")


class Slow(torch.nn.Module):
    def forward(self, x):
        time.sleep(0.02)
        return x * 2


def test_a_modules_time_is_in_its_own_row_and_not_in_its_forward():
    model = torch.nn.Sequential(torch.nn.Conv1d(1, 1, 1), Slow())
    with recording(auto=True) as run:
        for _ in range(3):
            model(torch.ones(1, 2)).sum().backward()
    rows = {row.name: row for row in run.trace.summarize().hotspots}
    assert rows["1"].calls == 3 and rows["1"].running_ns >= 60_000_000
    assert not [name for name in run.names if name.endswith(("forward", "_call_impl"))]


@pytest.mark.parametrize("breaks", [False, True])
def test_tracing_changes_no_compiled_graph(breaks):
    def helper(x):
        return x.cos()

    def step(x):
        x = helper(x.sin())
        if breaks:
            torch._dynamo.graph_break()
            textwrap.dedent(" Dynamo leaves this alone, so it is traced.")
        return helper(x) + 1

    def graphs_of(path, **options):
        graphs = []
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        compiled = torch.compile(
            step, fullgraph=not breaks, backend=lambda graph, _: graphs.append(graph.code) or graph
        )
        with recording(path, **options):
            results = [compiled(torch.ones(2)) for _ in range(3)]
        assert torch.equal(results[-1], compiled(torch.ones(2)))
        return graphs, dict(torch._dynamo.utils.counters["frames"])

    graphs_of("first")  # Some versions look at the standard library's frames, once.
    assert graphs_of("traced", auto=True) == graphs_of("plain")
