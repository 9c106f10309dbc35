"""A range for each `torch.profiler.record_function`."""

from __future__ import annotations

from typing import Any

from torch.autograd.profiler import record_function
from torch.compiler import is_compiling, is_dynamo_compiling

import profstubs
from profstubs_torch import profiler
from profstubs_torch.compiling import never_compiled
from profstubs_torch.internals import Patch

_ENTER, _EXIT = Patch("__enter__", record_function), Patch("__exit__", record_function)
PLUMBING = (record_function.__init__, _ENTER.plain, _EXIT.plain)

_listener: tuple[profstubs.Source, profstubs.Domain] | None = None
# The open ranges by the `id` of their record_function object, which is stored too so that its id is
# not reused. One that decorates a function can be entered many times at once. Those entries share a
# block, which matches each exit to its entry.
_open: dict[int, list[tuple[profstubs.Annotation, record_function]]] = {}


@never_compiled(nor_callees=True)
def _enter(self: record_function) -> Any:
    result = _ENTER.plain(self)
    if not is_compiling() and (listener := _listener) is not None:
        source, domain = listener
        try:
            if domain.enabled():
                entries = _open.setdefault(id(self), [])
                block = entries[0][0] if entries else domain.annotate(self.name)
                # The running profiler has this range already, from PyTorch.
                with profstubs.exclude(profiler.backend or "torch"):
                    entries.append((block.__enter__(), self))
        except Exception as error:
            source.set_aside(error)
    return result


@never_compiled(nor_callees=True)
def _exit(self: record_function, exc_type: Any, exc_value: Any, traceback: Any) -> Any:
    if not is_dynamo_compiling():  # Not `is_compiling`, which another thread may have made true.
        _end(id(self), exc_value)
    return _EXIT.plain(self, exc_type, exc_value, traceback)


def _end(key: int, error: BaseException | None) -> bool:
    try:
        entries = _open[key]
        block, _ = entries.pop()
    except LookupError:  # Nothing was recording at its entry, or `stop` has ended its range.
        return False
    if not entries:
        _open.pop(key, None)
    block.__exit__(None, error, None)
    return True


def start(source: profstubs.Source, domain: profstubs.Domain) -> None:
    global _listener
    _listener = source, domain
    _EXIT.apply(_exit)
    _ENTER.apply(_enter)


def stop() -> None:
    global _listener
    _listener = None
    _ENTER.undo()
    _EXIT.undo()
    for key in reversed(list(_open)):  # With the patch gone, we would not see their exits.
        while _end(key, None):
            pass
