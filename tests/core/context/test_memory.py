"""No pattern of calls grows memory without bound."""

import pytest

from support import python

PATTERNS = {
    "pushes never popped": "ps.range_push('a')",
    "pushes that overlap": "ps.range_push('a'), library.range_pop()\n"
    "library.range_push('b'), ps.range_pop()",
    "pushes that exceptions end": "with suppress(KeyError), ps.annotate('a'):\n"
    "    ps.range_push('b'), {}[0]",
    "pushes in contexts that end": "contextvars.Context().run(ps.range_push, 'a')",
    "pushes in generators that end": "next(pusher())",
    "labels never popped": "debug_info.push('a', i)",
    "setters": "with ps.exclude('itt'): keys.set_excluded('cuda', i % 2)\n"
    "debug_info.force_current(None)",
    "each range linked to the last": "with ps.annotate('a', links=state): state = ps.capture()",
    "restore in a loop": "with ps.restore(state), ps.debug_info(a=i), ps.annotate('a'):\n"
    "    state = ps.capture()",
    "each context copied from the last": "context = context.run(inherit, i)",
    "work that wraps its successor": "job = job(i)",
    "endless domains": "with ps.Domain(f'domain {i}').annotate('a'): pass",
    "endless keys": "with ps.include(f'domain:{i}'), ps.annotate('a'): pass",
    "functions decorated again and again": "ps.annotate(lambda: None)()",
}

PROGRAM = """
import contextvars, gc, sys, warnings
from contextlib import suppress
from profstubs.context import debug_info, keys

warnings.simplefilter("ignore")
library, state, context = ps.Domain("library"), ps.capture(), contextvars.copy_context()

def inherit(i):
    with ps.debug_info(a=i), ps.annotate("a"):
        return contextvars.copy_context()

def pusher():
    yield ps.range_push("a")

def job(i):
    with ps.debug_info(a=i), ps.annotate("a"):
        return ps.wrap(original)
original = job

def blocks_after(start):
    global state, context, job
    for i in range(start, start + 60_000):
{}
    gc.collect()
    return len(gc.get_objects()) + sys.getallocatedblocks()

with ps.profile("run"):
    before, after = blocks_after(0), blocks_after(60_000)
assert after - before < 40_000, (before, after)  # Caches fill and empty, so it may differ a little.
"""


@pytest.mark.parametrize("pattern", PATTERNS.values(), ids=PATTERNS)
def test_memory_is_bounded(pattern):
    body = "\n".join(" " * 8 + line for line in pattern.splitlines())
    assert not python(PROGRAM.replace("{}", body)).stderr
