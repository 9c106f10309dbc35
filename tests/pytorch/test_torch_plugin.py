import collections
import dataclasses
import weakref

import pytest

import profstubs as ps
from support import recording

torch = pytest.importorskip("torch")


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
