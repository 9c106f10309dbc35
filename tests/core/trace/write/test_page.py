"""What is in the page's file. tests/page opens it in a browser."""

import html
import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from subprocess import TimeoutExpired

import pytest

import profstubs as ps
from profstubs.errors import TraceError
from profstubs.trace.analyse.survey import Survey
from profstubs.trace.read.recording import Recording
from support import MS, cli, refused, script
from support.logs import Kind, Log2, random_recording
from support.service_log import runs, service

FIGURES = {"wait": "waiting_ns", "device": "device_us", "open": "unfinished", "err": "errors"}


def data_in(text):
    return json.loads(re.search('id="data">(.*?)</script>', text)[1])


def exported(trace, **options):
    trace.export("page.html", **options)
    return data_in(Path("page.html").read_text())


def by_path(table):
    found, above = {}, []
    for row in table["rows"]:
        above[row["depth"] :] = [row["name"]]
        found["/".join(above)] = row
    return found


def texts(lines):
    return [line["text"] for line in lines]


@pytest.mark.parametrize("seed", range(12))
def test_the_figures_are_those_of_the_json_report(seed):
    whole = ps.load(random_recording(seed, Log2, "run", size=300, waits=True))
    for trace in (whole, whole.where(request=1)):
        table = exported(trace)["tree"]
        titles, rows = [column["title"] for column in table["columns"]], by_path(table)
        reported = {row["path"]: row for row in trace.to_dict(depth=200)["rows"]}
        assert rows.keys() == reported.keys()
        for path, row in reported.items():
            row["self_ns"] = row["least_self_ns"] if row["self_ns"] is None else row["self_ns"]
            wanted = [row[FIGURES.get(t, t if t == "calls" else f"{t}_ns")] for t in titles[:-1]]
            assert rows[path]["figures"] == [*wanted, round(row["share"] or 0, 4)]


@pytest.mark.parametrize("seed", range(6))
def test_distributions_and_the_slowest_agree_with_the_ranges(seed):
    folder = random_recording(seed, Log2, "run", size=600)
    durations = defaultdict(list)
    for each in ps.load(folder).ranges():
        if each.duration_ns is not None:
            durations[re.sub(r"\.\d+", "", each.scope)].append(each.duration_ns)
    survey, slowest = Survey(Recording(folder), [], [], None, 5000), defaultdict(list)
    for branch, waterfall in survey.waterfalls():
        slowest[branch.rows[0].path].append(waterfall.bars[0].duration_ns)
        assert waterfall.left_out >= 0
    assert any(branch.counts for branch in survey.tree) and slowest
    for branch in survey.tree:
        own, edges = durations[path := branch.rows[0].path], branch.edges_ns
        bins = pairwise(edges)
        assert branch.counts == [sum(low <= ns < high for ns in own) for low, high in bins]
        assert sum(branch.counts) == (len(own) if len(set(own)) > 1 else 0)
        assert slowest[path] == sorted(own, reverse=True)[: len(slowest[path])]


