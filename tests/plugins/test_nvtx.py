"""The CUDA plugin's ranges, judged by the real Nsight Systems."""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

import profstubs as ps
from support import ROOT, Recorded, cli, python, run, script
from support.tools import inner_suite, nsys_command, under_nsys

CATEGORY, MARK, PUSH_POP, START_END, DOMAIN = 33, 34, 59, 60, 75


def events(database):
    rows = database.execute("""
        select coalesce(value, text) as name, eventType as kind, end - start as ns, *
        from NVTX_EVENTS left join StringIds on id = textId order by start
    """).fetchall()
    return [dict(row, values=json.loads(row["jsonText"] or "{}")) for row in rows]


def named(database):
    """The name and values of each range and mark."""
    kinds = (MARK, PUSH_POP, START_END)
    return [(e["name"], e["values"]) for e in events(database) if e["kind"] in kinds]


def test_ranges_arrive_with_domain_colour_and_fields_and_no_import():
    database = under_nsys(
        script("""
        library = ps.Domain("library")
        with ps.annotate("outer", color=" Red ", label="text", flag=True, tokens=128):
            with library.annotate("inner", color="#102030", ratio=0.5):
                ps.mark("checkpoint", step=7)
            ps.range_push("pushed", color=0x00FF00), ps.range_pop()
            ps.range_end(ps.range_start("started"))
            ps.counter("depth", 3)
        with ps.exclude("cuda"), ps.annotate("excluded"):
            pass
        ps.mark("checkpoint", step=0.5), ps.mark("checkpoint"), ps.mark("checkpoint", step=8)
        stubs = ps.cuda_stubs()
        stubs.range_push("direct"), stubs.range_pop()
        """)
    )
    found = {event["name"]: event for event in events(database) if event["name"]}
    assert {name: event["kind"] for name, event in found.items()} == {
        **dict.fromkeys(["outer", "inner", "pushed", "direct"], PUSH_POP),
        "library": DOMAIN,
        "checkpoint": MARK,
        "started": START_END,
    }
    assert [found[name]["color"] for name in ("outer", "inner", "pushed")] == [
        0xFFFF0000,
        0xFF102030,
        0xFF00FF00,
    ]
    assert found["outer"]["values"] == {"label": "text", "flag": "True", "tokens": 128}
    assert found["inner"]["values"] == {"ratio": 0.5}
    marks = [e for e in events(database) if e["kind"] == MARK]
    assert [e["values"].get("step") for e in marks] == [7, 0.5, None, 8]
    assert found["inner"]["domainId"] == found["library"]["domainId"] != found["outer"]["domainId"]
    assert [row[0] for row in database.execute("select doubleVal from GENERIC_EVENT_DATA")] == [3]


def test_debug_info_and_late_fields_arrive_by_name():
    program = script("""
        with ps.debug_info(request=17), ps.annotate("x", tokens=128, user="alice"):
            ps.set_fields(rows=3, tokens=64)
            with ps.debug_info(request="inner"):
                ps.mark("mark", request=0.5)
        with ps.annotate("bare"):
            ps.set_fields(rows=0)

        def suspendable(name, **late):
            with ps.debug_info(request=18), ps.annotate(name, tokens=1):
                yield ps.set_fields(**late)

        list(suspendable("unchanged", tokens=1)), list(suspendable("changed", rows=2))
    """)
    database = under_nsys(program)
    assert named(database) == [
        ("x", {"request": 17, "tokens": 64, "user": "alice", "rows": 3}),
        ("mark", {"request": 0.5, "info.request": "inner"}),
        ("bare", {"rows": 0}),
        ("unchanged", {"request": 18, "tokens": 1}),
        ("changed", {"request": 18, "tokens": 1}),
        ("changed [fields]", {"request": 18, "tokens": 1, "rows": 2}),
    ]
    *_, changed, late = events(database)
    assert changed["start"] < late["start"] < changed["end"] < late["start"] + 10**9


