"""Threads, contexts, tasks and generators that run the jobs they are given, one turn at a time."""

import asyncio
import contextvars
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

PLAIN_SUBMIT = ThreadPoolExecutor.submit  # A recording replaces it with one that carries context.
LEAVE = object()


class Caught(Exception):
    """Leaves an actor's `with` block."""


class Fatal(Exception):
    """Leaves the whole actor."""


def send(awaitable):
    """Run it until it waits, and say whether it did."""
    with suppress(StopIteration, StopAsyncIteration):
        awaitable.send(None)
        return True
    return False


def generator(actor):
    while actor.block:
        with suppress(Caught), actor.block:
            while actor.work():
                yield


async def async_generator(actor):
    while actor.block:
        with suppress(Caught), actor.block:
            while actor.work():
                yield
                if not actor.work():
                    break
                await asyncio.sleep(0)


async def task(actor):
    while actor.block:
        with suppress(Caught), actor.block:
            while actor.work():
                actor.waiting = actor.loop.create_future()
                actor.loop.stop()
                await actor.waiting


BODIES = {"generator": generator, "async generator": async_generator, "task": task}


class Actor:
    """One with a body keeps `block` open in a real `with`, until a job returns LEAVE or raises."""

    def __init__(self, kind, body=None):
        self.kind, self.jobs = kind, []
        self.block = self.waiting = self.loop = None
        if kind == "task":
            loop = self.loop = asyncio.new_event_loop()
            loop.set_exception_handler(lambda *_: None)  # It complains of abandoned tasks.
            self.real = loop.create_task(body(self))
            self.real.add_done_callback(lambda _: loop.stop())
        elif kind in BODIES:
            self.real = body(self)
        else:
            self.real = contextvars.copy_context() if kind == "context" else ThreadPoolExecutor(1)

    def work(self):
        sys.set_asyncgen_hooks(None, None)  # A loop would put off closing what is abandoned.
        while self.jobs:
            if self.jobs.pop(0)() is LEAVE:
                return False
        return True

    def run(self, *jobs):
        self.jobs = list(jobs)
        match self.kind:
            case "context":
                self.real.run(self.work)
            case "thread":
                PLAIN_SUBMIT(self.real, self.work).result()
            case "pool":
                self.real.submit(self.work).result()
            case "generator":
                next(self.real, None)
            case "async generator":
                step, self.waiting = self.waiting or self.real.asend(None), None
                self.waiting = step if send(step) else None
            case "task":
                if self.waiting:
                    self.waiting.set_result(None)
                self.loop.run_forever()
                if self.real.done():
                    self.real.result()

    def abandon(self):
        """Leave it to the garbage collector, here and now."""
        if self.kind in ("thread", "pool"):
            self.real.shutdown()
        if self.loop:
            if not self.waiting and not self.real.done():
                self.real.get_coro().close()  # Or Python warns that it was never awaited.
            self.loop.close()
        cycle = [self.real, self.waiting]
        cycle.append(cycle)
        self.real = self.waiting = cycle = None
        if self.kind in BODIES:
            gc.collect()
