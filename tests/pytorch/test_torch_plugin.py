import collections
import dataclasses
import time
import weakref

import pytest

import profstubs as ps
from profstubs.testing import Conformance
from profstubs_torch import TorchStubs
from support import recording

torch = pytest.importorskip("torch")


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