def test_any_mix_of_numbers_and_text_arrives_exactly():
    chance = random.Random(13)

    def value():
        text = "".join(chance.choices('ab é训🔥"\\\n%', k=chance.choice([0, 1, 2, 7, 8, 600])))
        return chance.choice(
            [text, text, chance.randrange(-(2**63), 2**63), chance.randrange(9) / 4]
        )

    keys = ["a", "b", "user name", "训", 'a"b', ""]
    sent = [{key: value() for key in keys[: chance.randint(0, 6)]} for _ in range(1500)]
    sent.append({f"key {i}": "é" * 4096 for i in range(40)})
    Path("sent.json").write_text(json.dumps(sent))
    program = script("""
        import json
        for fields in json.load(open("sent.json")):
            ps.range_push("x", **fields), ps.range_pop()
            ps.range_end(ps.range_start("x", **fields))
            ps.mark("x", **fields)
    """)
    assert named(under_nsys(program)) == [("x", fields) for fields in sent for _ in range(3)]


def test_categories_come_from_the_domain_and_a_field_of_that_name_stays_a_field():
    program = script("""
        library = ps.Domain("library")
        for category in "comm", 7, None:
            ps.Domain("library", category=category).range_push("x", category="shoes")
            library.range_pop()
        ps.Domain("library", category="comm").mark("x")
    """)
    found = events(under_nsys(program))
    [comm] = [e for e in found if e["kind"] == CATEGORY]
    sent = [e for e in found if e["name"] == "x"]
    assert comm["name"] == "comm" and {e["domainId"] for e in sent} == {comm["domainId"]}
    assert [e["category"] for e in sent] == [comm["category"], 7, None, comm["category"]]
    assert [e["values"] for e in sent] == [{"category": "shoes"}] * 3 + [{}]


def test_a_forked_child_can_use_the_names_that_its_parent_has_used():
    program = script("""
        import os, sys

        def work(n):
            with ps.Domain("library", category="io").annotate("x", n=n, a="", b="text"):
                ps.mark("mark"), ps.counter("depth", n)

        work(1)
        if not os.fork():
            work(2), sys.exit()
        os.wait()
    """)
    database = under_nsys(program, nsys_options=["--trace-fork-before-exec=true"])
    assert named(database) == [
        event for n in (1, 2) for event in [("x", {"n": n, "a": "", "b": "text"}), ("mark", {})]
    ]
    assert {row[0] for row in database.execute("select doubleVal from GENERIC_EVENT_DATA")} == {
        1,
        2,
    }


