"""What a log says about the process and the threads that write it."""

from __future__ import annotations

import os
import platform
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache

from profstubs._core import hot
from profstubs._core.logformat import CAVEAT_FACT, COST_FACT, Header
from profstubs._core.text import Value
from profstubs.annotating.values import describe
from profstubs.sources import registry as sources


def process_facts() -> dict[str, Value]:
    rank = os.getenv("RANK", "")
    facts: dict[str, Value] = {"host": platform.node(), "name": _process_name()}
    if rank.isdecimal():
        facts["rank"] = int(rank)
        facts["name"] = f"rank {int(rank)}: {facts['name']}"
    for slot in sources.slots():
        if slot.is_wanted:
            facts[COST_FACT + slot.name] = int(slot.source.range_cost_ns) if slot.source else 0
            if caveat := slot.caveat():
                facts[CAVEAT_FACT + slot.name] = str(caveat)
    return facts


def _process_name() -> Value:
    # Look only at modules that the program has imported. The others cannot apply.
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
    # For a thread that is still starting, current_thread() would add a dummy to the program's list.
    own, native_id = threading.get_ident(), threading.get_native_id()
    found = (thread for thread in reversed(threading.enumerate()) if thread.ident == own)
    return next((str(thread.name) for thread in found), f"Thread {native_id}"), native_id


@cache
def clock_id() -> int:
    """An id that is equal for processes that share a monotonic clock and mapped pages."""
    facts = platform.node().encode(errors="replace")
    for path in ("/proc/sys/kernel/random/boot_id", "/proc/self/timens_offsets"):
        with suppress(FileNotFoundError, PermissionError), open(path, "rb") as file:
            facts += file.read()
    return zlib.crc32(facts) << 31 ^ zlib.adler32(facts)


def to_own_clock_ns(header: Header) -> int:
    """The offset that converts a segment's times to this process's monotonic clock."""
    return 0 if header.clock == clock_id() else header.wall_offset_ns - hot.wall_offset_ns()


def new_token() -> int:
    return int.from_bytes(os.urandom(8)) >> 1 | 1
