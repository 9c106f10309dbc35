"""The page in a real browser."""

import re
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.trace.write.layout import duration
from support import MS, cli, python, script
from support.logs import Kind, Log2
from support.service_log import runs, service

CHOSEN = "#tree [aria-selected=true] th"
HOSTILE = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "<!--<script>",
    "'\"&amp;`${alert(1)}`",
    "__proto__",
    "雪 😀",
]


def shown(opened, source):
    source.export("page.html")
    return opened()


def texts(page, selector):
    return [text.strip() for text in page.locator(selector).all_text_contents()]


def names(page):
    return texts(page, "#tree [role=treegrid] tbody th")


def table(page, section="#tree"):
    """By each row's name, its cells by their titles."""
    titles, *rows = page.locator(f"{section} [role=treegrid] tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return {row[0]: dict(zip(titles, row, strict=False)) for row in rows}


def frames(page):
    """By name, each frame's width as a part of the flame graph's."""
    return dict(
        page.locator(".frame").evaluate_all(
            "all => all.map(f => [f.title.split(' ')[0], parseFloat(f.style.width) / 100])"
        )
    )


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_it_opens_on_the_findings_with_the_numbers_of_the_report(opened):
    trace = ps.load(service())
    page, report = shown(opened, trace), trace.to_dict()
    assert page.title() == "service.py · profstubs"
    assert texts(page, "header p")[-1] == trace.summary().splitlines()[0]
    assert texts(page, "main > :first-child li")[0].startswith("Most self time: query")
    rows = table(page)
    assert list(rows) == [row["name"] for row in report["rows"]]
    for row in report["rows"]:
        assert rows[row["name"]]["calls"] == str(row["calls"])
        for title in ("total", "self", "p50", "p99", "max"):
            assert rows[row["name"]][title] == duration(row[f"{title}_ns"])
        assert frames(page)[row["name"]] == pytest.approx(row["share"], abs=1e-4)
    assert "as the program gave it" in page.inner_text("footer")


def test_the_chosen_row_has_its_distribution_and_its_slowest_as_waterfalls(opened):
    page = shown(opened, ps.load(service()))
    assert page.locator(".bins i").count() == 2
    assert texts(page, "summary")[0] == "93.0msValueError request=7 tenant=acme rows=70"
    assert texts(page, "details[open] li > :first-child") == [
        *("handle", "query", "connect", "waiting: in the queue of thumbnails", "render")
    ]
    assert "fields rows=70" in texts(page, "details[open] li p")
    wait = page.locator("details[open] .wait")
    track, box = wait.locator("..").bounding_box(), wait.bounding_box()
    assert (box["x"] - track["x"]) / track["width"] == pytest.approx(60 / 93, abs=0.01)
    assert box["width"] / track["width"] == pytest.approx(30 / 93, abs=0.01)


def test_the_table_sorts_folds_and_searches_in_step_with_the_flame_graph(opened):
    page = shown(opened, ps.load(service()))
    page.get_by_role("button", name="range").click()
    assert names(page) == ["flush", "handle", "query", "connect", "render"]
    page.get_by_role("button", name="total").click(click_count=2)
    assert names(page) == ["flush", "handle", "render", "query", "connect"]
    page.locator("#tree [aria-expanded] .twisty").first.click()
    assert names(page) == ["flush", "handle"]

    page.click(".frame[title^=query]")
    assert texts(page, CHOSEN) == texts(page, ".detail h3") == ["query"]
    assert frames(page)["query"] == 1 and "render" not in frames(page)
    page.click("#tree tbody th:has-text('flush')")
    assert texts(page, ".frame.chosen")[0].startswith("flush") and frames(page)["query"] < 1

    page.fill("[type=search]", " CONN ")
    assert names(page) == ["handle", "query", "connect"]
    assert texts(page, "mark") == texts(page, CHOSEN) == ["connect"]
    page.fill("[type=search]", "nothing like it")
    assert texts(page, "[role=status]") == ["0 found"] and names(page) == []


def test_it_works_from_the_keyboard_alone(opened):
    page = shown(opened, ps.load(service()))
    press(page, "/", "Tab", "ArrowDown", "ArrowRight")  # The flame graph follows the search box.
    assert texts(page, CHOSEN) == ["render"]
    press(page, "Enter")
    assert frames(page)["render"] == 1
    press(page, "Escape", "Tab", "Enter")
    assert frames(page)["render"] < 1 and names(page)[0] == "flush"
    press(page, *["Tab"] * page.locator("#tree thead th").count(), "ArrowUp", "ArrowLeft")
    assert texts(page, ":focus th") == texts(page, CHOSEN) == ["query"]
    press(page, "ArrowLeft")
    assert "connect" not in names(page)
    press(page, "ArrowRight", "ArrowRight")
    assert texts(page, ".detail h3") == ["connect"]
    press(page, "Home", "Tab", "Tab", "Enter")
    assert texts(page, ".detail h3") == ["flush"] and page.locator("details[open]").count() == 2


def test_ranks_stand_side_by_side_and_each_has_a_line_in_a_counter(opened):
    page = shown(opened, ps.load(service(ranks=2)))
    assert table(page, "#groups")["query"] == {
        "range": "query",
        "rank=0": "136ms",
        "rank=1": "364ms",
    }
    page.get_by_label("calls", exact=True).check()
    assert table(page, "#groups")["query"]["rank=1"] == "20"
    assert texts(page, ".legend span") == ["service.py (100)", "service.py (101)"]
    assert page.locator(".counter > svg polyline").first.bounding_box()["height"] > 100


def test_a_diff_shows_each_change_with_its_interval_and_not_by_color_alone(opened):
    diff = ps.diff(runs("before", query_ms=4, render_ms=4), runs("after", query_ms=8, render_ms=2))
    page = shown(opened, diff)
    rows = table(page)
    assert [rows[name]["verdict"] for name in ("query", "render", "flush")] == [
        *("▲ slower", "▼ faster", "")
    ]
    for name in ("query", "render"):
        assert re.search(rf"{name} .* {re.escape(rows[name]['change'])}", diff.summary(width=200))
    colors = page.locator(".frame.cause").evaluate_all(
        "all => all.map(f => getComputedStyle(f).backgroundColor.match(/\\d+/g).map(Number))"
    )
    assert [red > blue for red, _, blue in colors] == [True, False]  # Orange against blue.
    page.get_by_role("button", name="Faster").click()
    assert texts(page, CHOSEN) == ["render"]
    assert re.search(r"-\d+% to -\d+%", page.inner_text(".detail"))
    assert page.locator("#tree .interval i").count() == len(rows)


def test_what_a_source_found_is_folded_until_it_is_asked_for(opened):
    source = """
        import time
        def tiny(): pass
        def work(): time.sleep(0.2); tiny()
        work()
    """
    cli("run", "--auto", "-o", "run", script(source))
    page = shown(opened, ps.load("run"))
    assert "work" in names(page) and "tiny" not in names(page)
    page.get_by_role("button", name="work").click()
    assert texts(page, CHOSEN) == ["work"]
    page.fill("[type=search]", "tiny")
    assert texts(page, CHOSEN) == ["tiny"]
    page.fill("[type=search]", "work")
    page.get_by_label("Hide minor frames").uncheck()
    assert "tiny" in names(page)


def test_children_that_outlast_a_call_hide_neither_its_self_time_nor_their_own_length(opened):
    log = Log2()
    handle = log.range("handle", 0, 100 * MS)
    log.range("query", 0, 30 * MS, handle)
    log.range("background", 90 * MS, 500 * MS, handle)
    page = shown(opened, ps.load(log.save("run")))
    assert frames(page)["query"] + frames(page)["background"] == pytest.approx(0.4, abs=1e-3)
    page.click("#tree tbody th:has-text('handle')")
    handle, _, background = (bar.bounding_box()["width"] for bar in page.locator(".track i").all())
    assert background > handle and page.locator(".track .cut").count() == 1
    assert texts(page, ".waterfall p") == ["ends 490ms after the call"]


def test_a_finished_range_inside_an_unfinished_one_is_not_taken_for_left_out(opened):
    log = Log2()
    log.range("step", 0, 10 * MS, log.range("job", 0, 30 * MS))
    log.range("step", 30 * MS, 10 * MS, log.range("job", 30 * MS, None))
    page = shown(opened, ps.load(log.save("run")))
    assert frames(page).keys() == {"all", "job", "step"} and frames(page)["job"] == 1
    assert "shares lack 25%, or 10.0ms" in page.inner_text("#tree")


def test_a_row_says_so_if_it_has_fewer_slow_calls_than_it_could(opened):
    log = Log2()
    for i in range(2000):
        log.range(f"name {i % 400}", i * 1000, 900 - i % 400)
    page = shown(opened, ps.load(log.save("run")))
    assert page.locator("summary").count() == 5 and "no room" not in page.inner_text(".detail")
    page.fill("[type=search]", "name 200")
    assert page.locator("summary").count() == 1
    assert "no room for more of the slowest" in page.inner_text(".detail")


def test_a_waterfall_hides_pass_through_functions_until_they_are_asked_for(opened):
    source = """
        import copy, time
        class Slow:
            def __deepcopy__(self, memo): time.sleep(0.2)
        def work(): copy.deepcopy([[Slow()]])
        work()
    """
    cli("run", "--auto", "-o", "run", script(source))
    page, bars = shown(opened, ps.load("run")), "details[open] li > :first-child"
    page.fill("[type=search]", "work")
    assert texts(page, bars)[:2] == ["work", "… Slow.__deepcopy__"]
    page.get_by_label("Hide minor frames").uncheck()
    assert texts(page, bars).count("deepcopy") == 3


def test_a_deep_row_keeps_its_name_on_a_phone(opened):
    log, parent = Log2(), 0
    for level in range(20):
        parent = log.range("Derivative._dispatch_eval_derivative", level, 99 - 2 * level, parent)
    page = shown(opened, ps.load(log.save("run")))
    page.set_viewport_size({"width": 375, "height": 700})
    name = page.locator("#tree tbody th > div").last
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth && name.offsetHeight < 80")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_and_follows_the_color_scheme(opened, scheme):
    log = Log2(token=9 << 40)
    log.range("long" * 100, 0, 999 * MS, key="wide" * 100)
    page = shown(opened, ps.load(log.save(service(ranks=2))))
    page.emulate_media(color_scheme=scheme)
    page.fill("[type=search]", "long")
    for width in (320, 375, 800, 2400):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == width
    red = page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))")
    assert (red > 128) == (scheme == "light")


