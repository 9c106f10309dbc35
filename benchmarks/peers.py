"""A range with an empty body beside those of other libraries, with no outside tool attached."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import ittapi

from benchmarks.loops import BLOCK, IN_TASK, ITT_BLOCK, NVTX_BLOCK, TWO_FIELDS, loop
from benchmarks.measuring import Case, beside, recording, table

_FEW = 4000


def _peer(enter: Callable[[str], AbstractContextManager], setting: Callable = nullcontext) -> Case:
    return Case(loop('with enter("x"): pass', enter=enter), setting, _FEW)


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
        "ittapi.task, no collector": Case(loop(ITT_BLOCK, ittapi=ittapi), count=_FEW),
        "viztracer log_event, recorded": _peer(tracer.log_event, tracing),
        "record_function, off": _peer(torch.profiler.record_function),
        "record_function, recorded": _peer(torch.profiler.record_function, profiler),
        "OpenTelemetry, no exporter": _peer(TracerProvider().get_tracer("x").start_as_current_span),
    }


def under_torch_profiler() -> None:
    import torch

    peer, rows = _peer(torch.profiler.record_function), []
    loops = {
        "Plain": loop(BLOCK),
        "Two fields": loop(TWO_FIELDS),
        "In an asyncio task": loop(BLOCK, IN_TASK),
    }
    for name, ours in loops.items():
        ns, ratio = beside(peer, Case(ours, torch.profiler.profile, _FEW))
        rows.append([name, f"{ns:,.0f}", f"{ratio:.2f}"])
    ns, ratio = beside(peer, Case(loop(BLOCK)))
    rows.append(["Plain, after it has stopped", f"{ns:,.0f}", f"{ratio:.2f}"])
    table(["Under torch.profiler", "ns", "times record_function"], *rows)


def main() -> None:
    peer, rows = Case(loop(NVTX_BLOCK), count=50_000), []
    ours = {
        "profstubs, off": Case(loop(BLOCK)),
        "profstubs, recorded": Case(loop(BLOCK), recording),
    }
    for name, case in {**ours, "nvtx.annotate, no tool (N)": peer, **_peers()}.items():
        ns, ratio = beside(peer, case)
        rows.append([name, f"{ns:,.0f}", f"{ratio:.2f}"])
    table(["One range", "ns", "times N"], *rows)
    under_torch_profiler()
