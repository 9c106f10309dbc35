"""The CUDA plugin's ranges, judged by the real Nsight Systems."""

import json
import sys
from collections import Counter
from pathlib import Path

import profstubs as ps
from support import ROOT, Recorded, cli, python, run, script
from support.tools import inner_suite, nsys_command, under_nsys

MARK, PUSH_POP, START_END, DOMAIN = 34, 59, 60, 75


def events(database):
    rows = database.execute("""
        select coalesce(value, text) as name, eventType as kind, end - start as ns, *
        from NVTX_EVENTS left join StringIds on id = textId order by start
    """).fetchall()
    return [dict(row) for row in rows]


def test_ranges_arrive_with_domain_colour_and_payload_and_no_import():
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
    assert (found["outer"]["int64Value"], found["inner"]["doubleValue"]) == (128, 0.5)
    marks = [e for e in events(database) if e["kind"] == MARK]
    assert [e["int64Value"] or e["doubleValue"] for e in marks] == [7, 0.5, None, 8]
    assert found["inner"]["domainId"] == found["library"]["domainId"] != found["outer"]["domainId"]
    assert [row[0] for row in database.execute("select doubleVal from GENERIC_EVENT_DATA")] == [3]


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
            with ps.annotate(name, a=2**63, b=float("nan"), color="no such colour"):
                pass
    """)
    names = [event["name"] for event in events(under_nsys(program))]
    assert names[:3] == ["a\\x00b", "\\ud800", "🔥训练"] and names[3].endswith("characters]")


def test_a_million_names_all_arrive_and_our_memory_is_bounded():
    program = script("""
        import sys
        for i in range(1_000_000):
            with ps.annotate(f"name {i}"):
                if i == 10_000:
                    before = sys.getallocatedblocks()
        open("growth", "w").write(str(sys.getallocatedblocks() - before))
    """)
    [(count,)] = under_nsys(program).execute("select count(distinct textId) from NVTX_EVENTS")
    assert count == 1_000_000 and int(Path("growth").read_text()) < 1000


def test_domains_past_the_first_thousand_share_one_and_take_no_memory():
    program = script("""
        import sys
        for i in range(12_000):
            with ps.Domain(f"domain {i}").annotate("work"):
                if i == 6000:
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
