"""Whole programs under `profstubs run --auto`, beside a tracer and a sampler."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from statistics import median

from benchmarks import programs
from benchmarks.measuring import table

_ROUNDS = 5
_REQUESTS = 500
_TOOLS = {
    "untraced": [],
    "profstubs": ["-m", "profstubs", "run", "--auto", "-o", "run"],
    "viztracer": ["-m", "viztracer", "--quiet", "-o", "trace.json"],
    "pyinstrument": ["-m", "pyinstrument", "-o", "profile.txt"],
}
_PYTHON = ["ast_round_trip", "difflib_ratios", "fibonacci", "pygments_html", "rich_markdown"]
_PYTHON += ["asyncio_queues"]
_MODELS = ["model_training", "model_generation"]


class _Running(subprocess.Popen):
    """It is killed when it has been measured, so no tool's time includes writing its report."""

    def __init__(self, tool: str, *arguments: str) -> None:
        command = [sys.executable, *_TOOLS[tool], programs.__file__, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
        super().__init__(command, env=environment, start_new_session=True, **options)

    def __exit__(self, *error: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*error)
        shutil.rmtree("run", ignore_errors=True)


def _seconds(tool: str, program: str) -> tuple[float, float]:
    """From the command's start to the end of the program, and of the program's work alone."""
    started = time.monotonic()
    with _Running(tool, program) as running:
        began, ended = map(float, running.stdout.readline().split())
    return ended - started, ended - began


def _program(name: str) -> list[str]:
    rounds = [{tool: _seconds(tool, name) for tool in _TOOLS} for _ in range(_ROUNDS)]
    # The least, as a shared machine only ever adds time.
    best = {tool: [min(each[tool][i] for each in rounds) for i in (0, 1)] for tool in _TOOLS}
    whole, work = best.pop("untraced")
    ratios = [f"{times[0] / whole:.2f} ({times[1] / work:.2f})" for times in best.values()]
    return [name.replace("_", " "), f"{whole:.2f} s", *ratios]


def _connect(port: int) -> socket.socket:
    while True:
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))
        time.sleep(0.05)


def _request_seconds(connection: socket.socket) -> float:
    started = time.perf_counter()
    for i in range(_REQUESTS):
        connection.sendall(b"GET /items/%d?limit=2 HTTP/1.1\r\nHost: x\r\n\r\n" % i)
        while not connection.recv(4096).endswith(b"}"):
            pass
    return (time.perf_counter() - started) / _REQUESTS


def _service_seconds(tool: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with _Running(tool, "fastapi_service", str(port)), _connect(port) as connection:
        return median([_request_seconds(connection) for _ in range(9)][2:])


def _service() -> list[str]:
    rounds = [{tool: _service_seconds(tool) for tool in _TOOLS} for _ in range(_ROUNDS)]
    plain, *others = (min(each[tool] for each in rounds) for tool in _TOOLS)
    return ["a FastAPI request", f"{plain * 1e6:.0f} µs", *(f"{s / plain:.2f}" for s in others)]


def main(wanted: list[str] | None = None) -> None:
    names = _PYTHON + _MODELS * bool(find_spec("transformers"))
    rows = [_program(name) for name in names if not wanted or name in wanted]
    if not wanted or "fastapi_service" in wanted:
        rows.append(_service())
    table(["Times the untraced program (its work alone)", *_TOOLS], *rows)
