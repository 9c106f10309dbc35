"""Why the slowest ranges of a name are slow."""

import json
import random
import time

import pytest
from rich.cells import cell_len

import profstubs as ps
from profstubs.trace.analyse.traits import fisher
from support import MS, cli, recording, refused
from support.logs import Kind, Log2, random_recording


def service(count, seed=0):
    """Requests of 3 ms. One tenant's query, a large body and a queue each slow some down."""
    chance, log = random.Random(seed), Log2()
    for request in range(count):
        start, tenant = request * 200 * MS, "acme" if request % 25 == 3 else f"t{request % 7}"
        size = chance.randrange(9000, 10_000) if request % 50 == 10 else chance.randrange(1000)
        query, parse = 51 * MS if tenant == "acme" else MS, 31 * MS if size > 1000 else MS
        queue = 20 * MS * (request % 100 == 20)
        handle = log.range("handle", start, query + parse + queue + MS, request=request)
        log.note(Kind.FIELD, "size", size, handle)
        log.note(Kind.FIELD, "colour", chance.choice(["red", "blue"]), handle)
        db = log.range("db", start, query, handle, request=request, tenant=tenant)
        log.range("query", start, query, db)
        log.range("parse", start + query, parse, handle)
        if queue:
            log.wait(Kind.QUEUED, "pool", start + 2 * MS, start + 22 * MS, handle)
    return ps.load(log.save("run"))


