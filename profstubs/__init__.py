"""Mark a range once, and see it in Nsight Systems, VTune, torch.profiler or our recorder."""

from __future__ import annotations

import os as _os

from profstubs._core import hot as _hot
from profstubs._core.hot import Annotation, Domain, Span, State, capture, scope
from profstubs._core.text import c_text
from profstubs.annotating import torchcompile as _torchcompile
from profstubs.annotating.builtin_modes import Sample, Synchronize
from profstubs.annotating.ranges import (
    DEFAULT_DOMAIN,
    annotate,
    counter,
    mark,
    range_end,
    range_pop,
    range_push,
    range_start,
)
from profstubs.backend import routing as _routing  # noqa: F401
from profstubs.backend.registry import (
    cuda_stubs,
    get_stubs,
    hookimpl,
    itt_stubs,
    privateuse1_stubs,
    register_cuda_methods,
    register_itt_methods,
    register_methods,
    register_privateuse1_methods,
)
from profstubs.backend.status import BackendStatus, backends
from profstubs.backend.stubs import INTERFACE_VERSION, DefaultStubs, Event, HostStubs, ProfilerStubs
from profstubs.context.carrying import restore, wrap
from profstubs.context.debug_info import debug_info
from profstubs.context.debug_info import get as get_debug_info
from profstubs.context.keys import exclude, include
from profstubs.context.modes import Mode
from profstubs.context.scopes import current_scope
from profstubs.errors import (
    BackendNotEnabledError,
    EventUnavailableError,
    OutputExistsError,
    ProfstubsError,
    ProfstubsWarning,
    RecordingError,
    TraceError,
    UnknownKeyError,
)
from profstubs.recorder.profile import profile

# What is imported above avoids even `typing`, so that a program which only annotates starts
# quickly. A module-level __getattr__ would be no way out: it slows every `profstubs.annotate`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from profstubs.trace import Trace

__version__ = "0.2.0"
__all__ = [
    "DEFAULT_DOMAIN",
    "INTERFACE_VERSION",
    "Annotation",
    "BackendNotEnabledError",
    "BackendStatus",
    "DefaultStubs",
    "Domain",
    "Event",
    "EventUnavailableError",
    "HostStubs",
    "Mode",
    "OutputExistsError",
    "ProfilerStubs",
    "ProfstubsError",
    "ProfstubsWarning",
    "RecordingError",
    "Sample",
    "Span",
    "State",
    "Synchronize",
    "TraceError",
    "UnknownKeyError",
    "annotate",
    "backends",
    "c_text",
    "capture",
    "counter",
    "cuda_stubs",
    "current_scope",
    "debug_info",
    "exclude",
    "get_debug_info",
    "get_stubs",
    "hookimpl",
    "include",
    "itt_stubs",
    "load",
    "mark",
    "privateuse1_stubs",
    "profile",
    "range_end",
    "range_pop",
    "range_push",
    "range_start",
    "register_cuda_methods",
    "register_itt_methods",
    "register_methods",
    "register_privateuse1_methods",
    "restore",
    "scope",
    "wrap",
]


def load(path: str | _os.PathLike[str]) -> Trace:
    """Read a recording, finished or not."""
    from profstubs.trace import Trace

    return Trace.load(path)


def _reduce_state(state: State) -> tuple[object, ...]:
    from profstubs.recorder.pickling import reduce_state

    return reduce_state(state)


_hot.hooks.reduce_state = _reduce_state
_torchcompile.prepare()

if _folder := _os.getenv("PROFSTUBS_RECORDING"):
    from profstubs.recorder.session import join as _join

    _join(_folder)
