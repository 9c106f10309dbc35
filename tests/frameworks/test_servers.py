"""The context under real frameworks, which move work between threads, tasks and greenlets."""

import asyncio
import sys

import gevent
import httpx
import pytest
import uvloop
from asgiref.sync import async_to_sync, sync_to_async
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse
from sqlalchemy.util import greenlet_spawn

import profstubs as ps
from support import MS, python, recording, run, script
from support.tools import attached, timing_collector


def block(name):
    with ps.annotate(name):
        pass


def get(app, count=1):
    async def request(client, number):
        with ps.debug_info(request=number):
            return (await client.get("/")).text

    async def main():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
            return await asyncio.gather(*(request(client, i) for i in range(count)))

    return asyncio.run(main())


@ps.annotate("db")
def decorated_dependency():
    yield
    block("close")


def plain_dependency():
    with ps.annotate("db"):
        yield
        block("close")


@pytest.mark.parametrize("dependency", [decorated_dependency, plain_dependency])
def test_a_dependency_that_is_resumed_on_another_thread(dependency):
    app = FastAPI()

    @app.get("/", dependencies=[Depends(dependency)])
    async def endpoint():
        await asyncio.sleep(0.01)

    with recording() as recorded:
        get(app, 5)
    pairs = [(r, recorded.parent(r)) for r in recorded.all("close")]
    assert sorted(r.info["request"] for r, _ in pairs) == list(range(5))
    assert all((db.name, db.info) == ("db", r.info) and db.duration_ns for r, db in pairs)


def test_a_streamed_response_whose_generator_moves_between_threads():
    app = FastAPI()

    def pieces():
        with ps.debug_info(file="a.csv"), ps.annotate("stream"):
            for piece in "abc":
                block("piece")
                yield piece

    app.get("/")(lambda: StreamingResponse(pieces()))
    with recording() as recorded:
        assert get(app, 4) == ["abc"] * 4
    assert len(recorded.all("piece")) == 12
    for r in recorded.all("piece"):
        assert recorded.parent(r).info == r.info and set(r.info) == {"request", "file"}


def test_asgiref_copies_variables_back_and_leaves_no_label_behind():
    async def inner():
        block("inner")

    def view():
        with ps.annotate("view"):
            async_to_sync(inner)()

    async def main():
        with ps.debug_info(request=1), ps.annotate("request"):
            await sync_to_async(view)()
            block("render")
        block("after")

    with recording() as recorded:
        asyncio.run(main())
    assert [r.scope for r in recorded.ranges[2:]] == [
        "request.1/view.1/inner.1",
        "request.1/render.2",
        "after.2",
    ]
    assert recorded["after"].info == {}


def test_a_generator_that_runs_uvloop_gives_its_context_only_to_its_own_tasks():
    async def job(name):
        with ps.annotate(name):
            await asyncio.sleep(0), await asyncio.sleep(0)
            block(f"in {name}")

    def stream(loop, older):
        with ps.annotate("stream"):
            yield loop.run_until_complete(asyncio.wait([older, loop.create_task(job("own"))]))

    loop = uvloop.new_event_loop()
    with recording() as recorded:
        list(stream(loop, loop.create_task(job("older"))))
    loop.close()
    assert {r.name: getattr(recorded.parent(r), "name", None) for r in recorded.ranges} == {
        "stream": None,
        "older": None,
        "own": "stream",
        "in older": "older",
        "in own": "own",
    }


def test_itt_gets_a_threads_name_under_gevent(tmp_path):
    source = "from gevent import monkey; monkey.patch_all(); ps.mark('x')"
    python(source, env=attached(timing_collector(), COLLECTOR_LOG=tmp_path / "calls"))
    assert "\tMainThread\n" in (tmp_path / "calls").read_text()


def test_gevent():
    @ps.annotate("request")
    def request(number):
        with ps.debug_info(request=number):
            gevent.sleep(0.01)
            block("reply")

    with recording() as recorded, ps.annotate("serve"):
        gevent.joinall([gevent.spawn(ps.wrap(request), i) for i in range(3)])
    assert [recorded.parent(r) for r in recorded.all("reply")] == recorded.all("request")
    for r in [recorded["serve"], *recorded.all("request")]:
        assert r.duration_ns > 9 * MS and r.busy_ns is None


@pytest.mark.parametrize(
    ("fixture", "mark"), [("pytest_asyncio.fixture", "asyncio"), ("pytest.fixture", "anyio")]
)
@pytest.mark.parametrize("functions", ["", "asyncio.*,contextlib.*,test_fixture.*"])
def test_an_async_fixture_applies_to_its_test(fixture, mark, functions):
    program = script(
        f"""
        import pytest, pytest_asyncio

        @pytest.fixture
        def anyio_backend():
            return "asyncio"

        @{fixture}
        async def labelled():
            with ps.debug_info(request=1):
                yield

        @pytest.fixture
        def plain():
            with ps.debug_info(user="ann"):
                yield

        @pytest.mark.parametrize("again", [False, True])
        @pytest.mark.{mark}
        async def test_inside(labelled, plain, again):
            assert ps.get_debug_info("request") == 1
            if "{mark}" == "asyncio":  # AnyIO's task is older than the plain fixture.
                assert ps.get_debug_info("user") == "ann"

        @pytest.mark.{mark}
        async def test_after():
            assert ps.capture().info is None
        """,
        "test_fixture.py",
    )
    tracing = ["-m", "profstubs", "run", f"--functions={functions}"] * bool(functions)
    assert "3 passed" in run(sys.executable, *tracing, "-m", "pytest", program).stdout


def test_asgiref_does_not_hand_a_generators_label_to_its_consumers_tasks():
    async def label():
        return ps.get_debug_info("file")

    async def stream():
        with ps.debug_info(file="a.csv"):
            yield await sync_to_async(ps.get_debug_info)("file")
            yield await sync_to_async(str)("a.csv")

    async def main():
        return [(own, await asyncio.create_task(label())) async for own in stream()]

    assert asyncio.run(main()) == [("a.csv", None)] * 2


def test_sqlalchemys_greenlet_sees_what_its_async_generator_holds():
    async def stream():
        with ps.debug_info(table="t"), ps.annotate("stream"):
            for _ in range(2):
                yield await greenlet_spawn(block, "sql")

    async def main():
        async for _ in stream():
            await greenlet_spawn(block, "consumer")

    with recording() as recorded:
        asyncio.run(main())
    assert [(recorded.parent(r).name, r.info) for r in recorded.all("sql")] == [
        ("stream", {"table": "t"})
    ] * 2
    assert [(r.parent_id, r.info) for r in recorded.all("consumer")] == [(None, {})] * 2
