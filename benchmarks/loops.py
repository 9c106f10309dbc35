"""One loop for each way to mark a range, spelt as a program would spell it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import ittapi
import nvtx

import profstubs as ps


def block(count: int) -> None:
    for _ in repeat(None, count):
        with ps.annotate("x"):
            pass


def with_fields(count: int) -> None:
    for _ in repeat(None, count):
        with ps.annotate("x", tokens=128, phase="decode"):
            pass


@ps.annotate
def _function() -> None:
    pass


def decorated(count: int) -> None:
    for _ in repeat(None, count):
        _function()


def in_task(count: int) -> None:
    async def task() -> None:
        for _ in repeat(None, count):
            with ps.annotate("x"):
                pass

    asyncio.run(task())


def in_threads(count: int, threads: int = 8) -> None:
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(block, [count // threads] * threads))


def nvtx_block(count: int) -> None:
    for _ in repeat(None, count):
        with nvtx.annotate("x"):
            pass


def nvtx_with_payload(count: int) -> None:
    for _ in repeat(None, count):
        with nvtx.annotate("x", payload=128):
            pass


def ittapi_block(count: int) -> None:
    for _ in repeat(None, count):
        with ittapi.task("x"):
            pass
