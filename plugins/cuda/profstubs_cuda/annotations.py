"""Ranges, marks and counters through NVTX. This is imported only when a tool is attached."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import nvtx

# Domain.get_event_attributes() would make these too, but remembers every name for ever.
from nvtx._lib import DummyDomain, EventAttributes, RegisteredString, pop_range, push_range

from profstubs import DEFAULT_DOMAIN, Span, c_text
from profstubs_cuda.colors import argb

_LONGEST_CACHED_NAME = 256


def is_attached() -> bool:
    return bool(nvtx.enabled()) and not isinstance(nvtx.get_domain(), DummyDomain)


class Label:
    """A name and colour in one domain, ready to be sent."""

    __slots__ = ("attributes", "domain", "pop", "push")

    def __init__(self, domain: str, name: str, color: str | int | None) -> None:
        self.domain = nvtx.get_domain(None if domain == DEFAULT_DOMAIN else c_text(domain))
        # Registered, because Nsight's --nvtx-capture trigger only sees registered names.
        message = RegisteredString(self.domain.handle, c_text(name))
        self.attributes = EventAttributes(self.domain, message, argb(color))
        self.push = partial(push_range, self.attributes, self.domain.handle)
        self.pop: Callable[[], object] = partial(pop_range, self.domain.handle)

    def with_payload(self, span: Span) -> Any:
        """The attributes, with the span's first numeric field if it has one."""
        for value in span.fields.values():
            if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
                plain = self.attributes
                return EventAttributes(self.domain, plain.message, plain.color, None, value)
        return self.attributes


_cached_label = lru_cache(maxsize=4096)(Label)


def label(domain: str, name: str, color: str | int | None = None) -> Label:
    return (_cached_label if len(name) <= _LONGEST_CACHED_NAME else Label)(domain, name, color)


def prepare_range(span: Span) -> tuple[Callable[[], Any], Callable[..., object]]:
    found = label(span.domain, span.name, span.color)
    if span.suspendable:
        return partial(found.domain.start_range, found.attributes), found.domain.end_range
    return found.push, found.pop


def begin_range(span: Span) -> Callable[[], object]:
    found = label(span.domain, span.name, span.color)
    if span.suspendable:
        return partial(found.domain.end_range, found.domain.start_range(found.with_payload(span)))
    found.domain.push_range(found.with_payload(span))
    return found.pop


def emit_mark(span: Span) -> None:
    found = label(span.domain, span.name, span.color)
    found.domain.mark(found.with_payload(span))


@lru_cache(maxsize=1024)
def counter(domain: str, name: str) -> Any:
    return label(domain, name).domain.get_counter(c_text(name), float)
