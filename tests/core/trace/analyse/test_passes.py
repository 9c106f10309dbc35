"""What a pass forgets, keeps or does twice must not show in its answers."""

import json
import math
import os
import pty
import random
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.trace import Trace
from profstubs.trace.analyse import passes
from profstubs.trace.write import encoding
from support import python, script
from support.logs import Kind, Log1, Log2, each_format, random_recording


def answers(folder):
    """All but the ids, which depend on the format."""
    whole, found = ps.load(folder), []
    place = {None: None} | {r.id: i for i, r in enumerate(whole.ranges())}
    for conditions in ({}, {"request": 1}, {"size": 2, "tenant": 0}):
        try:
            trace = whole.where(**conditions)
            found += [trace.to_dict(flat=True), trace.to_dict(), trace.to_dict(by="request")]
        except ps.TraceError:
            continue
        for r in trace.ranges():
            links = [place[link] for link in r.links]
            found += [replace(r, id=0, parent_id=place[r.parent_id], links=links), r.scope]
        trace.export("out.json")
        events = json.loads(Path("out.json").read_text())["traceEvents"]
        found.append(
            sorted(json.dumps(event | {"id": 0}) for event in events if event["ph"] != "M")
        )
    return found


@pytest.mark.parametrize("seed", range(12))
def test_formats_segments_and_limits_make_no_difference(seed, monkeypatch):
    expected = answers(random_recording(seed, Log1, "old"))
    monkeypatch.setattr(passes, "BLOCK_ENTRIES", 5)
    monkeypatch.setattr(passes, "DURATION_BYTES", 64)
    monkeypatch.setattr(encoding, "REMEMBERED_LANES", 2)
    folder = random_recording(seed, lambda **options: Log2(every=7, **options), "new")
    assert answers(folder) == expected


@pytest.mark.parametrize("room", [2**30, 1000])
def test_percentiles_of_many_short_and_long_durations_are_exact(room, monkeypatch):
    monkeypatch.setattr(passes, "DURATION_BYTES", room)
    chance, log = random.Random(5), Log2()
    lengths = {
        "short": [chance.randrange(4096) for _ in range(5000)],
        "mixed": [chance.randrange(4400) for _ in range(5001)],
        "long": [chance.randrange(2 ** chance.randrange(50)) for _ in range(999)],
    }
    for name, each in lengths.items():
        for length in each:
            log.range(name, 0, length)
    for row in ps.load(log.save("run")).rows():
        times = sorted(lengths.pop(row.name))
        ranks = [times[math.ceil(len(times) * p / 100) - 1] for p in (50, 99, 100)]
        assert [row.p50_ns, row.p99_ns, row.max_ns] == ranks
    assert not lengths


@each_format
def test_details_and_children_find_a_range_from_long_before(make_log):
    log = make_log()
    first = [log.range("first", i, 10_000, suspendable=True, request=i) for i in range(600)]
    for i, node in reversed(list(enumerate(first))):
        log.note(Kind.BUSY, None, i, node)
        log.note(Kind.FIELD, "twice", 2 * i, node)
        log.range("child", 20_000 - i, 1, node)
    for i in range(9000):
        log.note(Kind.FIELD, "count", i, first[0])
    trace = ps.load(log.save("run"))
    ranges = trace.ranges()
    assert [(r.busy_ns, r.fields["twice"]) for r in ranges[:600]] == [
        (i, 2 * i) for i in range(600)
    ]
    assert ranges[0].fields == {"twice": 0, "count": 8999}
    assert [r.parent_id for r in ranges[:599:-1]] == [r.id for r in ranges[:600]]
    assert [(r.path, r.calls) for r in trace.where(twice=8).rows()] == [
        ("first", 1),
        ("first/child", 1),
    ]


def test_long_chains_of_debug_info_keep_the_innermost_of_each_key():
    log = Log1()
    chain, label = log.chain({"tenant": "a"}), log.note(Kind.LABEL, "level", "default")
    for i in range(300):
        chain = log.note(Kind.INFO, f"key {i % 2}", i, chain)
        log.put(Kind.MARK, ref=label, a=300 - i, c=chain << 32)
    marks = ps.load(log.save("run")).where(tenant="a").marks()
    assert [mark.info for mark in marks[:-1]] == [
        {"tenant": "a", f"key {i % 2}": i, f"key {1 - i % 2}": i - 1} for i in range(299, 0, -1)
    ]


def test_by_leaves_out_the_insides_of_batches_when_they_are_too_many(monkeypatch):
    log = Log2()
    batch = log.range("batch", 0, 100)
    for request in range(20):
        log.link(batch, 0, request=request)
        log.range("layer", request, 1, batch)
    trace = ps.load(log.save("run"))
    for free, names in ((1000, ["batch (linked)", "layer"]), (0, ["batch (linked)"])):
        monkeypatch.setattr(passes, "FREE_COPIES", free)
        assert [r.name for r in trace.rows(by="request") if r.group == "request=3"][1:] == names


def test_a_long_scope_loses_its_outer_parts_in_exports():
    log, node = Log2(), 0
    for i in range(400):
        node = log.range("é" * 7, i, 1, node)
    scopes = ps.load(log.save("run")).to_arrow()["scope"].to_pylist()
    assert scopes[99] == "/".join(["é" * 7 + ".1"] * 100)
    assert {scope[:11] for scope in scopes[102:]} == {"…/" + "é" * 7 + ".1"}
    assert 990 < len(scopes[-1]) < 1020


def record_requests(folder, count):
    with ps.profile(folder), ps.annotate("serve"):
        for request in range(count):
            with ps.debug_info(request=request), ps.annotate("handle", size=1):
                with ps.annotate("query"):
                    pass


def test_memory_does_not_grow_with_the_recording():
    peaks_kb = []
    for count in (100_000, 600_000):
        record_requests(f"run{count}", count)
        program = f"""
            trace = ps.load("run{count}")
            trace.summary(), trace.where(request={count - 1}).summary()
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        """
        options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
        peaks_kb.append(int(python(program, env={"ASAN_OPTIONS": options}).stdout))
    assert peaks_kb[1] - peaks_kb[0] < 6000  # Six bytes for each further range.


def test_a_pass_tells_of_its_progress_and_can_be_interrupted():
    record_requests("run", 50_000)
    calls = []

    def progress(done, total):
        calls.append((done, total))
        if done and total == 100_001:
            signal.raise_signal(signal.SIGINT)

    trace = Trace.load("run", progress)
    calls.clear()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with pytest.raises(KeyboardInterrupt):
        trace.summary()
    assert calls == [(0, 100_001), (65_536, 100_001)]


@pytest.mark.parametrize("command", [["report"], ["export", "-o", "out.json"]])
def test_only_a_long_read_on_a_terminal_shows_progress(command):
    log = Log2()
    log.range("a", 0, 1)
    program = script("""
        import sys
        from profstubs import cli
        from profstubs.cli import selection
        selection._QUIET_SECONDS = float(sys.argv[1])
        cli.main(sys.argv[2:])
    """)

    def shown(seconds, open_pair):
        ours, theirs = open_pair()
        words = [sys.executable, program, str(seconds), *command, log.save("run")]
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
        os.write(theirs, b".")
        text = ""
        while not text.endswith("."):
            text += os.read(ours, 1000).decode()
        os.close(ours), os.close(theirs)
        return text

    assert f"\rReading, pass 1: 0%{' ' * 11}\r\r{' ' * 30}\r" in shown(0, pty.openpty)
    assert "Reading" not in shown(1000, pty.openpty) + shown(0, os.pipe)
