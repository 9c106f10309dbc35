"""The default domain, whose methods are the functions `profstubs.annotate` and its kin."""

from __future__ import annotations

from profstubs._core import hot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFAULT_DOMAIN = "default"

_default = hot.Domain(DEFAULT_DOMAIN)
annotate = _default.annotate
mark = _default.mark
counter = _default.counter
range_push = _default.range_push
range_pop = _default.range_pop
range_start = _default.range_start
range_end = _default.range_end


def _decorate(note: hot.Annotation, function: Any) -> Any:
    from profstubs.annotating.decorators import decorate

    return decorate(note, function)


hot.hooks.decorate = _decorate
