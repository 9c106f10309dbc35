"""Recording under real pools, servers and test libraries."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import profstubs as ps
from support import Recorded, free_port, python, script, started, wait_until


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_joblibs_workers_carry_the_context_in_each_recording(backend):
    python(f"""
        def work():
            with ps.annotate("work"):
                pass

        for path in ("first", "second"):
            with ps.profile(path), ps.debug_info(fold=path), ps.annotate("map"):
                from joblib import Parallel, delayed  # At first, while the recording runs.
                Parallel(2, {backend!r})(delayed(work)() for _ in range(8))
    """)
    for path in ("first", "second"):
        run = Recorded(path)
        assert [(r.parent_id, r.info) for r in run.all("work")] == [
            (run["map"].id, {"fold": path})
        ] * 8


def test_a_frozen_clock_moves_no_range():
    python("""
        import freezegun, os
        with freezegun.freeze_time("2001-01-01"), ps.profile("run", duration=600):
            if not (child := os.fork()):
                ps.mark("child")
                os._exit(0)
            os.waitpid(child, 0)
            ps.mark("parent")
    """)
    child, parent = ps.load("run").marks()
    assert time.time_ns() - 60e9 < child.time_ns < parent.time_ns < time.time_ns()


APP = """
import asyncio, os
from fastapi import FastAPI
app = FastAPI()

@app.get("/{number}")
@ps.annotate("handle")
async def handle(number: int):
    with ps.debug_info(request=number), ps.annotate("query"):
        await asyncio.sleep(0.002)
    return os.getpid()
"""


def test_two_uvicorn_workers_are_attached_to_under_load():
    script(APP, "app.py")
    port = free_port()

    def get(number):
        try:
            return client.get(f"http://127.0.0.1:{port}/{number}").json()
        except httpx.ConnectError:
            return None

    client = httpx.Client(headers={"Connection": "close"}, trust_env=False, timeout=60)
    uvicorn = [sys.executable, "-m", "uvicorn", "app:app", "--port", port, "--workers", 2]
    options = {"stdout": None, "stderr": None}
    with (
        started(*uvicorn, "--log-level", "error", **options) as server,
        ThreadPoolExecutor(8) as load,
    ):
        try:
            wait_until(lambda: len(set(load.map(get, [0] * 16)) - {None}) == 2)
            attach = [sys.executable, "-m", "profstubs", "attach", server.pid, "-o", "run"]
            with started(*attach) as command:
                assert command.stderr.readline().startswith("Recording")
                served_by = list(load.map(get, range(400)))
                os.kill(command.pid, signal.SIGINT)
                assert "800 ranges" in command.stderr.read()
        finally:
            server.terminate(), server.wait()
    run = Recorded("run")
    queries = sorted(run.all("query"), key=lambda r: r.info["request"])
    assert [(r.info["request"], r.pid) for r in queries] == list(enumerate(served_by))
    assert all(run.parent(r).duration_ns > r.duration_ns > 1e6 for r in queries)
