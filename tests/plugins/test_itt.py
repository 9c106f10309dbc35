import json
import re
import struct
import sys
from collections import Counter
from pathlib import Path

import pytest

from support import MS, RSS, measures_memory, python, run
from support.tools import attached, inner_suite, reference_collector, timing_collector


def logged_calls():
    return [line.split("\t") for line in Path("calls").read_text().splitlines()]


def test_intels_collector_gets_tasks_numbers_counters_and_pauses_with_no_import():
    python(
        """
        with ps.annotate("outer", tokens=-128):
            with ps.debug_info(ratio=0.5), ps.Domain("library").annotate("inner"):
                ps.counter("depth", 2.5)
        import profstubs_itt
        profstubs_itt.pause(), profstubs_itt.resume()
        """,
        env=attached(reference_collector()),
    )
    [log] = Path().glob("libittnotify_refcol_*.log")
    calls = re.findall(
        r"__itt_(task_\w+|metadata_add|counter_set\w+|pause|resume)\(.*", text := log.read_text()
    )
    assert calls == [
        *("task_begin", "metadata_add", "task_begin", "metadata_add", "counter_set_value_v3"),
        *("task_end", "task_end", "pause", "resume"),
    ]
    assert re.findall(r"task_begin.* domain=(\w+) name=(\w+)", text) == [
        ("profstubs", "outer"),
        ("library", "inner"),
    ]
    assert re.findall(r"metadata\[\]=(.*);", text) == ["-128", "0.500000"]
    # It prints any counter's bits as an integer. Type 8 is double.
    [bits] = struct.unpack("Q", struct.pack("d", 2.5))
    assert "name=depth, domain=profstubs, type=8" in text
    assert f"counter_name=depth counter_value={bits}" in text and "WARN" not in text


