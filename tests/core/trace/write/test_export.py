"""The files that an export writes. tests/viewers opens them in other programs."""

import json
import os
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import profstubs as ps
from profstubs.trace.write import perfetto as timelines
from support import ROOT, cli, python, recording, refused, small_disk

SAMPLE = ROOT / "tests/data/format-1"


EACH_FILE = ["out.pftrace", "out.json", "out.json.gz", "out.parquet"]


def test_arrow_and_parquet_hold_what_ranges_holds():
    trace = ps.load(SAMPLE)
    cli("export", SAMPLE, "-o", "out.parquet")
    assert pq.read_table("out.parquet").to_pylist() == trace.to_arrow().to_pylist()
    for row, r in zip(trace.to_arrow().to_pylist(), trace.ranges(), strict=True):
        assert json.loads(row.pop("info")) == r.info and list(
            json.loads(row.pop("fields"))
        ) == list(r.fields)
        assert (row.pop("host"), row.pop("thread"), row.pop("rank")) == (
            "sample",
            "MainThread",
            None,
        )
        assert row.pop("process") and row == {name: getattr(r, name) for name in row}


@pytest.mark.parametrize("name", EACH_FILE)
def test_an_empty_recording_exports_privately(name):
    with recording() as run:
        pass
    run.trace.export(name)
    assert os.stat(name).st_mode & 0o777 == 0o600
    assert (
        json.loads(Path(name).read_text())["traceEvents"]
        if name == "out.json"
        else os.path.getsize(name)
    )


@pytest.mark.parametrize("name", EACH_FILE)
def test_a_full_disk_or_an_interrupt_leaves_the_old_file(name):
    with ps.profile("run"):
        for _ in range(50_000):
            with ps.annotate("step", at=time.time()):
                pass

    def interrupt(done, total):
        raise KeyboardInterrupt

    with small_disk("64k") as disk:
        (disk / name).write_text("old")
        assert "No space left" in refused("export", "run", "-o", disk / name)
        assert [(file.name, file.read_text()) for file in disk.iterdir()] == [(name, "old")]
    Path(name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        ps.load("run").export(name, interrupt)
    assert Path(name).read_text() == "old" and sorted(os.listdir()) == ["disk", name, "run"]


@pytest.mark.parametrize("name", EACH_FILE)
def test_an_export_that_is_too_large_for_the_ui_says_how_to_narrow_it(name, monkeypatch):
    program = """
        from profstubs import cli
        from profstubs.trace.write import perfetto
        perfetto.UI_BYTES = 100
        cli.main()
    """
    done = python(program, "export", SAMPLE, "-o", name, env={"PYTHONWARNINGS": "error"})
    said = done.stderr.splitlines()
    if name == "out.parquet":
        assert said == ["profstubs: wrote out.parquet"]
        return
    assert len(said) == 2 and "these 11 events" in said[1]
    assert "--min-duration, --depth, --from/--to or --where" in said[1]
    assert (".pftrace" in said[1]) == (".json" in name)
    os.remove(name)
    monkeypatch.setattr(timelines, "UI_BYTES", 100)
    with pytest.warns(ps.ProfstubsWarning) as caught:
        ps.load(SAMPLE).export(name)
    [warning] = caught
    assert (str(warning.message), warning.filename) == (said[1], __file__) and os.path.getsize(name)
