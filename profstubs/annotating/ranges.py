"""The default domain.

Its methods are the public functions `profstubs.annotate`, `mark` and so on.
"""

from profstubs._core import hot

DEFAULT_DOMAIN = "default"

_default = hot.Domain(DEFAULT_DOMAIN)
annotate = _default.annotate
enabled = _default.enabled
mark = _default.mark
counter = _default.counter
range_push = _default.range_push
range_pop = _default.range_pop
range_start = _default.range_start
range_end = _default.range_end
hot.share(annotate, enabled, mark, counter, range_push, range_pop, range_start, range_end)
