"""Cut, altered and forged logs."""

import random
import shutil
import struct
from pathlib import Path

import pytest

import profstubs as ps
from support import ROOT, Recorded
from support.logs import Log1, sealed

FORMAT_1 = ROOT / "tests/data/format-1"


def test_a_format_1_recording_opens_whole():
    run = Recorded(FORMAT_1)
    assert [r.scope for r in run.ranges] == [
        "request.1",
        "request.1/layer.1/rows.1",
        "request.1/job.1",
        "batch 🔥.2",
        "open.3",
    ]
    request, rows, job, batch, unfinished = run.ranges
    assert request.fields == {
        "int": -3,
        "big": 2**70,
        "real": 0.5,
        "text": "x" * 70,
        "yes": True,
        "none": None,
    }
    assert (job.info, job.parent_id) == ({"request": 17}, request.id) and job.pid != request.pid
    assert (batch.links, batch.error, batch.domain) == ([request.id], "ValueError: boom", "library")
    assert (batch.device, batch.device_us) == ("toy", 1500.0)
    assert 0 < rows.busy_ns < rows.duration_ns and rows.location == "rows@make_recording.py:31"
    assert unfinished.duration_ns is None
    assert [m.fields for m in run.trace.marks()] == [{"step": 7}]
    assert [c.value for c in run.trace.counters()] == [2.5]


def read_everything(folder):
    trace = ps.load(folder)
    trace.summary(), trace.summary(flat=True), trace.to_dict(by="process")
    trace.export("out.json")
    list(trace.marks()), list(trace.counters())
    return trace, {r.id: (r.start_ns, r.duration_ns, r.scope) for r in trace.ranges()}


def test_cut_and_altered_logs_give_what_is_whole_and_name_the_damage():
    shutil.copytree(FORMAT_1, "run")
    victim = max(Path("run").glob("*.pslog"), key=lambda path: path.stat().st_size)
    original, chance = victim.read_bytes(), random.Random(7)
    _, whole = read_everything("run")
    for _ in range(400):
        data, at = bytearray(original), chance.randrange(len(original))
        if chance.random() < 0.3:
            del data[at:]
        else:
            data[at] ^= chance.randrange(1, 256)
        victim.write_bytes(data)
        trace, found = read_everything("run")
        assert any(victim.name in problem for problem in trace.problems) or found == whole
        assert found, "the other process's log is still read"
        for key, (start_ns, duration_ns, _) in found.items():
            assert duration_ns == whole[key][1] and abs(start_ns - whole[key][0]) < 10**6


@pytest.mark.filterwarnings("error")
def test_forged_slots_with_right_checksums_never_crash_the_reader():
    chance = random.Random(11)

    def word():
        small = chance.randrange(50)
        return chance.choice(
            [small, small | chance.randrange(50) << 32, 2**32 - 1, 2**63, chance.getrandbits(64)]
        )

    for _ in range(300):
        log = Log1()
        for _ in range(25):
            kind = chance.randrange(1, 19)
            if chance.random() < 0.3:
                log.range(
                    chance.choice("ab"),
                    chance.randrange(99),
                    chance.randrange(99),
                    chance.randrange(40),
                )
            elif kind == 7:
                log.foreign(log, chance.randrange(40))
            else:
                end = sealed(word() >> 8) if kind == 3 else word()
                log.put(kind, chance.randrange(7), word() & 0xFFFFFFFF, word(), end, word(), word())
        trace, found = read_everything(log.save("run"))
        assert len(found) == len(trace.ranges())


def test_parents_in_a_circle_are_cut():
    log = Log1()
    first = log.range("a", 0, 1)
    log.range("b", 0, 1, log.foreign(log, first + 5))
    assert len(log.slots) + 1 == first + 5
    assert [r.parent_id for r in ps.load(log.save("run")).ranges()] == [None, None]


def test_a_newer_format_is_refused():
    Log1(version=3).save("run")
    with pytest.raises(ps.TraceError, match=r"format version 3.*upgrade profstubs"):
        ps.load("run")
    shutil.copytree(FORMAT_1, "other")
    with open("other/control", "r+b") as file:
        file.seek(8)
        file.write(struct.pack("<Q", 9))
    with pytest.raises(ps.TraceError, match="format version 9"):
        ps.load("other")
