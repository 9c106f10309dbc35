"""Cut, altered and forged logs. FUZZ_CASES and FUZZ_SEED make a longer or another run."""

import json
import os
import random
import shutil
import struct
from contextlib import suppress
from functools import partial
from inspect import signature
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.trace import Trace
from profstubs.trace.read import store
from profstubs.trace.write.encoding import Json, Packets
from profstubs.trace.write.perfetto import Timeline
from support import ROOT, Recorded
from support.logs import Kind, Log1, Log2, control_file, random_recording, sealed

FORMAT_1 = ROOT / "tests/data/format-1"
CASES, SEED = int(os.environ.get("FUZZ_CASES", 100)), int(os.environ.get("FUZZ_SEED", 7))


def test_a_flight_recording_of_format_2_opens_whole():
    run = Recorded(ROOT / "tests/data/format-2-flight")
    serve, *handles = run.ranges
    assert (serve.fields, serve.info, serve.self_ns) == ({"port": 80}, {"tenant": "a"}, None)
    assert [r.fields["i"] for r in handles] == list(range(826, 1000))
    assert {r.parent_id for r in handles} == {serve.id}
    assert serve.start_ns + serve.duration_ns > handles[-1].start_ns


@pytest.mark.parametrize("version", [1, 2])
def test_a_recording_of_each_format_opens_whole(version):
    run = Recorded(ROOT / f"tests/data/format-{version}")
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


def read_everything(trace):
    with suppress(ps.TraceError):
        trace.slowest("a").summary(), trace.between(1e-8).summary(flat=True)
    trace.summary(), trace.summary(flat=True), trace.to_dict(by="process")
    for key in ("request", "size"):
        with suppress(ps.TraceError):
            trace.summary(by=key), trace.by(key)
            trace.where(**{key: 1}).summary(by="tenant", flat=True, sort="p99")
    json.loads(b"".join(Timeline(trace._recording, [], Json)), parse_constant=pytest.fail)
    list(Timeline(trace._recording, [], Packets))
    trace.to_arrow().validate(full=True)
    list(trace.marks()), list(trace.counters())
    found = {r.id: (r.start_ns, r.duration_ns, r.scope) for r in trace.ranges()}
    assert len(found) == len(trace.ranges())
    return found


def _sample(folder):
    return shutil.copytree(FORMAT_1, folder)


def _segments(folder):
    return random_recording(3, partial(Log2, every=9), folder, 30)


@pytest.mark.parametrize("make", [_sample, _segments])
def test_cut_and_altered_logs_give_what_is_whole_and_name_the_damage(make):
    files, chance = sorted(Path(make("run")).glob("*.pslog")), random.Random(SEED)
    whole = read_everything(ps.load("run"))
    for _ in range(CASES):
        victim = chance.choice(files)
        original = victim.read_bytes()
        data, at = bytearray(original), chance.randrange(len(original))
        if chance.random() < 0.3:
            del data[at:]
        else:
            data[at] ^= chance.randrange(1, 256)
        victim.write_bytes(data)
        found = read_everything(trace := ps.load("run"))
        assert any(victim.name in problem for problem in trace.problems) or found == whole
        assert found, "the other files are still read"
        for key, (start_ns, duration_ns, _) in found.items():
            assert abs(start_ns - whole[key][0]) < 10**6
            assert duration_ns == whole[key][1]
        victim.write_bytes(original)


