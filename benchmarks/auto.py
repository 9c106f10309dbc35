"""Whole programs under `profstubs run --auto`, beside a tracer and a sampler."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from benchmarks import programs
from benchmarks.measuring import table

_BURSTS = 60
_REQUESTS = 100
_TOOLS = {
    "untraced": [],
    "profstubs": ["-m", "profstubs", "run", "--auto", "-o", "run"],
    "viztracer": ["-m", "viztracer", "--quiet", "-o", "trace.json"],
    "pyinstrument": ["-m", "pyinstrument", "-o", "profile.txt"],
}
_PYTHON = ["ast_round_trip", "difflib_ratios", "fibonacci", "pygments_html", "rich_markdown"]
_PYTHON += ["asyncio_queues"]
_MODELS = ["distilgpt2_generation", "tiny_model_training", "tiny_model_generation"]


class _Running(subprocess.Popen):
    """It is killed when it has been measured, so no tool's time includes writing its report."""

    def __init__(self, tool: str, *arguments: str) -> None:
        command = [sys.executable, *_TOOLS[tool], programs.__file__, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
        super().__init__(command, env=environment, start_new_session=True, **options)
        os.sched_setaffinity(self.pid, {max(os.sched_getaffinity(0))})

    def __exit__(self, *error: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*error)
        shutil.rmtree("run", ignore_errors=True)

    def seconds(self) -> float:
        """The CPU time from the command's start to the program's end."""
        pid, seconds = map(float, self.stdout.readline().split())
        if pid == self.pid:
            return seconds
        ticks = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return seconds + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _ratio(tool: str, program: str) -> tuple[float, float]:
    """The two take turns on one core, so a machine that changes speed changes both alike."""
    with _Running("untraced", program) as plain, _Running(tool, program) as traced:
        seconds, plain_seconds = traced.seconds(), plain.seconds()
    return seconds / plain_seconds, plain_seconds


def _program(name: str) -> list[str]:
    cells, seconds = [], 0.0
    for tool in list(_TOOLS)[1:]:
        ratio, seconds = _ratio(tool, name)
        cells.append(f"{ratio:.2f}")
    return [name.replace("_", " "), f"{seconds:.1f} s", *cells]


def _connect(server: _Running, port: int) -> socket.socket:
    while server.poll() is None:
        with suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port))
        time.sleep(0.05)
    raise RuntimeError(f"the server has ended: {server.args}")


def _request_seconds(connection: socket.socket) -> float:
    started = time.perf_counter()
    for i in range(_REQUESTS):
        connection.sendall(b"GET /items/%d?limit=2 HTTP/1.1\r\nHost: x\r\n\r\n" % i)
        while not connection.recv(4096).endswith(b"}"):
            pass
    return (time.perf_counter() - started) / _REQUESTS


def _service(name: str, client_core: int) -> list[str]:
    """All the servers run at once, and get short bursts of requests in turn."""
    with ExitStack() as stack:
        connections = []
        for tool in _TOOLS:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            server = stack.enter_context(_Running(tool, "fastapi_service", str(port)))
            connections.append(stack.enter_context(_connect(server, port)))
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {client_core})
        bursts = [[_request_seconds(each) for each in connections] for _ in range(_BURSTS + 10)][
            10:
        ]
    ratios = (median(burst[i] / burst[0] for burst in bursts) for i in range(1, len(_TOOLS)))
    plain = f"{median(burst[0] for burst in bursts) * 1e6:.0f} µs"
    return [name, plain, *(f"{ratio:.2f}" for ratio in ratios)]


def main(wanted: list[str] | None = None) -> None:
    names = _PYTHON + _MODELS * bool(find_spec("transformers"))
    rows = [_program(name) for name in names if not wanted or name in wanted]
    if not wanted or "fastapi_service" in wanted:
        cores = os.sched_getaffinity(0)
        rows.append(_service("a FastAPI request", min(cores)))
        rows.append(_service("… with the client on the server's core", max(cores)))
    table(["Times the untraced program", *_TOOLS], *rows)
