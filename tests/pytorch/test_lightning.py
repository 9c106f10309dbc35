import pickle

import pytest

import profstubs as ps
from support import recording

torch = pytest.importorskip("torch")
Profiler = pytest.importorskip("profstubs_torch.lightning").Profiler


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
def test_a_trainers_actions_are_ranges_around_the_modules(package):
    lightning = pytest.importorskip(package)

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch):
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(profiler=Profiler(), max_epochs=1, accelerator="cpu", **quiet)
    with recording(sources=["torch"]) as run:
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(3, 2)))
    assert len(run.all("[_TrainingEpochLoop].train_dataloader_next")) == 3
    for name, action in {"layer": "training_step", "layer (backward)": "backward"}.items():
        assert [run.parent(r).name.rpartition(".")[2] for r in run.all(name)] == [action] * 3
    assert None not in [r.duration_ns for r in run.ranges]


def test_actions_may_overlap_and_miss_their_start_or_stop():
    profiler = Profiler()
    with recording() as run:
        profiler.stop("never started")
        profiler.start("a"), profiler.start("b"), profiler.stop("a")
        with profiler.profile("c"):
            profiler.stop("b")
        profiler.start("never stopped")
        profiler.teardown("fit")
        assert ps.current_scope() == ""
    assert run.parent("c").name == "b" and None not in [r.duration_ns for r in run.ranges]


def test_a_pickled_profiler_has_no_open_action():
    profiler = Profiler()
    with recording() as run:
        profiler.start("open")
        twin = pickle.loads(pickle.dumps(profiler))
        assert twin._open == []
        twin.start("twin"), twin.stop("twin"), profiler.stop("open")
    assert run.names == ["open", "twin"]
