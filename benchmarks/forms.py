"""Every public call that a program may make per range, while off and while recorded."""

from collections.abc import Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from typing import NamedTuple

from benchmarks import loops
from benchmarks.loops import BLOCK, IN_GENERATOR, IN_TASK, IN_THREADS, TWO_FIELDS
from benchmarks.measuring import Case, beside, fitted, recording, table

_SUBJECTS = """
from profstubs.context import debug_info, keys

def plain():
    pass

async def plain_coroutine():
    pass

def plain_generator():
    for i in range(10):
        yield i

async def plain_async_generator():
    for i in range(10):
        yield i

function = ps.annotate(plain)
coroutine = ps.annotate(plain_coroutine)
generator = ps.annotate(plain_generator)
async_generator = ps.annotate(plain_async_generator)

class Model:
    @ps.annotate
    def method(self, a, b, c):
        pass

model = Model()

class Trivial(ps.Mode):
    def on_start(self, span):
        return True

mode = Trivial()

def handled(request):
    with ps.debug_info(request=request), ps.annotate("handle"):
        return ps.capture()
"""

_IN_RANGE = 'enter(ps.annotate("outer"))'
_LABELLED = "enter(ps.debug_info(request=17))"
_IN_REQUEST = f"{_LABELLED}; {_IN_RANGE}"
_FILL = 'for _ in range({} * 50_000 * ps.enabled()): ps.mark("x")'
_WITH_VALUE = 'with ps.annotate("x", value=value): pass'


class Form(NamedTuple):
    statement: str
    setup: str = ""
    """Runs once, inside the recording. What it passes to `enter` stays entered."""
    place: str = loops.IN_FUNCTION
    over: str = ""
    """A statement whose time is taken off."""
    frames: bool = False
    keep_last: int | None = None
    needs: str = "profstubs"


FORMS = {
    "block": Form(BLOCK),
    "decorated call": Form("function()"),
    "decorated method, three arguments": Form("model.method(1, 2, 3)"),
    "two fields": Form(TWO_FIELDS),
    "a NumPy array as a field": Form(_WITH_VALUE, "import numpy; value = numpy.ones((16, 64))"),
    "a tensor as a field": Form(
        _WITH_VALUE, "import torch; value = torch.ones(16, 64)", needs="torch"
    ),
    "a short list as a field": Form(_WITH_VALUE, "value = [1, 2, 3]"),
    "decorated coroutine, over a plain one": Form(
        "await coroutine()", place=IN_TASK, over="await plain_coroutine()"
    ),
    "decorated generator of ten, over a plain one": Form(
        "for _ in generator(): pass", over="for _ in plain_generator(): pass"
    ),
    "decorated async generator of ten, over a plain one": Form(
        "async for _ in async_generator(): pass",
        place=IN_TASK,
        over="async for _ in plain_async_generator(): pass",
    ),
    "block in a task": Form(BLOCK, place=IN_TASK),
    "asyncio.sleep(0), with no range": Form("await asyncio.sleep(0)", place=IN_TASK),
    "block under 40 awaits": Form(BLOCK, place=loops.UNDER_AWAITS),
    "block in a generator that holds a range": Form(BLOCK, place=IN_GENERATOR),
    "block under debug_info": Form(BLOCK, _LABELLED),
    "block under 1,000 debug_info": Form(BLOCK, f"for _ in range(1000): {_LABELLED}"),
    "block inside a range": Form(BLOCK, _IN_RANGE),
    "block inside 1,000 ranges": Form(BLOCK, f"for _ in range(1000): {_IN_RANGE}"),
    "block on 8 threads": Form(BLOCK, place=IN_THREADS),
    "block under Sample(every=100)": Form(BLOCK, "enter(ps.Sample(every=100))"),
    "block under a trivial Mode": Form(BLOCK, "enter(mode)"),
    "block with frames=True": Form(BLOCK, frames=True),
    "block under keep_last=200MB, once full": Form(BLOCK, _FILL.format(200), keep_last=200 * 10**6),
    "block under keep_last=2MB, once full": Form(BLOCK, _FILL.format(2), keep_last=2 * 10**6),
    "links to two states": Form(
        'with ps.annotate("x", links=states): pass', "states = [handled(1), handled(2)]"
    ),
    "mark": Form('ps.mark("x")'),
    "counter": Form('ps.counter("x", 3)'),
    "range_push and range_pop": Form('ps.range_push("x"); ps.range_pop()'),
    "range_start and range_end": Form('ps.range_end(ps.range_start("x"))'),
    "set_fields": Form("ps.set_fields(rows=3)", _IN_RANGE),
    "enabled": Form("ps.enabled()"),
    "debug_info": Form("with ps.debug_info(request=17): pass"),
    "get_debug_info": Form('ps.get_debug_info("request")', _LABELLED),
    "debug_info.push and pop": Form('debug_info.push("request", 17); debug_info.pop("request")'),
    "include a domain": Form('with ps.include("domain:x"): pass'),
    "exclude the recorder": Form('with ps.exclude("record"): pass'),
    "keys.set_excluded, on and off": Form(
        'keys.set_excluded("record", True); keys.set_excluded("record", False)'
    ),
    "scope": Form('with ps.scope("x"): pass'),
    "current_scope": Form("ps.current_scope()", _IN_RANGE),
    "entering a Mode": Form("with mode: pass"),
    "capture and restore": Form("with ps.restore(ps.capture()): pass", _IN_REQUEST),
    "wrap and its call": Form("ps.wrap(plain)()", _IN_REQUEST),
    "new_context": Form("with ps.new_context(): pass", _IN_REQUEST),
}


def _times(peer: Case, form: Form, recorded: bool) -> str:
    with ExitStack() as stack:
        if recorded:
            stack.enter_context(recording(form.frames, form.keep_last))
        names = loops.run(_SUBJECTS + form.setup, enter=stack.enter_context)
        over = loops.loop(form.over, form.place, **names) if form.over else None
        case = Case(loops.loop(form.statement, form.place, **names), over=over)
        # The threads' bursts stay long, so that starting them is a small part.
        return f"{beside(peer, case if form.place is IN_THREADS else fitted(case))[1]:.2f}"


def matching(texts: Sequence[str]) -> list[str]:
    """The names that contain any of the texts."""
    return [name for name in FORMS if any(text.lower() in name.lower() for text in texts)]


def main(chosen: Sequence[str] = tuple(FORMS)) -> None:
    peer = fitted(Case(loops.loop(loops.NVTX_BLOCK)))
    rows = [
        [name, _times(peer, FORMS[name], False), _times(peer, FORMS[name], True)]
        for name in chosen
        if find_spec(FORMS[name].needs)
    ]
    table([f"Times N, which is {beside(peer, peer)[0]:,.0f} ns", "off", "recorded"], *rows)
