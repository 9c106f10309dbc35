"""Statements compiled into loops, as `timeit` does, so that each is spelt as a program would."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import nvtx

import profstubs as ps

BLOCK = 'with ps.annotate("x"): pass'
TWO_FIELDS = 'with ps.annotate("x", tokens=128, phase="decode"): pass'
NVTX_BLOCK = 'with nvtx.annotate("x"): pass'
ITT_BLOCK = 'with ittapi.task("x"): pass'

IN_FUNCTION = """
def loop(count):
    for _ in repeat(None, count):
        {}
"""

IN_TASK = """
async def task(count):
    for _ in repeat(None, count):
        {}

def loop(count):
    asyncio.run(task(count))
"""

UNDER_AWAITS = """
async def task(count, levels=40):
    if levels:
        return await task(count, levels - 1)
    for _ in repeat(None, count):
        {}

def loop(count):
    asyncio.run(task(count))
"""

IN_GENERATOR = """
def holding(count):
    with ps.annotate("held"):
        for _ in repeat(None, count):
            {}
            yield

def loop(count):
    for _ in holding(count):
        pass
"""

IN_THREADS = """
def work(count):
    for _ in repeat(None, count):
        {}

def loop(count):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [count // 8] * 8))
"""

_GLOBALS = {
    "ThreadPoolExecutor": ThreadPoolExecutor,
    "asyncio": asyncio,
    "nvtx": nvtx,
    "ps": ps,
    "repeat": repeat,
}


def run(source: str, /, **names: Any) -> dict[str, Any]:
    """Run the source as a module that has those globals, and return all that it then has."""
    namespace = {"__name__": "benchmark", **_GLOBALS, **names}
    exec(source, namespace)
    return namespace


def loop(statement: str, place: str = IN_FUNCTION, /, **names: Any) -> Callable[[int], None]:
    """A function that runs a one-line statement so many times."""
    return run(place.format(statement), **names)["loop"]
