"""Those who run PyTorch's profiler for the program: Lightning and `emit_itt`."""

import json
import re
from pathlib import Path

import pytest

import profstubs as ps
from support import python
from support.tools import reference_collector

torch = pytest.importorskip("torch")

EMITTING = """
    import torch

    with ps.profile("run", sources=["torch"]), ps.include("torch"):
        with torch.autograd.profiler.emit_itt():
            with ps.annotate("ours"), torch.profiler.record_function("theirs"):
                pass
    assert [r.name for r in ps.load("run").ranges()] == ["ours", "theirs"]
"""


def test_under_emit_itt_each_range_reaches_the_collector_once():
    if not torch.profiler.itt.is_available():
        pytest.skip("this PyTorch was built without ITT")
    collector = {"INTEL_LIBITTNOTIFY64": reference_collector()}
    python(EMITTING, env={**collector, "INTEL_LIBITTNOTIFY_LOG_DIR": Path.cwd()})
    logs = "".join(log.read_text() for log in Path().glob("libittnotify_refcol_*.log"))
    assert sorted(re.findall(r"__itt_task_begin.*(ours|theirs)", logs)) == ["ours", "theirs"]


def test_lightnings_profiler_gets_the_ranges_of_its_active_steps():
    lightning = pytest.importorskip("lightning.pytorch")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch, index):
            with ps.annotate(f"ours {index}"):
                return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(profiler="pytorch", max_epochs=1, accelerator="cpu", **quiet)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 2)))
    [trace] = Path().rglob("*.pt.trace.json")
    names = [event.get("name", "") for event in json.loads(trace.read_text())["traceEvents"]]
    assert [name for name in names if name.startswith("ours")] == ["ours 2", "ours 3", "ours 4"]
    assert not ps.enabled()
