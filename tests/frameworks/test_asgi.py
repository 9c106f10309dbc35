"""Requests as ranges, through the middleware and through the source."""

import asyncio
import contextlib
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from fastapi import APIRouter, BackgroundTasks, Depends, FastAPI
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.routing import Mount, Route

import profstubs as ps
from profstubs.integrations import routes
from profstubs.integrations.asgi import Middleware
from support import Recorded, free_port, recording, started, wait_until

START = {"type": "http.response.start", "status": 200}
BODY = {"type": "http.response.body", "body": b"a"}


def block(name):
    with ps.annotate(name):
        pass


def end(r):
    return r.start_ns + r.duration_ns


def requests(recorded):
    return [r for r in recorded.ranges if r.domain == "asgi"]


async def call(app, line="GET /", send=None, receive=None, **more):
    method, path = line.split()
    scope = {"type": "http", "method": method, "path": path, "query_string": b"", "headers": []}

    async def ignore(_):
        pass

    await app(scope | more, receive or asyncio.Event().wait, send or ignore)


def serve(app, *lines, **more):
    async def main():
        for line in lines or ["GET /"]:
            await call(app, line, **more)

    asyncio.run(main())


@pytest.fixture(params=["around", "added", "source", "all"])
def record(request):
    """Serves requests with the app under one way of tracing it."""

    def record(app, *lines, **more):
        if request.param in ("added", "all"):
            app.add_middleware(Middleware)
        app = Middleware(app) if request.param in ("around", "all") else app
        with recording(sources=["asgi"] * (request.param in ("source", "all"))) as recorded:
            with contextlib.suppress(ZeroDivisionError):
                serve(app, *lines, **more)
        return recorded

    return record


def nothing():
    pass


def shop():
    async def page(_):
        return PlainTextResponse("")

    app, sub, outer, inner = FastAPI(), FastAPI(), APIRouter(prefix="/o"), APIRouter(prefix="/i")
    app.get("/items/new")(nothing)
    app.get("/items/{id:int}")(nothing)
    app.post("/items/{key}")(nothing)
    app.get("/{first}/early")(nothing)
    app.get("/late/early")(nothing)
    app.api_route("/cache", methods=["PURGE"])(nothing)
    app.websocket("/socket")(nothing)
    inner.get("/{leaf}")(nothing)
    outer.include_router(inner, prefix="/{middle}")
    app.include_router(outer, prefix="/v1")
    sub.get("/users/{name}")(nothing)
    app.mount("/tenant/{tenant}", sub)
    app.mount("/static", PlainTextResponse(""))
    app.routes.append(Mount("/pages", routes=[Route("/{page}", page)]))
    app.host("{sub}.example.org", Starlette(routes=[Route("/hosted", page)]))
    return app


NAMES = {
    "GET /items/new": ("GET /items/new", 200),
    "GET /items/7": ("GET /items/{id}", 200),
    "POST /items/7": ("POST /items/{key}", 200),
    "GET /late/early": ("GET /{first}/early", 200),
    "GET /v1/o/m/i/x": ("GET /v1/o/{middle}/i/{leaf}", 200),
    "GET /tenant/acme/users/ann": ("GET /tenant/{tenant}/users/{name}", 200),
    "GET /static/a/b.css": ("GET /static/{path}", 200),
    "GET /pages/about": ("GET /pages/{page}", 200),
    "PURGE /cache": ("PURGE /cache", 200),
    "DELETE /items/7": ("DELETE /items/{id}", 405),
    "SECRET /items/7": ("OTHER /items/{id}", 405),
    "GET /items/7/": ("GET /items/{id} (redirect)", 307),
    "GET /secret": ("GET (no route)", 404),
    "GET /socket": ("GET (no route)", 404),
    "GET /hosted": ("GET (no route)", 404),
    "GET /tenant/acme/secret": ("GET (no route)", 404),
}


def test_each_request_is_one_range_named_by_its_route(record):
    recorded = record(shop(), *NAMES, query_string=b"secret=1")
    assert [(r.name, r.fields) for r in recorded.ranges] == [
        (name, {"status": status}) for name, status in NAMES.values()
    ]
    first = recorded.ranges[0].info["request"]
    assert [r.info for r in recorded.ranges] == [{"request": first + i} for i in range(len(NAMES))]


def test_a_host_chooses_its_routes(record):
    recorded = record(shop(), "GET /hosted", headers=[(b"host", b"a.example.org:80")])
    assert recorded["GET /hosted"].fields == {"status": 200}


@pytest.mark.parametrize("by_server", [True, False])
def test_the_root_path_is_no_part_of_the_name(record, by_server):
    app = FastAPI()
    app.root_path = "" if by_server else "/api"
    app.get("/items")(nothing)
    recorded = record(app, "GET /api/items", root_path="/api" * by_server)
    assert recorded["GET /items"].fields == {"status": 200}


