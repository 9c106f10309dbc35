"""What a log says about the process and the threads that write it."""

from __future__ import annotations

import os
import platform
import sys
import threading
import time

from profstubs._core.text import Value
from profstubs.annotating.values import describe


def process_facts() -> dict[str, Value]:
    rank = os.getenv("RANK", "")
    facts: dict[str, Value] = {"host": platform.node(), "name": _process_name()}
    if rank.isdecimal():
        facts["rank"] = int(rank)
        facts["name"] = f"rank {int(rank)}: {facts['name']}"
    return facts


def _process_name() -> Value:
    # Modules that the program has not imported have nothing to tell, and stay unimported.
    get_worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if get_worker_info and (worker := get_worker_info()):
        return f"DataLoader worker {worker.id}"
    processes = sys.modules.get("multiprocessing.process")
    if processes and processes.current_process().name != "MainProcess":
        return describe(processes.current_process().name)
    folder, script = os.path.split(sys.argv[0] if sys.argv else "")
    if script == "__main__.py":
        return os.path.basename(folder)
    return "python" if script in ("", "-c", "-m", "-") else script


def thread_facts() -> tuple[str, int]:
    return str(threading.current_thread().name), threading.get_native_id()


def wall_offset_ns() -> int:
    """Wall-clock time minus the clock that times ranges, from the tightest of five tries."""
    tries = [(time.perf_counter_ns(), time.time_ns(), time.perf_counter_ns()) for _ in range(5)]
    before, wall, after = min(tries, key=lambda clocks: clocks[2] - clocks[0])
    return wall - (before + after) // 2