def test_each_cause_is_named_with_its_share_and_what_sets_it_apart():
    found = service(1000).slowest(" Handle", limit=3)
    assert (found.name, found.calls, found.p50_ns, found.max_ns) == (
        "handle",
        1000,
        3 * MS,
        53 * MS,
    )
    assert (found.tail_calls, found.tail_from_ns, found.typical_ns) == (70, 23 * MS, 3 * MS)
    assert [(c.kind, c.name, c.calls, c.each_ns // MS) for c in found.causes] == [
        ("range", "db/query", 40, 50),
        ("range", "parse", 20, 30),
        ("queue", "pool", 10, 20),
    ]
    assert [c.share for c in found.causes] == pytest.approx([20 / 28, 6 / 28, 2 / 28])
    [tenant], [size], others = (cause.traits for cause in found.causes)
    assert (tenant.key, tenant.value, tenant.slow_share, tenant.typical_share) == (
        *("tenant", "acme", 1, 0),
    )
    assert size.key == "size" and size.value >= 9000 > 1000 > size.typical_median and not others
    assert [(i.info, i.values["tenant"], i.at_ns, i.cause) for i in found.instances] == [
        ({"request": request}, "acme", request * 200 * MS, 0) for request in (3, 28, 53)
    ]
    text = cli("report", "run", "--slowest", "handle", "--limit", 3).stdout
    assert text == found.summary() + "\n"
    assert "tenant=acme in 100% of these, and 0% of typical calls" in text
    assert "10 items waited 200ms in the queue of pool" in text
    assert json.loads(cli("report", "run", "--slowest=handle", "--limit=3", "--json").stdout) == (
        found.to_dict()
    )


def test_a_selection_narrows_the_instances_and_not_what_is_inside_them():
    found = service(1000).where("duration<40ms").between("20s").slowest("handle")
    assert (found.calls, [cause.name for cause in found.causes]) == (864, ["parse", "pool"])


def test_children_that_overlap_share_their_parents_time():
    log = Log2()
    for i in range(40):
        start, slow = i * 1000, 300 * (i == 9)
        step = log.range("step", start, 110 + slow)
        log.range("quick", start, 40, step)
        for _ in range(5):
            log.range("fetch", start + 1, 99 + slow, step)
        log.range("background", start + 105 + slow, 500, step)
    [cause] = ps.load(log.save("run")).slowest("step").causes
    assert (cause.name, cause.typical_ns, cause.tail_ns, cause.share) == ("fetch", 60, 360, 1)


def test_background_work_is_no_cause():
    log = Log2()
    for i in range(40):
        start, db = i * 1000, {3: 100, 9: 250}.get(i, 3)
        step = log.range("step", start, db + 1)
        log.range("audit", start, 200, step)
        log.range("db", start + 1, db, step)
    assert [(c.name, c.share) for c in ps.load(log.save("run")).slowest("step").causes] == [
        ("db", 1)
    ]


def test_domains_are_told_apart_as_in_the_report():
    with recording() as run:
        for i in range(3):
            with ps.annotate("request"), ps.annotate("query"), ps.Domain("lib").annotate("query"):
                time.sleep(0.1 * (i == 0))
        for domain in "ab":
            with ps.Domain(domain).annotate("load"):
                pass
    trace = run.trace
    assert trace.slowest("query").calls == trace.slowest("Query [lib]").calls == 3
    assert trace.slowest("request").causes[0].name == "query/query [lib]"
    assert len(trace.where(name="query [lib]").ranges()) == 3
    assert "Most self time: query [lib]" in trace.summary()
    with pytest.raises(ps.TraceError, match=r"ask for 'load \[a\]' or 'load \[b\]'"):
        trace.slowest("load")


def test_the_time_at_which_a_call_is_listed_selects_it():
    log = Log2()
    log.range("a", 0, 1), log.range("a", 4_786_800_000, 9)
    trace = ps.load(log.save("run"))
    assert " 4.786s " in trace.slowest("a").summary()
    assert trace.between("4.786s").slowest("a").max_ns == 9


def test_a_linked_batch_and_many_small_parts_are_causes_too():
    log = Log2()
    for i in range(40):
        start, batch, layer = i * 10**6, 5000 if i == 5 else 100, 200 if i == 6 else 100
        request = log.range("request", start, batch + 50 * layer)
        log.link(log.range("batch", start, batch), request)
        model = log.range("model", start + batch, 50 * layer, request)
        for number in range(50):
            log.range(f"layer {number}", start + batch + number * layer, layer, model)
    causes = ps.load(log.save("run")).slowest("request").causes
    assert [(c.name, c.has_inner, c.calls) for c in causes] == [
        ("model", True, 1),
        ("batch (linked)", False, 1),
    ]


def test_chance_alone_sets_nothing_apart():
    chance, named = random.Random(1), 0
    for run in range(20):
        log = Log2()
        for i in range(300):
            node = log.range("a", i * 10**6, int(chance.lognormvariate(9, 1)), request=i)
            for key, kinds in (("few", 3), ("some", 30), ("many", 10**6)):
                log.note(Kind.FIELD, key, chance.randrange(kinds), node)
        found = ps.load(log.save(f"run{run}")).slowest("a")
        named += bool(found.traits or any(cause.traits for cause in found.causes))
    assert named <= 1 and "No field or debug info sets the tail apart" in found.summary()


def test_fishers_test_gives_the_textbook_value():
    assert fisher(4, 4, 0, 4) == pytest.approx(1 / 70)
    assert fisher(3, 4, 1, 4) == pytest.approx(17 / 70)


@pytest.mark.parametrize("seed", range(8))
def test_any_recording_gives_the_true_slowest(seed):
    trace = ps.load(random_recording(seed, Log2, "run", size=300, waits=True))
    durations = [r.duration_ns for r in trace.ranges() if r.name == "a"]
    durations = sorted((ns for ns in durations if ns is not None), reverse=True)
    found = trace.slowest("a")
    assert [instance.duration_ns for instance in found.instances] == durations[:10]
    assert found.tail_calls == sum(ns >= found.tail_from_ns for ns in durations)
    assert found.calls == len(durations) and found.causes and found.summary()


def test_one_call_and_awkward_text_give_a_sensible_report():
    name = "[bold]\x1b[2J" + "训" * 100
    with recording() as run, ps.debug_info(**{name: name}), ps.annotate(name, x=float("nan")):
        ps.range_start("open")
    text = run.trace.slowest(name).summary()
    assert "no tail to explain" in text and "[bold]" in text and "\x1b" not in text
    assert max(map(cell_len, text.splitlines())) <= 80
    json.dumps(run.trace.slowest(name).to_dict(), allow_nan=False)
    with pytest.raises(ps.TraceError, match="no range named 'open' has finished"):
        run.trace.slowest("open")


def test_what_is_mistyped_gets_one_line_with_the_near_matches():
    service(30)
    for arguments, message in [
        (["--slowest", "hnadle"], "did you mean handle?"),
        (["--slowest", "handle", "--flat"], "does not go with --flat"),
        (["--where", "name=qeury"], "did you mean query?"),
        (["--where", "name!=qeury"], "did you mean query?"),
        (["--where", "duraton>1ms"], "did you mean duration?"),
        (["--where", "duration>100mss"], "did you mean ms"),
        (["--where", "duration>100"], "with its unit"),
        (["--where", "size>big"], "'big' is no number"),
        (["--from", "1 secnod"], "did you mean second"),
        (["--from", "1h"], "the recording lasts 5.80s"),
        (["--from", "2s", "--to", "1s"], "must end after it begins"),
        (["--by", "duration"], "cannot group by duration"),
    ]:
        assert message in refused("report", "run", *arguments)