def test_a_route_that_is_added_later_is_found():
    app, router = FastAPI(), APIRouter()
    app.include_router(router)
    with recording(sources=["asgi"]) as recorded:
        for owner, path in ((app, "/a"), (router, "/b")):
            serve(app, f"GET {path}")
            owner.get(path)(nothing)
            serve(app, f"GET {path}")
        app.routes[-1] = Route("/c", PlainTextResponse(""))
        serve(app, "GET /c")
    assert recorded.names == ["GET (no route)", "GET /a", "GET (no route)", "GET /b", "GET /c"]


def test_routes_are_found_behind_a_middleware_that_is_a_closure():
    app = shop()
    app.add_middleware(lambda app: lambda *args: app(*args))
    app.add_middleware(Middleware)
    with recording() as recorded:
        serve(app, "GET /items/7")
    assert recorded.names == ["GET /items/{id}"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("in_other_task", [False, True])
def test_the_handler_is_inside_and_background_tasks_are_apart(record, streamed, in_other_task):
    app = FastAPI()

    @ps.annotate("framework")
    async def framework(inner, *args):
        await inner(*args)

    app.add_middleware(lambda app: lambda *args: framework(app, *args))
    if in_other_task:
        app.middleware("http")(lambda request, call_next: call_next(request))

    def pieces():
        block("piece")
        yield "a"

    @app.get("/")
    @ps.annotate("endpoint")
    def endpoint(tasks: BackgroundTasks):
        tasks.add_task(block, "mail")
        tasks.add_task(time.sleep, 0.01)
        return StreamingResponse(pieces()) if streamed else None

    recorded = record(app)
    request, background = requests(recorded)
    assert (request.name, background.name) == ("GET /", "GET / (background)")
    assert request.fields == {"status": 200} and background.fields == {}
    for name in ["endpoint", "piece"][: 1 + streamed]:
        assert recorded.parent(recorded.parent(name)) == request
        assert end(recorded[name]) <= end(request)
    assert recorded.parent("mail") == background and background.parent_id is None
    assert end(request) < end(background) and background.duration_ns >= 10**7
    assert background.info == recorded["mail"].info == request.info


def test_what_follows_the_last_byte_is_not_under_the_request(record):
    async def session():
        yield
        block("teardown")

    app = FastAPI()
    app.get("/", dependencies=[Depends(session)])(nothing)
    recorded = record(app)
    assert recorded.names == ["GET /", "teardown"]
    assert (
        recorded.parent("teardown") is None and recorded["teardown"].info == recorded["GET /"].info
    )


def test_an_exception_is_status_500(record):
    app = FastAPI()
    app.get("/")(lambda: 1 / 0)
    assert record(app)["GET /"].fields == {"status": 500}


def test_a_client_that_leaves_ends_the_request(record):
    async def endless():
        yield "a"
        await asyncio.Event().wait()

    async def receive():
        await asyncio.sleep(0.01)
        return {"type": "http.disconnect"}

    app = FastAPI()
    app.get("/")(lambda: StreamingResponse(endless(), background=BackgroundTask(nothing)))
    request, background = record(app, receive=receive).ranges
    assert request.fields == {"status": 200} and end(request) <= background.start_ns


@pytest.mark.parametrize(
    "messages",
    [
        [START, BODY | {"more_body": True}, BODY],
        [START, {"type": "http.response.pathsend", "path": "a"}],
        [
            START | {"trailers": True},
            BODY,
            {"type": "http.response.trailers", "more_trailers": True},
            {"type": "http.response.trailers"},
        ],
    ],
)
def test_it_ends_with_the_last_byte_from_any_task(messages):
    async def send(message):
        block("sent")

    async def app(scope, receive, send):
        for message in messages:
            with ps.new_context():
                await asyncio.create_task(send(message))
        block("after")

    with recording() as recorded:
        serve(Middleware(app), "GET /secret", send=send)
    request = recorded["GET"]
    assert end(recorded.all("sent")[-1]) <= end(request) <= recorded["after"].start_ns
    assert request.fields == {"status": 200}


@pytest.mark.parametrize(
    ("error", "fields"), [(ValueError, {"status": 500}), (asyncio.CancelledError, {})]
)
def test_what_the_app_raises_is_recorded_and_passed_on(error, fields):
    async def app(*_):
        raise error

    with recording() as recorded, pytest.raises(error):
        serve(Middleware(app))
    assert recorded["GET"].fields == fields and error.__name__ in recorded["GET"].error


def test_a_send_that_fails_keeps_the_status():
    async def send(message):
        if "body" in message:
            raise ConnectionResetError

    with recording() as recorded, pytest.raises(OSError):
        serve(Middleware(PlainTextResponse("")), send=send)
    assert recorded["GET"].fields == {"status": 200}


def test_a_request_inherits_nothing_and_leaves_nothing():
    async def main():
        with ps.annotate("outer"), ps.debug_info(user="ann"):
            await call(Middleware(PlainTextResponse("")))
            block("next")

    with recording() as recorded:
        asyncio.run(main())
    assert recorded.parent("GET") is None and list(recorded["GET"].info) == ["request"]
    assert recorded.parent("next").name == "outer" and recorded["next"].info == {"user": "ann"}


def test_a_request_that_was_not_sampled_does_not_mute_the_next():
    async def main():
        with ps.Sample(every=2):
            block("earlier")
            with ps.annotate("earlier"):
                await call(Middleware(PlainTextResponse("")))

    with recording() as recorded:
        asyncio.run(main())
    assert recorded.names == ["earlier", "GET"]


@pytest.mark.parametrize("kind", ["lifespan", "websocket", "http"])
def test_other_scopes_and_unrecorded_requests_pass_through(kind):
    given, got = ({"type": kind}, object(), object()), []

    async def app(*args):
        got.append(args)

    with recording() as recorded, ps.exclude(*["domain:asgi"] * (kind == "http")):
        asyncio.run(Middleware(app)(*given))
    assert got == [given] and given[0] == {"type": kind} and recorded.names == []


def test_stopping_leaves_the_app_as_it_was_with_a_request_in_flight():
    app, profile, sent = FastAPI(), ps.profile("run", sources=["asgi"]), []
    before = Starlette.__call__, BackgroundTasks.__call__

    @app.get("/")
    async def endpoint():
        profile.stop()

    async def send(message):
        sent.append(message["type"])

    profile.start()
    serve(app, send=send)
    assert sent == [START["type"], BODY["type"]] and Recorded("run").names == ["GET /"]
    assert (Starlette.__call__, BackgroundTasks.__call__) == before


def test_an_error_of_ours_never_reaches_the_app(monkeypatch):
    monkeypatch.setattr(routes.Routes, "find", lambda *_: 1 / 0)
    app, source = FastAPI(), sys.modules[Middleware.__module__].Requests
    app.get("/")(lambda: block("served"))
    with pytest.warns(ps.ProfstubsWarning, match="set aside") as warned:
        with ps.profile("run", sources=["asgi"]):
            serve(Middleware(app), "GET /", "GET /")
    ps.register_source("asgi", source())
    assert [r.name for r in ps.load("run").ranges()] == ["served"] * 2 and len(warned) == 2


def test_a_window_can_count_requests():
    app = FastAPI()
    app.get("/")(lambda: None)
    with recording(sources=["asgi"], window=("GET /", 2, 3)) as recorded:
        serve(app, *["GET /"] * 5)
    assert recorded.names == ["GET /"] * 2


def test_auto_names_the_function_that_blocks_a_service_and_counts_its_time_once(quick_collections):
    app = FastAPI()

    def check_password():
        time.sleep(0.05)

    @app.get("/login")
    async def login():
        await asyncio.sleep(0.03)
        check_password()

    serve(app, "GET /login")
    with recording(auto=True) as recorded:
        serve(app, *["GET /login"] * 5)
    first, *others = recorded.trace.summarize().hotspots
    assert (first.name, first.calls) == (check_password.__qualname__, 5)
    assert sum(row.running_ns for row in others) < first.running_ns


SERVICE = """
import os
from fastapi import BackgroundTasks, FastAPI

app = FastAPI()

@app.post("/items/{id}")
def item(id: int, tasks: BackgroundTasks):
    if id == 1:
        tasks.add_task(os.getpid)
    return os.getpid()
"""


@contextlib.contextmanager
def uvicorn(*options, launcher=()):
    Path("service.py").write_text(SERVICE)
    port = free_port()
    command = ["-m", "uvicorn", "service:app", "--port", port, "--log-level", "warning", *options]
    with started(sys.executable, *launcher, *command, stderr=subprocess.DEVNULL) as server:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:

            def is_up():
                with contextlib.suppress(httpx.TransportError):
                    return client.get("/")

            try:
                wait_until(is_up)
                yield server, client
            finally:
                server.terminate(), server.wait()


RUN = ["-m", "profstubs", "run", "--source", "asgi", "-o", "run"]


def test_an_unmodified_service_under_uvicorn():
    with uvicorn(launcher=RUN) as (_, client):
        for number in range(3):
            client.post(f"/items/{number}", content=b"a" * 200_000)
    assert sorted((r.info["request"], r.name, r.parent_id) for r in Recorded("run").ranges) == [
        (1, "GET (no route)", None),
        (2, "POST /items/{id}", None),
        (3, "POST /items/{id}", None),
        (3, "POST /items/{id} (background)", None),
        (4, "POST /items/{id}", None),
    ]


def test_each_worker_has_numbers_of_its_own():
    with uvicorn("--workers", 2, launcher=RUN) as (_, client):
        pid = client.post("/items/0").json()
    assert Recorded("run")["POST /items/{id}"].info["request"] // 10**9 == pid


def test_attaching_to_a_service_that_is_running():
    with uvicorn() as (server, client):
        attach = ["-m", "profstubs", "attach", server.pid, "--source", "asgi", "-o", "run"]
        with started(sys.executable, *attach) as command:
            wait_until(lambda: client.post("/items/0") and len(list(Path("run").glob("*"))) > 1)
            client.post("/items/0")
            command.terminate()
            assert "POST /items/{id}" in command.stderr.read()
