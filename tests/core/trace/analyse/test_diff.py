"""Comparing runs whose every time is chosen here."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.trace import Diff
from support import MS, cli, python, refused, script
from support.logs import Log2

USUAL = {"main": 10, "main/parse": 200, "main/plan": 100, "main/query": 300, "main/render": 150}


def record(folder, program, slowness=lambda path: 1, dropped=0):
    """`program` has each path's self time in ms: of one call, or a list for a leaf's calls."""
    log, now = Log2(), 0

    def calls(path):
        times = program[path] if isinstance(program[path], list) else [program[path]]
        return [ms and int(ms * MS * factors[path]) for ms in times]

    def total(path):
        inside = (p for p in program if p == path or p.startswith(f"{path}/"))
        return sum(ns or 0 for p in inside for ns in calls(p))

    factors, nodes = {path: slowness(path) for path in program}, {"": 0}
    for path in sorted(program, key=lambda path: path.split("/")):
        above, _, name = path.rpartition("/")
        for ns in calls(path):
            duration = ns if ns is None or len(calls(path)) > 1 else total(path)
            nodes[path] = log.range(name, now, duration, nodes[above], part=name)
            now += ns or 0
    log.last.dropped[0], log.last.until_ns = dropped, now
    return log.save(folder)


def side(name, program, machine=(1, 1, 1, 1, 1), noise=0.02):
    """A folder of runs. `machine` is how slow it was in each; a `sleep` ignores that."""
    Path(name).mkdir()
    chance = random.Random(name)
    for run, slow in enumerate(machine):

        def slowness(path, slow=slow):
            return (1 if path.endswith("sleep") else slow) * chance.lognormvariate(0, noise)

        record(f"{name}/{run}", program[run] if isinstance(program, list) else program, slowness)
    return name


def compared(before, after, **options):
    return ps.diff(side("before", before, **options), side("after", after, **options))


def altered(name, program, change):
    """The summaries of a side, with `change(row)` for each row."""
    for run in sorted(Path(side(name, program)).iterdir()):
        summary = ps.load(run).summarize()
        yield replace(summary, rows=list(map(change, summary.rows)))


def said(diff, **options):
    return [(f.path, f.verdict, f.fails) for f in diff.findings(fail_above=0.1, **options)]


def test_the_same_code_has_no_findings_though_the_machine_drifts():
    program = USUAL | {"main/sleep": 200}
    before = side("before", program, [1, 1.3, 1, 1.1, 1.6])
    diff = ps.diff(before, side("after", program, [2, 1.4, 1.9, 1.2, 2]))
    assert said(diff) == []
    assert "Most ranges changed together" in diff.summary() and "may be the" in diff.summary()


def test_a_slowdown_is_named_where_it_arose_though_the_machine_got_faster():
    before = side("before", USUAL, [2, 1.4, 1.9, 1.2, 2])
    diff = ps.diff(before, side("after", USUAL | {"main/plan": 125}, [1, 1.3, 1, 1.1, 1.6]))
    assert said(diff) == said(diff, depth=1, limit=1) == [("main/plan", "slower", True)]
    assert said(diff, flat=True) == [("plan", "slower", True)]
    main, plan, *_ = diff.rows()
    assert (main.verdict, plan.name, plan.verdict) == (None, "plan", "slower")
    assert plan.self_ns.after < plan.self_ns.before
    assert 0.15 < plan.self_ns.low < 0.25 < plan.self_ns.high < 0.4


def test_a_change_that_slows_everything_is_not_taken_for_drift():
    diff = compared(USUAL, {path: 1.3 * ms for path, ms in USUAL.items()})
    assert {("main/query", "slower", True), ("main/plan", "slower", True)} <= set(said(diff))
    assert "beyond the noise" in diff.summary()


def test_pauses_that_lengthen_every_sum_and_no_median_are_put_down_to_the_machine():
    diff = compared(dict.fromkeys("abcd", [10] * 10), dict.fromkeys("abcd", [10] * 9 + [50]))
    assert said(diff) == [] and diff.summarize().common.change == pytest.approx(0.4, abs=0.05)


def test_many_small_ranges_that_get_faster_do_not_make_the_large_ones_seem_slower():
    before, after = (USUAL | {f"main/plan/{i}": ms for i in range(40)} for ms in (3, 2))
    diff = compared(before, after, machine=[1, 1.5, 1.1, 2, 1.3])
    assert said(diff) == [("main/plan", "faster", False)]


def test_a_huge_change_does_not_leak_into_the_others():
    diff = compared({"a": 40, "b": 40, "c": 20, "d": 30}, {"a": 40, "b": 40, "c": 20, "d": 2500})
    assert [abs(row.total_ns.change) < 0.05 for row in diff.rows()] == [False, True, True, True]


def test_a_program_of_one_range():
    assert said(compared({"work": 100}, {"work": 130})) == [("work", "slower", True)]


def test_one_disturbed_run_neither_hides_a_slowdown_nor_makes_one():
    slow = USUAL | {"main/plan": 125}
    before = [USUAL] * 4 + [USUAL | {"main/plan": 400}]
    diff = compared(before, [slow] * 4 + [slow | {"main/query": 900}])
    assert said(diff) == [("main/plan", "slower", True)]


def test_a_time_with_two_levels_is_no_change_while_the_sides_overlap():
    slow = USUAL | {"main/plan": 140}
    assert said(compared([USUAL] * 4 + [slow], slow)) == []


def test_the_median_call_shows_what_pauses_hide_in_the_sum():
    def runs(ms):
        pauses = [(0, 90, 30), (80, 0, 60), (30, 50, 0), (110, 20, 90), (50, 100, 10)]
        return [
            {name: [each] * 19 + [each + pause] for name, each, pause in rows}
            for rows in (zip("abc", (ms, 10, 10), run, strict=True) for run in pauses)
        ]

    [finding] = compared(runs(10), runs(12.5)).findings()
    assert (finding.path, finding.figure) == ("a", "typical")
    assert finding.change == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize(
    ("calls", "verdict", "fails"),
    [
        ([10] * 9 + [50], "slower", True),
        ([10] * 14, "slower", True),
        ([5] * 20, "more calls", False),
        ([12.5] * 6 + [6.25] * 4, None, None),
        ([7] * 10, "faster", False),
    ],
    ids=["tail", "more calls", "cheaper calls", "only the median", "faster"],
)
def test_what_counts_as_slower(calls, verdict, fails):
    diff = compared(USUAL | {"main/plan": [10] * 10}, USUAL | {"main/plan": calls})
    assert said(diff) == [("main/plan", verdict, fails)] * bool(verdict)


def test_a_range_too_small_to_matter_is_shown_but_fails_nothing():
    diff = compared(USUAL | {"main/tiny": 1}, USUAL | {"main/tiny": 3})
    [tiny] = [row for row in diff.rows() if row.name == "tiny"]
    assert said(diff) == [] and tiny.total_ns.low > 1.5 and tiny.total_ns.p is None


def test_a_slowdown_spread_over_small_ranges_goes_to_their_parent():
    def program(ms):
        return USUAL | {f"main/plan/{i}": ms for i in range(40)}

    [finding] = compared(program(2), program(3)).findings()
    assert (finding.path, finding.figure) == ("main/plan", "total")


def test_a_session_of_many_tests_with_one_call_each():
    tests = {f"test {i}": 1 + i % 7 for i in range(300)}
    diff = compared(tests, tests | {"test 6": 70}, noise=0.2)
    assert said(diff) == [("test 6", "slower", True)]
    assert len(diff.rows()) == 300 and "270 rows left out" in diff.summary()


@pytest.mark.parametrize(
    ("changed", "findings"),
    [
        ({"main/audit": 200}, [("main/audit", "new", True)]),
        ({"main/audit": 30}, [("main/audit", "new", False)]),
        ({"audit": 200}, [("audit", "new", True)]),
        ({"main/plan": None}, [("main/plan", "gone", False)]),
        ({"main/plan": None, "main/optimise": 100}, []),
        ({"main/plan": None, "main": 110}, []),
        ({"main/plan": 20, "main/plan/cost": 80}, []),
    ],
    ids=["costly", "cheap", "outermost", "gone", "renamed", "unannotated", "annotated"],
)
def test_paths_that_come_and_go(changed, findings):
    after = {path: ms for path, ms in (USUAL | changed).items() if ms}
    diff = compared(USUAL, after)
    assert said(diff) == said(diff, flat=True) == findings
    expected = {p: "new" if p in after else "gone" for p in after.keys() ^ USUAL.keys()}
    assert {row.path: row.verdict for row in diff.rows() if row.verdict} == expected


def test_a_path_in_only_some_runs_is_noise():
    retry = USUAL | {"main/retry": 80}
    diff = compared([USUAL] * 4 + [retry], [USUAL] * 2 + [retry] * 3)
    assert said(diff) == [] and "in 1→3 runs" in diff.summary()


def test_an_unfinished_range_has_no_time_and_what_is_inside_it_is_compared():
    diff = compared(USUAL | {"main": None}, USUAL | {"main/plan": 130})
    assert said(diff) == [("main/plan", "slower", True)]
    assert diff.rows()[0].total_ns.before is None
    assert "Before: 5 unfinished ranges" in diff.summary()


def test_a_run_with_drops_is_left_out_if_others_remain():
    before, after = side("before", USUAL), side("after", USUAL)
    for run in range(3):
        record(f"before/{run}", {"main": 10, "main/parse": 50}, dropped=7)
    summary = ps.diff(before, after).summarize()
    assert (summary.before.runs, summary.findings, summary.undecided) == (2, [], None)
    assert summary.before.flaws[0] == "run 1 is left out, as it dropped 7 of its records"
    assert "two whole runs" in ps.diff(["before/0", "before/1", "before/4"], after).summary()


def test_a_function_that_some_runs_retired_counts_in_its_caller():
    retired = USUAL | {"main/plan/load": 100}
    traced = USUAL | {"main/plan": 10, "main/plan/cost": 120, "main/plan/cost/load": 100}
    diff = Diff(
        altered("before", retired, lambda row: replace(row, module="app", includes=["cost"])),
        altered("after", traced, lambda row: replace(row, module="app")),
    )
    [finding] = diff.findings()
    assert (finding.path, finding.includes) == ("main/plan", ["cost"])
    assert {row.path for row in diff.rows()} == set(retired)
    assert "which includes cost" in diff.summary(width=200)


def test_a_longer_wait_is_told_apart_from_self_time():
    def wait(row):
        ns = 100 * MS * (row.name == "plan")
        return replace(row, self_ns=row.self_ns - ns, waiting_ns=ns)

    after = altered("after", USUAL | {"main/plan": 200}, wait)
    [finding] = Diff(altered("before", USUAL, replace), after).findings()
    assert (finding.path, finding.verdict, finding.figure) == ("main/plan", "slower", "waiting")


def test_domains_have_a_row_each_and_a_timed_window_is_pointed_out():
    with ps.profile("run", duration=600):
        for domain in "ab":
            with ps.Domain(domain).annotate("work"):
                pass
    text = ps.diff("run", "run").summary()
    assert "work [a]" in text and "work [b]" in text and "for a fixed time" in text


def test_the_text_folds_functions_that_only_pass_on():
    summary = ps.load(record("run", {"a": 1, "a/b": 1, "a/b/c": 100})).summarize()
    summary.rows = [replace(row, module="app") for row in summary.rows]
    diff = Diff([summary], [summary])
    assert [(row.name, row.depth, row.folded_above) for row in diff.rows(fold=True)] == [
        ("c", 0, 2)
    ]
    assert len(diff.rows()) == 3 and "… c" in diff.summary()


def test_flat_totals_count_recursion_once_as_the_report_does():
    trace = ps.load(record("run", {"a": 1, "a/b": 2, "a/b/a": 4, "b": 8}))
    rows = trace.diff(trace).rows(flat=True)
    assert {r.name: (r.calls.after, r.total_ns.after, r.self_ns.after) for r in rows} == {
        r.name: (r.calls, r.total_ns, r.self_ns) for r in trace.rows(flat=True)
    }


def test_names_are_text_and_a_slash_in_one_is_no_level():
    log = Log2()
    log.range("b", 0, MS, log.range("a", 0, MS))
    log.range("a/b", MS, MS)
    log.range("[red]\x1b" + "wide" * 30, 2 * MS, MS)
    diff = ps.diff(log.save("run"), "run")
    assert [row.path for row in diff.rows()].count("a/b") == 2
    text = diff.summary(width=60)
    assert "[red]\\x1b" in text and max(map(len, text.splitlines())) <= 60


def test_one_run_a_side_gives_the_figures_and_no_verdict():
    before, after = record("before", USUAL), record("after", USUAL | {"main/plan": 300})
    diff = ps.load(before).diff(after)
    plan = diff.rows()[1].total_ns
    assert (plan.change, plan.low, plan.p, said(diff)) == (2, None, None, [])
    assert "--repeat 5" in cli("diff", before, after).stdout
    assert "cannot decide" in cli("diff", before, after, "--fail-above", "10", status=1).stderr


def test_the_command():
    sides = side("before", USUAL), side("after", USUAL | {"main/plan": 125})
    diff = ps.diff(*sides)
    assert cli("diff", *sides, "--fail-above", "40%").stdout == diff.summary() + "\n"
    done = cli("diff", *sides, "--fail-above", " 10 %", "--json", status=3)
    assert json.loads(done.stdout) == diff.to_dict(fail_above=0.1)
    assert done.stderr.startswith("profstubs: above 10%. Slower: main/plan, +2")
    chosen = json.loads(cli("diff", *sides, "--where", "part=query", "--flat", "--json").stdout)
    assert ([row["name"] for row in chosen["rows"]], chosen["findings"]) == (["query"], [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "cannot read missing"),
        (["run", "--fail-above", "-5"], "not a percentage"),
        (["run", "--fail-above", "0.1"], "write 10% or 0.1%"),
        (["run", "--where", "part=nothing"], "in run, no range has part=nothing"),
        (["run", "--limit", "0"], "limit must be 1 or more"),
    ],
)
def test_bad_input(arguments, cause):
    assert cause in refused("diff", record("run", USUAL), *arguments)


def test_bad_sides():
    with pytest.raises(ps.TraceError, match="at least one"):
        ps.diff([], record("run", USUAL))
    with pytest.raises(TypeError, match="not 5"):
        ps.diff("run", 5)


def test_a_flat_total_has_all_of_a_task_that_starts_its_successor():
    log, tick = Log2(), 0
    for i in range(4):
        tick = log.range("tick", 10 * i, 10, tick)
    trace = ps.load(log.save("run"))
    assert [row.total_ns.after for row in trace.diff(trace).rows(flat=True)] == [40]


def test_a_report_on_a_folder_of_runs_says_what_to_do():
    assert "such as before/0, or compare" in refused("report", side("before", USUAL))


def test_several_new_paths_are_said_to_be_several():
    more = USUAL | {f"main/check {i}": 30 + i for i in range(8)}
    assert "New: main/check 7 and 7 more, +2" in compared(USUAL, more).summary()


@pytest.mark.parametrize(
    ("ending", "why"),
    [("raise KeyError", "ended with status 1"), ("os._exit(0)", "was never stopped")],
)
def test_a_run_that_crashed_is_not_taken_for_a_faster_one(ending, why):
    program = f"import os\nwith ps.annotate('a'): pass\nwith ps.annotate('b'): {ending}"
    if ending.startswith("raise"):
        cli("run", "-o", "crashed", script(program), status=1)
    else:
        python(f"ps.profile('crashed').start()\n{program}")
    diff = ps.diff(side("before", USUAL), ["crashed", "crashed"])
    assert diff.summarize().undecided and why in diff.summary(width=200)


def test_a_percentage_is_not_taken_for_a_fraction():
    with pytest.raises(ps.TraceError, match=r"0\.1 for 10%"):
        compared(USUAL, USUAL).findings(fail_above=10)
