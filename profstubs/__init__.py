"""Mark a range once, and see it in Nsight Systems, VTune, torch.profiler or our recorder.

PYTEST_DONT_REWRITE keeps pytest from warning that this was imported before it started.
"""

from __future__ import annotations

import os as _os

from profstubs import _wiring
from profstubs._core.hot import Block as Annotation
from profstubs._core.hot import (
    Domain,
    Span,
    State,
    capture,
    current_scope,
    debug_info,
    get_debug_info,
    new_context,
    restore,
    scope,
    set_fields,
    wrap,
)
from profstubs._core.text import c_text
from profstubs.annotating.builtin_modes import Sample, Synchronize
from profstubs.annotating.ranges import (
    DEFAULT_DOMAIN,
    annotate,
    counter,
    enabled,
    mark,
    range_end,
    range_pop,
    range_push,
    range_start,
)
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
from profstubs.backend.routing import set_attached
from profstubs.backend.status import BackendStatus, backends
from profstubs.backend.stubs import INTERFACE_VERSION, DefaultStubs, Event, HostStubs, ProfilerStubs
from profstubs.context.keys import exclude, include
from profstubs.context.modes import Mode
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
from profstubs.sources.interface import Source
from profstubs.sources.registry import register_source

# The modules above do not import even `typing`, so that a program which only annotates starts
# quickly. They are not imported lazily, as a module's __getattr__ slows every `profstubs.annotate`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from profstubs.trace import Diff, Trace
    from profstubs.trace.trace import Runs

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
    "Source",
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
    "diff",
    "enabled",
    "exclude",
    "get_debug_info",
    "get_stubs",
    "hookimpl",
    "include",
    "itt_stubs",
    "load",
    "mark",
    "new_context",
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
    "register_source",
    "restore",
    "scope",
    "set_attached",
    "set_fields",
    "wrap",
]


def load(path: str | _os.PathLike[str]) -> Trace:
    """Read a recording, finished or not."""
    from profstubs.trace import Trace

    return Trace.load(path)


def diff(before: Runs, after: Runs) -> Diff:
    """Compare two sides. Each is a recording, a folder of them, a `Trace`, or a list of those."""
    from profstubs.trace import Diff
    from profstubs.trace.trace import summaries

    return Diff(summaries(before), summaries(after))


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext profstubs`."""
    _ipython().load(shell)


def unload_ipython_extension(shell: object) -> None:
    _ipython().unload(shell)


def _ipython() -> ModuleType:
    """It is imported by name, as the layers below it import this package."""
    from importlib import import_module

    return import_module("profstubs.integrations.ipython")


_wiring.connect()