def test_users_text_stays_text_also_in_a_notebook(opened):
    for number, name in enumerate(HOSTILE[:2]):
        log = Log2(pid=number, token=number + 1 << 40)
        log.note(Kind.PROCESS, "name", name)
        for i, text in enumerate(HOSTILE):
            node = log.range(text, i * 100, 90 - i, **{text: text})
            log.note(Kind.ERROR, None, text, node)
            log.mark(text, i * 100)
            log.counter(text, i * 100, 1.0)
        log.save("run")
    trace = ps.load("run")
    for source in (trace.diff(trace), trace):
        page = shown(opened, source)
        assert sorted(names(page)) == sorted(HOSTILE)
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2
        Path("notebook.html").write_text(f"<meta charset=utf-8>{source._repr_html_()}")
        frame = opened("notebook.html").frames[1]
        assert sorted(names(frame)) == sorted(HOSTILE)
        assert frame.evaluate("origin") == "null"
    assert texts(frame, "h1") == [HOSTILE[0]]
    assert f"debug info {HOSTILE[0]}={HOSTILE[0]}" in texts(frame, ".waterfall p")


def test_the_policy_stops_any_other_script(opened):
    ps.load(service()).export("page.html")
    text = Path("page.html").read_text()
    assert "default-src 'none'" in text and "unsafe-" not in text
    Path("page.html").write_text(text.replace("</body>", "<script>window.ran = 1</script>"))
    assert opened().evaluate("window.ran") is None
    assert "Content Security Policy" in opened.complaints.pop()


@pytest.mark.parametrize(
    ("ranges", "said"),
    [(0, "No ranges were recorded"), (1, "1 range over"), (10_000, "9,800 rows left out")],
)
def test_no_range_one_range_and_very_many_levels(opened, ranges, said):
    log, parent = Log2(), 0
    for level in range(ranges):
        parent = log.range("level", level, 2 * (ranges - level) - 1, parent)
    page = shown(opened, ps.load(log.save("run")))
    assert said in page.inner_text("body")
    assert page.locator(".frame").count() == min(ranges, 200) + bool(ranges)


def test_a_million_names(opened):
    python("""
        import time
        with ps.profile("run"):
            for i in range(1_000_000):
                with ps.annotate(f"name {i}"):
                    if i == 765_432:
                        time.sleep(0.1)
    """)
    cli("export", "run", "-o", "page.html")
    page = opened()
    assert Path("page.html").stat().st_size <= 5_000_000
    assert "995,000 rows left out" in page.inner_text("#findings")
    assert "name 765432" in names(page) and names(page)[-1] == "4,976 more…"
    page.click(".more")
    assert names(page)[-1] == "4,776 more…"
