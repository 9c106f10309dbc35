"""A thousand tasks that each hold a range across an await, and time it by their own clock."""

import asyncio
import json
import random
import time
from pathlib import Path

import profstubs as ps

clocks = {}


async def request(i):
    before = time.perf_counter_ns()
    with ps.annotate(f"request {i}"):
        start = time.perf_counter_ns()
        await asyncio.sleep(random.Random(i).uniform(0, 0.1))
        inside = time.perf_counter_ns() - start
    clocks[f"request {i}"] = inside, time.perf_counter_ns() - before


def rows():
    with ps.annotate("held"):
        yield


async def main():
    await asyncio.gather(*map(request, range(1000)))


asyncio.run(main())
source = rows()
next(source)
with ps.annotate("consumer"):
    list(source)
    time.sleep(0.05)
Path("clocks.json").write_text(json.dumps(clocks))