def _forging(base, chance):
    """A kind of log that now and then writes other words than it is given, with the right check."""
    rate = chance.choice([0.01, 0.05, 0.3])

    def word(usual):
        small = chance.randrange(60)
        near = [usual + chance.randint(-3, 3), usual ^ 1 << chance.randrange(64)]
        packed = [small | chance.randrange(60) << shift for shift in (20, 32, 44)]
        far = [2**32 - 1, 2**63 - 1, 2**63, chance.getrandbits(64), sealed(chance.getrandbits(32))]
        return chance.choice([0, small, *near, *packed, *far, far[-1] << 24]) % 2**64

    class Forging(base):
        def put(self, kind, *values, **named):
            names = list(signature(super().put).parameters)[1:]
            given = dict.fromkeys(names, 0) | dict(zip(names, values, strict=False)) | named
            while chance.random() < rate:
                name = chance.choice(names)
                bits = {"flags": 8, "ref": 32, "x": 20, "y": 20}.get(name, 64)
                given[name] = word(given[name]) % 2**bits
                kind = chance.choice([kind, kind, chance.randrange(27)])
            return super().put(kind, **given)

        def save(self, folder):
            segments = getattr(self, "segments", [])
            for segment in segments:
                if chance.random() < rate:
                    segment.serial = chance.choice([word(segment.serial), segments[0].serial])
                    segment.state, segment.dropped = chance.randrange(5), {7: word(0) >> 8}
                if chance.random() < rate:
                    segment.horizon_ns = segment.opened_ns + chance.randint(-99, 99)
                if chance.random() < rate / 4:
                    segment.opened_ns = segment.until_ns = word(0) - 2**63
                    segment.horizon_ns, self.offset_ns = None, word(0) - 2**63
            lost = {i for i in range(1, len(segments)) if chance.random() < rate}
            return super().save(folder, lost) if segments else super().save(folder)

    return Forging if base is Log1 else partial(Forging, every=chance.choice([3, 20]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("base", [Log1, Log2])
def test_forged_slots_with_right_checksums_never_crash_the_reader(base):
    for seed in range(SEED, SEED + CASES):
        make_log, size = _forging(base, random.Random(seed)), 30 if seed % 25 else 600
        read_everything(ps.load(random_recording(seed, make_log, "run", size, base is Log2)))
        shutil.rmtree("run")


@pytest.mark.parametrize("base", [Log1, Log2])
def test_a_held_file_that_is_rewritten_between_passes_never_crashes_the_reader(base, monkeypatch):
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    chance = random.Random(SEED)

    def rewrite(done, total):
        if chance.random() < 0.25:
            random_recording(chance.random(), _forging(base, chance), "run", 40)

    for seed in range(SEED, SEED + CASES // 5):
        trace = Trace.load(random_recording(seed, base, "run", 20), rewrite)
        for question in (trace.summary, partial(trace.summary, by="pid"), trace.to_arrow):
            with suppress(ps.TraceError):
                question(), list(trace.ranges()), trace.where(request=1).export("out.json")
        shutil.rmtree("run")


def test_parents_in_a_circle_are_cut():
    log = Log1()
    first = log.range("a", 0, 1)
    log.range("b", 0, 1, log.foreign(log, first + 5))
    assert len(log.slots) + 1 == first + 5
    assert [r.parent_id for r in ps.load(log.save("run")).ranges()] == [None, None]


def test_a_circle_through_two_processes_is_cut_in_one_place():
    one, other = Log1(token=1 << 40), Log1(token=2 << 40)
    one.range("a", 0, 9, one.foreign(other, len(other.slots) + 6))
    assert other.range("b", 1, 5, other.foreign(one, len(one.slots) + 1)) == len(one.slots) + 1
    one.save("run")
    read_everything(trace := ps.load(other.save("run")))
    a, b = trace.ranges()
    assert (a.parent_id, b.parent_id) == (b.id, None)


def test_long_chains_are_not_followed_again_and_again():
    """Each of these would take minutes if it were."""
    log, count = Log1(), 60_000
    label, key = log.note(Kind.LABEL, "a", "default"), log.text("level")
    links = [(0, log.chain({"request": 1}))]
    for i in range(count):
        scope, info = links[-1]
        links.append(
            (log.put(Kind.SCOPE, ref=label, c=scope), log.put(Kind.INFO, 2, key, i, c=info))
        )
    for time, (scope, info) in enumerate(reversed(links)):
        log.put(Kind.RANGE, 0, label, time, sealed(1), scope | info << 32)
    trace = ps.load(log.save("run")).where(request=1)
    assert trace.summarize(limit=1, depth=1).ranges == count + 1
    assert sum(len(r.info) for r in trace.ranges()) == 2 * count + 1


def test_batches_without_end_inside_each_other_are_refused():
    log, node = Log2(), 0
    for i in range(3000):
        log.link(node := log.range("batch", i, 1, node), 0, request=1)
    with pytest.raises(ps.TraceError, match="too many linked batches"):
        ps.load(log.save("run")).where(request=1).summary()


@pytest.mark.parametrize("make_log", [Log1, Log2])
def test_a_newer_format_is_refused(make_log):
    make_log(version=3).save("run")
    with pytest.raises(ps.TraceError, match=r"format version 3.*upgrade profstubs"):
        ps.load("run")
    shutil.copytree(FORMAT_1, "other")
    with open("other/control", "r+b") as file:
        file.seek(8)
        file.write(struct.pack("<Q", 9))
    with pytest.raises(ps.TraceError, match="format version 9"):
        ps.load("other")
    control_file(make_log().save("third"), 1, version=4)
    with pytest.raises(ps.TraceError, match="format version 4"):
        ps.load("third")
