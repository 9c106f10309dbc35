"""An asyncio inference service with a thread pool and a batching queue.

profstubs run examples/service.py
profstubs report --where request=17
profstubs report --by request
"""

import asyncio
import hashlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import profstubs as ps

BATCH_SIZE = 8


@ps.annotate("tokenize")
def tokenize(text):
    return hashlib.pbkdf2_hmac("sha256", text.encode(), b"", 10 * len(text))


@ps.annotate("model")
def model(inputs):
    time.sleep(0.008 + 0.001 * len(inputs))  # As if waiting for a device.
    return [tokens.hex() for tokens in inputs]


class Service:
    def __init__(self, pool):
        self.pool = pool
        self.queue = asyncio.Queue()

    async def in_pool(self, function, argument):
        return await asyncio.get_running_loop().run_in_executor(self.pool, function, argument)

    async def batcher(self):
        while True:
            jobs = [await self.queue.get()]
            await asyncio.sleep(0.002)  # Give the batch a moment to fill.
            while len(jobs) < BATCH_SIZE and not self.queue.empty():
                jobs.append(self.queue.get_nowait())
            ps.counter("queue depth", self.queue.qsize())
            inputs, states, futures = zip(*jobs, strict=True)
            with ps.annotate("batch", links=states, size=len(jobs)):
                outputs = await self.in_pool(model, inputs)
            for future, output in zip(futures, outputs, strict=True):
                future.set_result(output)

    @ps.annotate("stream")
    async def stream(self, output):
        for start in range(0, len(output), 16):
            await asyncio.sleep(0.001)
            yield output[start : start + 16]

    @ps.annotate("handle")
    async def handle(self, text):
        tokens = await self.in_pool(tokenize, text)
        future = asyncio.get_running_loop().create_future()
        self.queue.put_nowait((tokens, ps.capture(), future))
        return "".join([piece async for piece in self.stream(await future)])


async def client(service, request):
    chance = random.Random(request)
    await asyncio.sleep(chance.uniform(0, 0.12))
    with ps.debug_info(request=request):
        return await service.handle("word " * chance.randint(20, 400))


async def main():
    with ThreadPoolExecutor(2, thread_name_prefix="pool") as pool:
        service = Service(pool)
        batcher = asyncio.create_task(service.batcher())
        replies = await asyncio.gather(*(client(service, request) for request in range(24)))
        batcher.cancel()
    print(f"served {len(replies)} requests")


if __name__ == "__main__":
    asyncio.run(main())
