import sys
from pathlib import Path

import pytest

from support import ROOT, Recorded, cli, free_port, python

pytest.importorskip("torch")


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("persistent", [False, True])
def test_dataloader_workers_land_in_the_recording_by_name(method, persistent):
    python(f"""
        from torch.utils.data import DataLoader
        ps.mark("imported")

        class Rows:
            def __len__(self):
                return 4

            @ps.annotate("load")
            def __getitem__(self, index):
                return index

        if __name__ == "__main__":
            options = dict(multiprocessing_context={method!r}, persistent_workers={persistent})
            loader = DataLoader(Rows(), num_workers=2, **options)
            with ps.profile("run"):
                for epoch in range(2):
                    with ps.debug_info(epoch=epoch), ps.annotate("epoch"):
                        list(loader)
    """)
    run = Recorded("run")
    assert [(r.info, r.parent_id) for r in run.all("load")] == [({}, None)] * 8
    for worker in range(2):
        assert len(run.trace.where(process=f"DataLoader worker {worker}").ranges()) == 4


def test_torchrun_ranks_land_in_one_recording_and_the_straggler_shows():
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    program = [ROOT / "examples/train.py", "--slow-rank", "1"]
    cli("run", "-o", "run", "--", *torchrun, *program, env={"GLOO_SOCKET_IFNAME": "lo"})
    run = Recorded("run")
    prepare = {
        row.group: row.total_ns for row in run.trace.rows(by="rank") if row.name == "prepare"
    }
    assert prepare["rank=1"] > prepare["rank=0"] + 0.3e9
    report = cli("report", "run", "--by", "rank", env={"COLUMNS": 200}).stdout
    assert [
        line for line in report.splitlines() if "Uneven: rank=1" in line and "step/prepare" in line
    ]
    assert {name.rpartition(" (")[0] for name in run.trace.by("process")} == {
        f"rank {rank}: {name}" for rank in range(2) for name in ("train.py", "DataLoader worker 0")
    }
