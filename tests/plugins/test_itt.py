import json
import re
import sys
from pathlib import Path

import pytest

from support import python, run
from support.tools import inner_suite, reference_collector, timing_collector


def attached(collector, **more):
    pytest.importorskip("ittapi")
    return {"INTEL_LIBITTNOTIFY64": collector, "INTEL_LIBITTNOTIFY_LOG_DIR": Path.cwd(), **more}


def logged_calls():
    return [line.split("\t") for line in Path("calls").read_text().splitlines()]


def test_intels_collector_gets_tasks_marks_and_pauses_with_no_import():
    python(
        """
        with ps.annotate("outer"), ps.Domain("library").annotate("inner"):
            ps.mark("checkpoint")
        import profstubs_itt
        profstubs_itt.pause(), profstubs_itt.resume()
        """,
        env=attached(reference_collector()),
    )
    [log] = Path().glob("libittnotify_refcol_*.log")
    calls = re.findall(
        r"__itt_(task_\w+|pause|resume)\(.*?(?:domain=(\w+)(?: \w+=(\w+))?.*)?$",
        log.read_text(),
        re.M,
    )
    assert [" ".join(filter(None, call)) for call in calls] == [
        "task_begin profstubs outer",
        "task_begin library inner",
        "task_begin profstubs checkpoint",
        "task_end profstubs",
        "task_end library",
        "task_end profstubs",
        "pause",
        "resume",
    ]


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


def test_nothing_leaks_and_names_are_bounded():
    python(
        """
        import resource
        from profstubs_itt import stubs
        stubs.MAX_NAMES = 1000

        def peak_kb(rounds):
            for i in range(rounds):
                with ps.annotate(f"name {i}"):
                    ps.mark("mark"), ps.range_end(ps.range_start("overlapped"))
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        before = peak_kb(10_000)
        assert peak_kb(300_000) - before < 2000
        """,
        env=attached(timing_collector()),
    )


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
    for kind in ("begin", "end"):
        assert [call[3] for call in logged_calls() if call[0] == kind] == expected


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
        ("import sys; sys.modules['ittapi'] = None", {}, "x86-64 Linux and Windows only"),
    ],
)
def test_it_says_why_it_is_off(preamble, env, reason):
    pytest.importorskip("ittapi")
    source = f"{preamble}\nimport profstubs_itt as itt\nitt.pause(), ps.mark('m')\n"
    source += "print(ps.backends())"
    assert reason in python(source, env=env).stdout