def test_a_waterfall_keeps_the_longest_of_very_many_and_counts_the_rest():
    log = Log2()
    main = log.range("main", 0, 1000 * MS)
    for i in range(1000):
        step = log.range("step", i * MS, MS // 2 + (i % 100 == 50) * MS // 4, main)
        log.range("inner", i * MS, 10, step)
    [instance] = by_path(exported(ps.load(log.save("run")))["tree"])["main"]["slowest"]
    assert [bar["duration"] for bar in instance["bars"]].count("750µs") == 10
    *bars, rest = instance["bars"]
    assert f"Not shown: {2001 - len(bars):,} of" in instance["where"]
    assert (len(bars), rest["name"], rest["duration"]) == (13, "the rest inside it", "494ms")
    assert instance["where"].endswith("which cover 494ms.")
    assert sum(end - start for start, end in rest["gaps"]) == pytest.approx(0.99, abs=0.005)


def test_what_is_not_shown_is_counted_under_the_bar_that_it_lies_in():
    log = Log2()
    loop = log.range("loop", 0, 600 * MS, main := log.range("main", 0, 1000 * MS))
    for i in range(300):
        log.range("query", 2 * i * MS, MS, loop)
    log.range("render", 600 * MS, 300 * MS, main)
    [instance] = by_path(exported(ps.load(log.save("run")))["tree"])["main"]["slowest"]
    last = [(bar["name"], bar["depth"], bar["duration"]) for bar in instance["bars"][-2:]]
    assert last == [("the rest inside it", 2, "290ms"), ("render", 1, "300ms")]


def test_the_pauses_of_a_generator_are_not_taken_for_ranges_inside_it():
    source = """
        import time
        def numbers(): yield 1; yield 2
        for _ in numbers(): time.sleep(0.05)
    """
    cli("run", "--auto", "-o", "run", script(source))
    [instance] = by_path(exported(ps.load("run"))["tree"])["<module>/numbers"]["slowest"]
    assert [bar["name"] for bar in instance["bars"]] == ["numbers"]


def test_a_process_has_one_style_in_all_counters():
    for pid, counters in ((1, "a"), (2, "ab"), (3, "b")):
        log = Log2(pid=pid, token=pid << 40)
        for name in counters:
            log.counter(name, 0, 1.0)
        log.save("run")
    charts = exported(ps.load("run"))["charts"]
    assert [[line["style"] for line in chart["lines"]] for chart in charts] == [[0, 1], [1, 2]]


def test_a_notebook_gets_its_own_title_advice_and_height():
    log = Log2()
    log.note(Kind.PROCESS, "name", "ipykernel_launcher.py")
    empty = ps.load(log.save("empty"))
    assert "profstubs run --auto" in exported(empty)["advice"]
    framed = empty._repr_html_()
    assert "<h1>Notebook</h1>" in framed and "`%%profstubs --auto`" in framed
    assert "height:460px" in framed and "height:720px" in ps.load(service())._repr_html_()


def test_a_renamed_range_has_no_tone_and_an_interval_has_both_ends():
    for side, name, ms in (("before", "old", 4), ("after", "new", 16)):
        Path(side).mkdir()
        for run in range(5):
            log, query_ns = Log2(), ms * MS * (10 + run) // 10
            main = log.range("main", 0, query_ns + 30 * MS)
            for i, each in enumerate((name, "a", "b")):
                log.range(each, i * 10 * MS, 9 * MS, main)
            log.range("query", 30 * MS, query_ns, main)
            log.save(f"{side}/{run}")
    for diff in (ps.diff("before/0", "after/0"), ps.diff("before", "after")):
        rows, text = by_path(exported(diff)["tree"]), diff.render()
        for row in (rows["main/old"], rows["main/new"]):
            assert row["cells"][0] in ("new", "gone") and "tone" not in json.dumps(row)
        styled = [text.plain[span.start : span.end] for span in text.spans if span.style]
        assert not any(re.search("new|gone", line) for line in styled)
    [change] = [row.total_ns for row in diff.rows() if row.name == "query"]
    interval = f"{100 * change.low:+.0f}..{change.high:+.0%}"
    assert interval in text.plain and interval in rows["main/query"]["cells"]
    assert rows["main/query"]["tone"] == "worse"


def test_a_linked_batch_is_in_the_waterfall_of_each_request_and_once_in_theirs():
    log = Log2()
    main = log.range("main", 0, 100)
    requests = [log.range("request", 1 + i, 90, main, True) for i in range(2)]
    batch = log.range("batch", 10, 50, main)
    for request in requests:
        log.link(batch, request)
    rows = by_path(exported(ps.load(log.save("run")))["tree"])
    for instance in rows["main/request"]["slowest"]:
        assert [bar.get("isLinked") for bar in instance["bars"]] == [None, True]
    names = [bar["name"] for bar in rows["main"]["slowest"][0]["bars"]]
    assert names == ["main", "request", "request", "batch"]


def test_the_number_of_walks_does_not_grow_with_the_names():
    log, starts = Log2(), []
    for i in range(300):
        log.range(f"name {i % 100}", i * 10, 1 + i % 7)
    trace = ps.load(log.save("run"))
    trace.export("page.html", lambda done, total: starts.append(done == 0))
    assert sum(starts) == 3


def test_the_sentences_of_the_text_report_are_on_the_page():
    log = Log2()
    log.range("hang", 0, None, request=3)
    log.mark("start", 1)
    log.last.dropped[0] = 5
    service("run")
    log.token, log.pid = 9 << 40, 99
    trace = ps.load(log.save("run"))
    data = exported(trace)
    said = texts(data["findings"] + data["caveats"]) + [c["caption"] for c in data["charts"]]
    sentences = trace.summary(width=500).split("\n\n", 2)[2].splitlines()
    assert sorted(said) == sorted(line.strip() for line in sentences if line)
    assert len(said) >= 8


def test_no_message_of_an_error_is_in_the_file_and_neither_is_its_folder():
    folder = Path("private-folder").absolute()
    with ps.profile(folder):
        try:
            with ps.annotate("query"):
                raise KeyError("hunter2 is the password")
        except KeyError as error:
            said = f"gave up, as {error}"
            with ps.debug_info(why=said), ps.annotate("retry", cause=error, kind="SELECT"):
                ps.mark(said)
            with ps.annotate("log", last_error="hunter3", tried=[OSError("hunter4")], errors=2):
                pass
            with ps.annotate("test", error="Failed: hunter5", exc="Timeout"):
                pass
            with ps.debug_info(why=said):
                ps.range_push("hang")
    ps.range_pop()
    ps.load(folder).export("page.html")
    text = Path("page.html").read_text()
    assert not re.search("hunter|private-folder", text)
    for kept in ("Errors: KeyError (1)", "kind=SELECT", "errors=2", "error=Failed", "exc=Timeout"):
        assert kept in text
    assert "why=gave up, as (message withheld)" in text


def test_messages_are_cut_from_names_from_later_lines_and_from_the_repr_of_any_class():
    class Denied(Exception):
        pass

    with ps.profile("run"):
        for message in ("login failed at /a/hunter1\n  password hunter2", "connect"):
            with suppress(RuntimeError), ps.annotate("connect"):
                raise RuntimeError(message)
        name = "retry after login failed at /a/hunter1"
        with ps.annotate("log", line="password hunter2", result=Denied(403, "hunter3")):
            ps.set_fields(run=repr(TimeoutExpired(["sh", "hunter4"], 1)), price="Decimal('1.5')")
            with ps.annotate(name):
                ps.counter(name, 1)
                time.sleep(0.01)
        for each in ("outer" * 50, name, "hang"):
            ps.range_push(each)
    for _ in range(3):
        ps.range_pop()
    rows = by_path(exported(ps.load("run"))["tree"])
    text = Path("page.html").read_text()
    assert "hunter" not in text and "Decimal" in text and "1.5" in text
    assert {"connect", "log/retry after (message withheld)"} <= rows.keys()
    assert "result=Denied (message withheld) run=TimeoutExpired (message withheld)" in text


def test_long_names_and_values_stay_within_the_size():
    log, odd = Log2(), "<\U000e0001" * 90
    info = {f"{key}{odd}": odd for key in range(3)}
    for i in range(1800):
        outer = log.range(f"{i}{odd}", i * 100, 99 - i % 50, **info if i < 300 else {})
        log.range(odd, i * 100, 9, outer)
        log.counter(f"{i % 40}{odd}", i * 100, float(i))
    trace = ps.load(log.save("run"))
    data = exported(trace)
    assert 3_000_000 < Path("page.html").stat().st_size <= 5_000_000
    rows = data["tree"]["rows"]
    assert f"{3600 - len(rows):,} rows left out" in texts(data["caveats"])[0]
    assert rows[0]["figures"][1] == 99 and "slowest" in rows[0]
    assert len(trace._repr_html_().encode()) <= 400_000


def test_the_command_selects_and_the_page_says_so():
    selection = ["--where", "request>=7", "--from", "1s", "--to", "2s", "--min-duration", "3ms"]
    done = cli("export", service(), "-o", "Page.HTML", *selection, "--depth", "2")
    assert done.stderr == "profstubs: wrote Page.HTML\n"
    text = Path("Page.HTML").read_text()
    assert "where 1.00s<=start<2.00s and request>=7 and duration>=3.00ms" in html.unescape(text)
    rows = by_path(data_in(text)["tree"])
    assert {path: row["figures"][0] for path, row in rows.items()} == {
        "handle": 3,
        "handle/query": 3,
    }
    assert "request=6" not in text


def test_depth_bounds_the_waterfalls_too():
    data = exported(ps.load(service()), depth=2)
    assert "connect" not in json.dumps(data) and "query" in json.dumps(data["tree"]["rows"][0])
    assert "1 row left out: those below level 2" in texts(data["caveats"])[0]


def test_ranks_side_by_side_have_the_figures_of_by_rank():
    trace = ps.load(service(ranks=3))
    data = exported(trace)
    reported = [row for row in trace.to_dict(by="rank")["rows"] if row["path"] == "handle/query"]
    wanted = [row[figure] for figure in ("total_ns", "self_ns", "calls") for row in reported]
    assert by_path(data["sideBySide"])["handle/query"]["figures"] == wanted
    assert texts(data["findings"])[0].startswith("Uneven: rank=2 spends")


def test_a_counter_keeps_its_spike_among_many_samples_and_survives_what_is_no_number():
    log = Log2()
    for i in range(5000):
        log.counter("depth", i * MS, {2500: 100.0, 10: float("nan")}.get(i, 1.0))
    log.counter("odd", 0, float("inf"))
    log.note(Kind.PROCESS, "name", "app.py")
    depth, odd = exported(ps.load(log.save("run")))["charts"]
    [line] = depth["lines"]
    assert (depth["x"], depth["y"], odd["lines"]) == (["0.000s", "4.999s"], ["1", "100"], [])
    assert [round(place, 1) for place, *_, most in line["points"] if most] == [0.5]


def test_diff_writes_the_page_and_still_prints_and_fails():
    before, after = runs("before", query_ms=4), runs("after", query_ms=8)
    done = cli("diff", before, after, "-o", "page.html", "--fail-above", "10%", status=3)
    data = data_in(Path("page.html").read_text())
    assert "profstubs: wrote page.html" in done.stderr
    outcome, finding = data["findings"]
    assert outcome["text"] == "--fail-above 10% failed, because of handle/query."
    assert finding["text"] in done.stdout
    assert data["tree"]["rows"][finding["row"]]["name"] == "query"
    for sides, said in (((after, before), "passed"), (("before/0", after), "cannot decide")):
        assert said in exported(ps.diff(*sides), fail_above=0.1)["findings"][0]["text"]
    assert ".html" in refused("diff", before, after, "-o", "page.json")
    assert "cannot write no/page.html" in refused("diff", before, after, "-o", "no/page.html")
    with pytest.raises(TraceError, match=r"end its name in \.html"):
        ps.diff(before, after).export("page.parquet")


def test_a_trace_and_a_diff_say_what_they_are():
    trace = ps.load(service())
    assert repr(trace) == "<Trace: 100 ranges of 1 process>"
    assert repr(trace.where(request=7)).endswith(", narrowed to request=7>")
    assert repr(trace.diff([trace, trace])) == "<Diff: 1 run before and 2 after>"