def test_fields_and_debug_info_are_metadata_of_tasks_and_markers():
    python(
        r"""
        with ps.debug_info(request=17), ps.annotate("x", ratio=0.5, user="alicé %s\0"):
            ps.set_fields(rows=3, ratio=0.5)
            ps.mark("checkpoint", empty="")

        def suspendable():
            with ps.annotate("held", tokens=1):
                yield ps.set_fields(tokens=None)

        list(suspendable()), ps.mark("bare")
        """,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    ids = {"0-0": ""}
    calls = [
        " ".join(filter(None, [call, ids.setdefault(id, f"#{len(ids)}"), name]))
        for call, _, _, _, id, name in logged_calls()
    ]
    assert calls == [
        *("thread MainThread", "begin x", "metadata ratio=0.5"),
        *("metadata user='alicé %s\\x00'", "metadata request=17"),
        *("id_create #1", "marker #1 checkpoint", "metadata #1 empty=''"),
        *("metadata #1 request=17", "id_destroy #1", "metadata rows=3", "end"),
        *("id_create #2", "begin_overlapped #2 held", "metadata #2 tokens=1"),
        *("metadata #2 tokens='None'", "end_overlapped #2", "id_destroy #2", "marker bare"),
    ]


@pytest.mark.parametrize("owner", ["goes on", "exits later", "exits first", "is the main thread"])
def test_a_task_ends_on_its_own_thread_with_the_time_at_which_its_range_ended(owner):
    done = python(
        """
        import sys, time
        from concurrent.futures import ThreadPoolExecutor

        pool, case = ThreadPoolExecutor(1), sys.argv[1]
        there, here = lambda call: pool.submit(call).result(), lambda call: call()
        begins, ends = (here, there) if case == "is the main thread" else (there, here)
        times = [time.monotonic_ns()]
        handle = begins(lambda: ps.range_start("moved", n=1))
        times.append(time.monotonic_ns())
        if case == "exits first":
            pool.shutdown()
        time.sleep(0.02)
        times.append(time.monotonic_ns())
        ends(lambda: ps.range_end(handle))
        print(*times, time.monotonic_ns())
        time.sleep(0.1)
        if case == "goes on":
            there(lambda: ps.mark("next"))
        """,
        owner,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    calls = [call for call in logged_calls() if "overlapped" in call[0] or call[0] == "marker"]
    if owner == "goes on":
        assert calls.pop()[0] == "marker"
    assert len(calls) == (4 if owner == "exits first" else 2)
    for begin, end in zip(calls[::2], calls[1::2], strict=True):
        assert (begin[0], end[0], begin[5]) == ("begin_overlapped", "end_overlapped", "moved")
        assert begin[2:5] == end[2:5]  # Thread, domain and id.
        assert ["metadata", begin[4], "n=1"] in [[c[0], *c[4:]] for c in logged_calls()]
    times, slack_ns = list(map(int, done.stdout.split())), 5 * MS
    assert times[0] <= int(calls[0][1]) <= times[1]
    assert times[2] <= int(calls[-1][1]) <= times[3] + slack_ns
    assert len(calls) == 2 or abs(int(calls[2][1]) - int(calls[1][1])) < slack_ns


def test_the_range_of_an_idle_daemon_thread_is_sent_whole_by_the_thread_that_ends_it():
    done = python(
        """
        import queue, threading, time

        handles, times = queue.SimpleQueue(), [time.monotonic_ns()]
        work = lambda: (handles.put(ps.range_start("moved", n=1)), time.sleep(1000))
        threading.Thread(target=work, daemon=True).start()
        handle = handles.get()
        times.append(time.monotonic_ns())
        time.sleep(0.05)
        ps.range_end(handle)
        print(*times)
        """,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    begin, data, end = [c for c in logged_calls() if "overlapped" in c[0] or c[0] == "metadata"]
    assert (begin[5], data[5], end[0]) == ("moved", "n=1", "end_overlapped")
    assert begin[2:5] == end[2:5]  # Thread, domain and id.
    earliest, latest = map(int, done.stdout.split())
    assert earliest - 5 * MS <= int(begin[1]) <= latest + 5 * MS <= int(end[1]) - 45 * MS


def test_an_interrupt_leaves_no_task_open():
    program = Path(__file__).with_name("interrupted.py")
    run(sys.executable, program, env=attached(timing_collector(), COLLECTOR_LOG="calls"))
    count = Counter(call[0] for call in logged_calls())
    assert count["begin"] == count["end"] > 5
    assert count["begin_overlapped"] == count["end_overlapped"] > 5


def test_a_forked_child_ends_none_of_its_parents_tasks():
    python(
        """
        import os, sys
        handle = ps.range_start("parent's")
        if not os.fork():
            ps.range_end(handle), ps.range_end(ps.range_start("child's")), sys.exit()
        os.wait(), ps.range_end(handle)
        """,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    calls = [(call[0][:3], call[2]) for call in logged_calls() if "overlapped" in call[0]]
    (_, parent), (_, child) = calls[:2]
    assert calls == [("beg", parent), ("beg", child), ("end", child), ("end", parent)]


def test_interleaved_tasks_are_overlapped_tasks_with_their_own_durations():
    program = Path(__file__).with_name("interleaved.py")
    run(sys.executable, program, env=attached(timing_collector(), COLLECTOR_LOG="calls"))
    begun, durations = {}, {}
    for call, ns, _, _, task, name in logged_calls():
        if call == "begin_overlapped":
            assert task not in begun
            begun[task] = name, int(ns)
        elif call == "end_overlapped":
            name, start = begun.pop(task)
            durations[name] = int(ns) - start
    clocks = json.loads(Path("clocks.json").read_text())
    assert durations.keys() == {*clocks, "held"} and not begun
    assert all(least <= durations[name] <= most for name, (least, most) in clocks.items())


def test_each_thread_is_named_once():
    python(
        """
        import threading
        work = ps.annotate("work")(lambda: None)
        work(), work()
        threading.Thread(target=work, name="loader").start()
        """,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    threads = {call[2]: call[5] for call in logged_calls() if call[0] == "thread"}
    assert [threads[call[2]] for call in logged_calls() if call[0] == "begin"] == [
        "MainThread"
    ] * 2 + ["loader"]
    assert sum(call[0] == "thread" for call in logged_calls()) == 2


@measures_memory
def test_nothing_leaks():
    python(
        RSS
        + """
from concurrent.futures import ThreadPoolExecutor

def size_after(rounds):
    for i in range(rounds):
        with ps.debug_info(request=i), ps.annotate("plain", user=f"user {i}"):
            ps.mark("mark"), ps.counter("depth", i), ps.set_fields(rows=i)
            ps.range_end(ps.range_start("overlapped")), ps.range_start("never ended")
        if i % 1000 == 0:
            pool.submit(list, map(ps.range_end, [ps.range_start("moved") for _ in range(1000)]))
    return rss_mb()

with ThreadPoolExecutor(1) as pool:
    before = size_after(20_000)
    assert (growth := size_after(200_000) - before) < 3, growth  # 16 bytes a round.
""",
        env=attached(timing_collector()),
    )


def test_names_and_counters_past_the_limit_share_one_and_keys_keep_theirs():
    python(
        """
        for i in range(50_002):
            ps.mark(f"{i:x}")
        for i in range(1002):
            ps.counter(f"c{i}", i)
        ps.mark("0", new_key=1)
        """,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    names = [call[5] for call in logged_calls() if call[0] in ("marker", "metadata")]
    assert names[-5:] == ["c34f", *["(not among the first 50000 names)"] * 2, "0", "new_key=1"]
    [log] = Path().glob("libittnotify_refcol_*.log")
    counters = re.findall(r"counter_name=(.*) counter_value", log.read_text())
    assert counters[-3:] == ["c999", *["(not among the first 1000 counters)"] * 2]


def test_domains_past_the_first_thousand_share_one_and_take_no_memory():
    python(
        """
        import sys
        for i in range(12_000):
            with ps.Domain(f"domain {i}").annotate("work"):
                if i == 6000:
                    before = sys.getallocatedblocks()
        growth = sys.getallocatedblocks() - before
        ps.Domain("domain 0").mark("old"), ps.mark("default")
        assert growth < 1000, growth
        """,
        env=attached(timing_collector(), COLLECTOR_LOG="calls"),
    )
    expected = [f"domain {i}" for i in range(1000)]
    expected += ["(not among the first 1000 domains)"] * 11_000 + ["domain 0", "profstubs"]
    assert [call[3] for call in logged_calls() if call[0] in ("begin", "marker")] == expected
    assert [call[3] for call in logged_calls() if call[0] == "end"] == expected[:-2]


def test_it_conforms():
    assert (
        " passed"
        in run(
            sys.executable, *inner_suite("itt_suite.py"), env=attached(reference_collector())
        ).stdout
    )


@pytest.mark.parametrize(
    ("preamble", "env", "reason"),
    [
        ("pass", {}, "No collector is attached"),
        ("pass", {"INTEL_LIBITTNOTIFY64": "absent.so"}, "a collector that can be loaded"),
        ("import sys; sys.modules.update(ittapi=None, pyitt=None)", {}, "x86-64 Linux only"),
    ],
)
def test_it_says_why_it_is_off(preamble, env, reason):
    source = f"{preamble}\nimport profstubs_itt as itt\nitt.pause(), ps.mark('m')\n"
    source += "print(ps.backends())"
    assert reason in python(source, env=env).stdout