@pytest.mark.parametrize("before", ["ps.mark('parent')", "work('parent')"])
def test_a_forked_child_that_is_not_traced_is_unharmed(before):
    program = script(f"""
        import os, sys

        def work(name):
            for domain in ps, ps.Domain("library", category="io"):
                with domain.annotate(name, n=1, a="", b="text"):
                    domain.counter("depth", 1), domain.set_fields(rows=2)
                    domain.range_end(domain.range_start(name, n=1)), domain.mark(name, n=1)

        {before}
        if not os.fork():
            work("parent"), work("child"), sys.exit(7)
        ps.mark("status", n=os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    found = named(under_nsys(program))
    assert found[-1] == ("status", {"n": 7}) and "child" not in dict(found)


@pytest.mark.parametrize("options", [[], ["--nvtx-domain-include=library"]])
def test_a_thread_that_has_made_no_range_can_fork(options):
    program = script("""
        import os, threading

        def fork():
            if not os.fork():
                os._exit(7)
            statuses.append(os.waitstatus_to_exitcode(os.wait()[1]))

        library, statuses = ps.Domain("library"), []
        library.mark("before")
        thread = threading.Thread(target=fork)
        thread.start(), thread.join()
        library.mark("status", n=statuses[0])
    """)
    database = under_nsys(program, nsys_options=["--trace-fork-before-exec=true", *options])
    assert named(database) == [("before", {}), ("status", {"n": 7})]


@pytest.mark.parametrize(
    ("option", "kept"),
    [("include=a", "a"), ("include=default", "d"), ("exclude=default", "ab"), ("exclude=a", "bd")],
)
def test_a_filter_on_domains_keeps_the_others(option, kept):
    program = script("""
        for name, domain in ("a", ps.Domain("a", category="io")), ("b", ps.Domain("b")), ("d", ps):
            with domain.annotate(name, n=1):
                domain.range_end(domain.range_start(name, n=1)), domain.counter(name, ord(name))
    """)
    database = under_nsys(program, nsys_options=[f"--nvtx-domain-{option}"])
    assert named(database) == [(name, {"n": 1}) for name in kept for _ in range(2)]
    counted = database.execute("select doubleVal from GENERIC_EVENT_DATA")
    assert [chr(int(row[0])) for row in counted] == list(kept)


def test_a_tool_that_cannot_be_loaded_is_not_attached():
    source = "from profstubs_cuda import nvtx; assert not nvtx.is_attached()"
    python(source, env={"NVTX_INJECTION64_PATH": "absent.so"})


def test_an_interrupt_leaves_no_range_open():
    found = events(under_nsys(Path(__file__).with_name("interrupted.py")))
    ranges = [e for e in found if e["kind"] in (PUSH_POP, START_END)]
    [last] = [e["start"] for e in found if e["name"] == "last"]
    assert len(ranges) > 6 and all(e["end"] and e["end"] < last for e in ranges)


def test_the_manuals_query_picks_out_the_ranges_of_one_request():
    service = ROOT / "examples/service.py"
    [query] = re.findall(r"```sql.*\n([^`]*)", (ROOT / "docs/backends.md").read_text())
    found = under_nsys(service).execute(query).fetchall()
    cli("run", "-o", "run", service)
    recorded = [r.name for r in ps.load("run").ranges() if r.info.get("request") == 17]
    assert [row["name"] for row in found] == recorded == ["handle", "tokenize", "stream"]
    assert found[0]["ms"] > found[1]["ms"] + found[2]["ms"] + 8 and found[2]["ms"] > 4


def test_work_given_to_pools_carries_its_context_with_no_recording():
    program = script("""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

        def work():
            ps.mark("work")

        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            with ThreadPoolExecutor(1) as threads, ProcessPoolExecutor(1, spawn) as processes:
                for request, pool in enumerate([threads, threads, processes, processes]):
                    with ps.debug_info(request=request), ps.annotate("submit"):
                        pool.submit(work).result()
    """)
    found = [values for name, values in named(under_nsys(program)) if name == "work"]
    assert found == [{"request": request} for request in range(4)]


def test_a_capture_can_wait_for_a_range_with_fields():
    program = script("""
        for name in "before", "wanted", "after":
            with ps.annotate(name, step=1), ps.annotate(f"inside {name}", user="alice"):
                pass
    """)
    options = ["--capture-range=nvtx", "--nvtx-capture=wanted", "--capture-range-end=stop"]
    found = dict(named(under_nsys(program, nsys_options=options)))
    assert found == {"wanted": {"step": 1}, "inside wanted": {"user": "alice"}}


def test_interleaved_tasks_and_generators_get_their_own_durations():
    found = {e["name"]: e for e in events(under_nsys(Path(__file__).with_name("interleaved.py")))}
    clocks = json.loads(Path("clocks.json").read_text())
    assert len(clocks) == 1000
    for name, (least, most) in clocks.items():  # Nsight has a clock of its own.
        assert (
            found[name]["kind"] == START_END and least * 0.999 <= found[name]["ns"] <= most * 1.001
        )
    assert (found["held"]["kind"], found["consumer"]["kind"]) == (START_END, PUSH_POP)
    assert found["held"]["end"] + 49e6 < found["consumer"]["end"]


def test_the_demo_shows_the_same_ranges_as_in_our_recorder():
    demo = [ROOT / "examples/index_stdlib.py", "--files", "20"]
    cli("run", "-o", "run", *demo)
    in_nsys = Counter(e["name"] for e in events(under_nsys(*demo)) if e["kind"] == PUSH_POP)
    assert in_nsys == Counter(Recorded("run").names)


def test_awkward_text_and_values_raise_nothing():
    program = script(r"""
        import warnings
        warnings.simplefilter("error")
        for name in ["a\0b", "\ud800", "🔥训练", "x" * 2**20]:
            with ps.annotate(name, a=2**63, b=float("nan"), c=name, color="no such colour"):
                pass
    """)
    names, values = zip(*named(under_nsys(program)), strict=True)
    assert values == tuple({"a": 2**63, "b": "nan", "c": name} for name in names)
    assert names[:3] == ("a\\x00b", "\\ud800", "🔥训练") and names[3].endswith("characters]")


def test_endless_names_all_arrive_and_our_memory_is_bounded():
    program = script("""
        import sys
        for i in range(50 * 4096):  # Caches fill and empty at that interval.
            with ps.annotate(f"name {i}", n=i):
                if i == 2 * 4096 - 1:
                    before = sys.getallocatedblocks()
        open("growth", "w").write(str(sys.getallocatedblocks() - before))
    """)
    [(count,)] = under_nsys(program).execute("select count(distinct textId) from NVTX_EVENTS")
    assert count == 50 * 4096 and int(Path("growth").read_text()) < 1000


def test_domains_past_the_first_thousand_share_one_and_take_no_memory():
    program = script("""
        import sys
        for i in range(12_000):
            with ps.Domain(f"domain {i}").annotate("work"):
                if i == 11_999 - 2 * 4096:  # Caches fill and empty at that interval.
                    before = sys.getallocatedblocks()
        open("growth", "w").write(str(sys.getallocatedblocks() - before))
        ps.Domain("domain 0").mark("old"), ps.mark("default")
    """)
    found = events(under_nsys(program))
    domains = {e["domainId"]: e["name"] for e in found if e["kind"] == DOMAIN}
    expected = [f"domain {i}" for i in range(1000)]
    expected += ["(not among the first 1000 domains)"] * 11_000 + ["domain 0", None]
    assert [domains.get(e["domainId"]) for e in found if e["kind"] in (PUSH_POP, MARK)] == expected
    assert int(Path("growth").read_text()) < 1000


def test_it_conforms_under_nsys():
    assert (
        " passed" in run(*nsys_command("out"), sys.executable, *inner_suite("nvtx_suite.py")).stdout
    )


def test_with_no_tool_and_no_driver_it_says_so():
    done = python(
        """
        import sys, profstubs_cuda
        assert not {"nvtx", "pynvml", "cuda.bindings"} & set(sys.modules)
        stubs = ps.cuda_stubs()
        stubs.range_push("a"), stubs.mark("b"), stubs.range_pop()
        stubs.record()
        """,
        status=1,
    )
    no_driver = "CUDA used in profiler but not enabled. No NVIDIA driver"
    assert (no_driver if ps.cuda_stubs().untimed_reason() else "no CUDA context") in done.stderr


def test_the_ranges_of_overlapping_greenlets_arrive_whole():
    program = script("""
        import gevent

        def job(name, seconds):
            with ps.annotate(name):
                gevent.sleep(seconds)

        with ps.annotate("main"):
            gevent.joinall([gevent.spawn(job, "short", 0.02), gevent.spawn(job, "long", 0.05)])
    """)
    found = [e for e in events(under_nsys(program)) if e["name"]]
    assert [e["name"] for e in found] == ["main", "short", "long"]
    assert found[0]["ns"] >= found[2]["ns"] > 45e6 and found[1]["ns"] > 15e6


def test_sources_reach_nsys_from_a_program_that_never_imports_profstubs(monkeypatch):
    monkeypatch.setenv("PROFSTUBS_SOURCES", "auto")
    Path("unaware.py").write_text(
        "import gc, time\n"
        "def tiny(): pass\n"
        "def work():\n"
        "    for _ in range(5000): tiny()\n"
        "    time.sleep(0.01), gc.collect()\n"
        "work(), work()\n"
        "import colorsys\n"
    )
    found = events(under_nsys(Path("unaware.py")))
    counts = Counter(event["name"] for event in found)
    assert (counts["work"], counts["import colorsys"], counts["retired tiny"]) == (2, 1, 1)
    assert counts["gc"] >= 2 and all(e["ns"] >= 10**7 for e in found if e["name"] == "work")
