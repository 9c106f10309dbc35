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

# nvtx keeps every domain for ever.
MAX_DOMAINS = 1000
OVERFLOW_DOMAIN = f"(not among the first {MAX_DOMAINS} domains)"
_domains: set[str] = set()


def is_attached() -> bool:
    return bool(nvtx.enabled()) and not isinstance(nvtx.get_domain(), DummyDomain)


def _domain(name: str) -> Any:
    if name == DEFAULT_DOMAIN:
        return nvtx.get_domain(None)
    name = c_text(name)
    if len(_domains) < MAX_DOMAINS:
        _domains.add(name)
    return nvtx.get_domain(name if name in _domains else OVERFLOW_DOMAIN)


class Label:
    """A name and colour in one domain, ready to be sent."""

    __slots__ = ("attributes", "domain", "pop", "push", "spare")

    def __init__(self, domain: str, name: str, color: str | int | None) -> None:
        self.domain = _domain(domain)
        # Registered, because Nsight's --nvtx-capture trigger only sees registered names.
        message = RegisteredString(self.domain.handle, c_text(name))
        self.attributes = EventAttributes(self.domain, message, argb(color))
        self.push = partial(push_range, self.attributes, self.domain.handle)
        self.pop: Callable[[], object] = partial(pop_range, self.domain.handle)
        self.spare: list[Any] = []

    def send(self, call: Callable[[Any], Any], span: Span) -> Any:
        """Call NVTX with the attributes, and with the span's first numeric field if it has one."""
        for value in span.fields.values():
            if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
                break
        else:
            return call(self.attributes)
        try:  # Making attributes takes longer than the call, so threads take turns with them.
            attributes = self.spare.pop()
        except IndexError:
            plain = self.attributes
            attributes = EventAttributes(self.domain, plain.message, plain.color)
        attributes.payload = value
        result = call(attributes)
        self.spare.append(attributes)
        return result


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
        return partial(found.domain.end_range, found.send(found.domain.start_range, span))
    found.send(found.domain.push_range, span)
    return found.pop


def emit_mark(span: Span) -> None:
    found = label(span.domain, span.name, span.color)
    found.send(found.domain.mark, span)


@lru_cache(maxsize=1024)
def counter(domain: str, name: str) -> Any:
    return label(domain, name).domain.get_counter(c_text(name), float)
