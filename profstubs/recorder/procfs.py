"""What Linux's /proc says of processes."""

from __future__ import annotations

import os
import re
import sys
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

IS_PRESENT = sys.platform == "linux"
_CODE = re.compile(rb"^(\w+)-(\w+) r-xp (\w+) (\S+) ([1-9]\d*)", re.MULTILINE)


class Process:
    """One process. It is not a dataclass because that import would slow every `profstubs run`."""

    def __init__(self, pid: int, name: str, parent: int, started_ticks: int) -> None:
        self.pid, self.name, self.parent = pid, name, parent
        self.started_ticks = started_ticks
        """Its start time, in clock ticks since boot. With the pid, this identifies it uniquely."""

    def __hash__(self) -> int:
        return self.pid

    def __eq__(self, other: object) -> bool:
        mine = self.pid, self.started_ticks
        return isinstance(other, Process) and mine == (other.pid, other.started_ticks)


def process(pid: int | str) -> Process | None:
    """The process with that id, or None if it has ended."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            head, _, tail = file.read(4096).rpartition(b") ")
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    number, _, name = head.partition(b" (")
    state, parent, *rest = tail.split()
    if state in b"ZX":
        return None
    return Process(int(number), os.fsdecode(name), int(parent), int(rest[17]))


def descendants(pid: int) -> list[Process]:
    """All the processes below that one, with parents before their children."""
    children = defaultdict(list)
    for other in filter(None, map(process, filter(str.isdecimal, os.listdir("/proc")))):
        children[other.parent].append(other)
    found = children.pop(pid, [])
    for other in found:
        found += children.pop(other.pid, [])
    return found


class Region(NamedTuple):
    """A stretch of a process's memory."""

    start: int
    end: int
    source: tuple[bytes, ...]
    """The offset, device and inode of the mapped file."""


def code_regions(pid: int | str) -> list[Region]:
    with open(f"/proc/{pid}/maps", "rb") as file:
        found = _CODE.findall(file.read())
    return [Region(int(start, 16), int(end, 16), tuple(rest)) for start, end, *rest in found]


def user_of(pid: int) -> int | None:
    """The user id that the process creates files as.

    The owner of /proc/PID would not do, as that becomes root once a process changes its user.
    """
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        return next(int(line.split()[4]) for line in file if line.startswith(b"Uid:"))
    return None


def may_debug(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/mem", "r+b", buffering=0):
        return True
    return False


def has_children() -> bool:
    """Whether this process has any child. This is fast, and reaps no child."""
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def age_ns(pid: int) -> int:
    """For how long a process has run. Where that is unknown, a minute."""
    if sys.platform != "linux" or not (found := process(pid)):
        return 60 * 10**9
    started_ns = found.started_ticks * 10**9 // os.sysconf("SC_CLK_TCK")
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) - started_ns
