"""A range with an empty body, while no tool is attached."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import repeat

import profstubs as ps
from benchmarks import loops
from benchmarks.measuring import Case, beside, recording, table

_FEW = 4000


@contextmanager
def _recording_inside(enter: Callable[[], AbstractContextManager], times: int) -> Iterator[None]:
    with recording(), ExitStack() as stack:
        for _ in range(times):
            stack.enter_context(enter())
        yield


def _ours() -> dict[str, Case]:
    nested = partial(_recording_inside, lambda: ps.annotate("outer"))
    labelled = partial(_recording_inside, lambda: ps.debug_info(request=17))
    return {
        "profstubs, off": Case(loops.block),
        "profstubs, off, decorated call": Case(loops.decorated),
        "profstubs, off, two fields": Case(loops.with_fields),
        "profstubs, recorded": Case(loops.block, recording),
        "  decorated call": Case(loops.decorated, recording),
        "  two fields": Case(loops.with_fields, recording),
        "  in an asyncio task": Case(loops.in_task, recording),
        "  under debug_info": Case(loops.block, partial(labelled, 1)),
        "  under 1,000 debug_info": Case(loops.block, partial(labelled, 1000)),
        "  inside a range": Case(loops.block, partial(nested, 1)),
        "  inside 1,000 ranges": Case(loops.block, partial(nested, 1000)),
        "  on 8 threads": Case(loops.in_threads, recording),
    }


def _peer(enter: Callable[[str], AbstractContextManager], setting: Callable = nullcontext) -> Case:
    def loop(count: int) -> None:
        for _ in repeat(None, count):
            with enter("x"):
                pass

    return Case(loop, setting, _FEW)


def _peers() -> dict[str, Case]:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Else torch.profiler logs each start and stop.
    import torch
    from opentelemetry.sdk.trace import TracerProvider
    from viztracer import VizTracer

    fast, profiler = torch._C._profiler._RecordFunctionFast, torch.profiler.profile
    # A sparse tracer records without being started. Making one installs hooks that slow all code.
    tracer = VizTracer(verbose=0, log_sparse=True, register_global=False)
    sys.setprofile(None)
    threading.setprofile(None)

    @contextmanager
    def tracing() -> Iterator[None]:
        yield
        assert tracer.parse() > _FEW

    return {
        "_RecordFunctionFast, off": _peer(fast),
        "_RecordFunctionFast, recorded": _peer(fast, profiler),
        "ittapi.task, no collector": Case(loops.ittapi_block, count=_FEW),
        "viztracer log_event, recorded": _peer(tracer.log_event, tracing),
        "record_function, off": _peer(torch.profiler.record_function),
        "record_function, recorded": _peer(torch.profiler.record_function, profiler),
        "OpenTelemetry, no exporter": _peer(TracerProvider().get_tracer("x").start_as_current_span),
    }


def main() -> None:
    peer, rows = Case(loops.nvtx_block, count=50_000), []
    for name, case in {**_ours(), "nvtx.annotate, no tool (N)": peer, **_peers()}.items():
        ns, ratio = beside(peer, case)
        rows.append([name, f"{ns:,.0f}", f"{ratio:.2f}"])
    table(["One range", "ns", "times N"], *rows)
