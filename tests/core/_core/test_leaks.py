"""What a long recording keeps in memory, and how it is freed."""

import profstubs as ps
from support import RSS, measures_memory, python


@measures_memory
def test_ten_thousand_short_lived_threads():
    python(
        RSS
        + """
import threading
work = ps.annotate("work")(lambda: None)
with ps.profile("run"):
    before = rss_mb()
    for i in range(10_000):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert rss_mb() - before < 8
"""
    )
    assert len(ps.load("run").by("thread")) == 10_000


@measures_memory
def test_memory_is_bounded_under_a_million_names():
    python(
        RSS
        + """
def names():
    before = rss_mb()
    for i in range(1_000_000):
        with ps.annotate(f"name {i}"):
            pass
    assert rss_mb() - before < 16

names()
with ps.profile("run"):
    names()
"""
    )
    trace = ps.load("run")
    assert trace.summarize(limit=5).rows_left_out == 999_995
    assert [trace.ranges()[i].name for i in (0, 500_000, -1)] == [
        "name 0",
        "name 500000",
        "name 999999",
    ]


@measures_memory
def test_a_callback_that_schedules_itself_does_not_pile_up_parents():
    python(
        RSS
        + """
import asyncio

def tick(left, finished):
    with ps.annotate("tick"), ps.scope("next"):
        loop.call_soon(tick, left - 1, finished) if left else finished.set_result(rss_mb())

loop = asyncio.new_event_loop()
with ps.profile("run"):
    before, finished = rss_mb(), loop.create_future()
    loop.call_soon(tick, 200_000, finished)
    assert loop.run_until_complete(finished) - before < 10
"""
    )
    before_last, last = ps.load("run").ranges()[-2:]
    assert last.parent_id == before_last.id


def test_very_deep_state_is_freed_without_overflowing_the_stack():
    python("""
        import threading

        def pile_up():
            for i in range(200_000):
                ps.context.debug_info.push("kind", i)
                ps.range_push("never popped")

        with ps.profile("run"):
            thread = threading.Thread(target=pile_up)
            thread.start()
            thread.join()
    """)
    assert len(ps.load("run").ranges()) == 200_000


def test_no_form_leaks_references():
    done = python("""
        import asyncio, gc, sys

        class Silent(ps.HostStubs):
            enabled = lambda self: True
            mark = range_push = range_pop = lambda *_: None
            untimed_reason = lambda self: None
            event_done = lambda self, event: True
            prepare_range = lambda self, span: (object, lambda *_: None)

        name, value, number = "".join("name"), object(), float("1.5")
        shared = ps.annotate(name)

        @ps.annotate
        def generator():
            with ps.annotate(name):
                yield value

        @ps.annotate
        async def async_generator():
            yield value

        @ps.annotate
        async def everything():
            with shared, shared, ps.debug_info(a=value), ps.scope(name), ps.Sample(every=2):
                with ps.annotate(name, a=number), ps.annotate(name, a=value, links=[ps.capture()]):
                    ps.mark(name, a=value), ps.counter(name, number), next(generator())
                    ps.range_push(name), ps.range_pop(), ps.range_end(ps.range_start(name))
                    [item async for item in async_generator()]
            try:
                with ps.annotate(name):
                    raise ValueError(value)
            except ValueError:
                pass

        async def measure():
            for _ in range(3000):
                await everything()
            gc.collect()
            return [sys.getallocatedblocks(), *map(sys.getrefcount, (name, value, number, None))]

        def check():
            before, after = asyncio.run(measure()), asyncio.run(measure())
            assert all(abs(b - a) < 300 for a, b in zip(before, after)), (before, after)

        check()
        ps.register_methods("silent", Silent())
        with ps.profile("run", backends=["silent"], frames=True):
            check()
    """)
    assert not done.stderr
