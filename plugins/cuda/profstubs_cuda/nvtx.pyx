# cython: language_level=3, binding=False, auto_pickle=False, always_allow_keywords=False
# cython: boundscheck=False, wraparound=False, freethreading_compatible=True
"""Ranges, marks and counters through NVTX, with their fields and debug info by name."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import os
import zlib
from functools import lru_cache

from profstubs import DEFAULT_DOMAIN, c_text
from profstubs_cuda.colors import argb

include "nvtx_api.pxi"
include "layouts.pxi"

cdef enum:
    MOST_DOMAINS = 1000  # Nsight Systems keeps every domain for ever.
    MOST_LABELS = 4096
    MOST_LAYOUTS = 16384
    LONGEST_CACHED_NAME = 256

cdef enum Call:
    MARK, PUSH, POP, START


cdef str default_domain = DEFAULT_DOMAIN
cdef int attached = -1


cpdef bint is_attached() except -1:
    global attached
    if attached < 0:
        is_wanted = os.getenv("NVTX_INJECTION64_PATH") and not os.getenv("NVTX_DISABLE")
        attached = bool(is_wanted) and tool_is_loaded()
    return attached


@cython.final
cdef class Domain:
    cdef nvtxDomainHandle_t handle
    cdef dict layouts
    cdef uint64_t empty_text
    cdef bint is_wanted, is_inherited

    def __init__(self, name):
        self.handle = NULL if name == DEFAULT_DOMAIN else nvtxDomainCreateA(name.encode())
        self.layouts = {}
        # Nsight Systems gives no handles for a domain that it filters out, or in a forked child
        # that it does not trace. It aborts such a child if it registers a schema or a counter.
        if self.handle != NULL or name == DEFAULT_DOMAIN:
            self.is_wanted = nvtxDomainRegisterStringA(self.handle, "profstubs") != NULL


cdef dict domains = {}


cdef Domain domain_called(name):
    name = c_text(name)
    if name not in domains and name != DEFAULT_DOMAIN:
        if len(domains) - (DEFAULT_DOMAIN in domains) >= MOST_DOMAINS:
            name = f"(not among the first {MOST_DOMAINS} domains)"
    return domains.get(name) or domains.setdefault(name, Domain(name))


@lru_cache(maxsize=1024)
def _category_number(Domain domain, str name):
    """A named category's number is the same in every process, and far from users' own numbers."""
    text = c_text(name).encode()
    number = 2**30 | zlib.crc32(text) % 2**30
    nvtxDomainNameCategoryA(domain.handle, number, text)
    return number


@cython.final
cdef class Label:
    """A name, colour and category in one domain, ready to be sent."""

    cdef tuple given
    cdef Domain domain
    cdef nvtxEventAttributes_t event
    cdef Layout layout  # The last one that was used.

    def __init__(self, *given):
        self.given = given
        self.register()

    cdef int register(self) except -1:
        domain_name, name, color, category = self.given
        cdef Domain domain = domain_called(domain_name)
        if not domain.is_wanted:
            self.domain = domain
            return 0
        if isinstance(category, str):
            category = _category_number(domain, category)
        self.event.version, self.event.size = NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE
        self.event.colorType, self.event.color = NVTX_COLOR_ARGB, argb(color)
        self.event.category = category or 0
        # Registered, because Nsight's --nvtx-capture trigger only sees registered names.
        self.event.messageType = NVTX_MESSAGE_TYPE_REGISTERED
        self.event.message.registered = nvtxDomainRegisterStringA(
            domain.handle, c_text(name).encode()
        )
        self.domain, self.layout = domain, None
        return 0

    def mark(self, tuple values not None, /):
        self.send(MARK, values)

    def push(self, tuple values not None, /):
        """Nsight Systems keeps one payload for a range, so the values wait for the pop."""
        self.send(PUSH, () if tool_takes_payload_at_pop() else values)

    def pop(self, _handle, tuple values not None, tuple changes not None, /):
        try:
            if changes and not tool_takes_payload_at_pop():
                self.mark_changes(values)
        finally:  # Marking may run Python code, in which a signal handler can raise.
            self.send(POP, values if tool_takes_payload_at_pop() else ())

    def start(self, tuple values not None, /):
        return self.send(START, values)

    def end(self, uint64_t handle, tuple values not None, tuple changes not None, /):
        """Nsight Systems ignores an end that has a payload, and leaves the range open."""
        try:
            if changes:
                self.mark_changes(values)
        finally:
            if self.domain.is_wanted:
                nvtxDomainRangeEnd(self.domain.handle, handle)

    cdef int mark_changes(self, tuple values) except -1:
        domain, name, color, category = self.given
        label(domain, f"{name} [fields]", color, category).send(MARK, values)
        return 0

    cdef inline uint64_t send(self, Call call, tuple values) except? 0:
        with cython.critical_section(self):
            if self.domain.is_inherited:
                self.register()
            if not self.domain.is_wanted:
                return 0
            return self.send_values(call, values) if values else self.call_nvtx(call, NULL)

    cdef uint64_t send_values(self, Call call, tuple values) except? 0:
        cdef uint64_t[64] usual
        cdef Layout layout = self.layout
        if layout is None or not layout.fits(values):
            layout = self.layout = layout_for(self.domain, values)
        cdef size_t size = layout.size_for(values)
        cdef void* data = <void*>usual if size <= sizeof(usual) else allocate(size)
        cdef nvtxPayloadData_t payload = nvtxPayloadData_t(layout.schema, size, data)
        try:
            layout.write(values, <char*>data)
            return self.call_nvtx(call, &payload if layout.schema else NULL)
        finally:
            if data != <void*>usual:
                PyMem_Free(data)

    cdef inline uint64_t call_nvtx(self, Call call, nvtxPayloadData_t* payload) noexcept:
        cdef nvtxDomainHandle_t domain = self.domain.handle
        if call == POP:
            if payload == NULL:
                nvtxDomainRangePop(domain)
            else:
                nvtxRangePopPayload(domain, payload, 1)
            return 0
        cdef nvtxEventAttributes_t event = self.event
        if payload != NULL:
            event.payloadType, event.reserved0 = NVTX_PAYLOAD_TYPE_EXT, 1
            event.payload.ullValue = <size_t>payload
        if call == START:
            return nvtxDomainRangeStartEx(domain, &event)
        if call == PUSH:
            nvtxDomainRangePushEx(domain, &event)
        else:
            nvtxDomainMarkEx(domain, &event)
        return 0


cdef dict labels = {}


cpdef Label label(domain, name, color=None, category=None):
    is_plain = color is None and category is None and domain is default_domain
    key = name if is_plain else (domain, name, color, category)
    found = labels.get(key)
    if found is None:
        found = Label(domain, name, color, category)
        if len(labels) >= MOST_LABELS:
            labels.clear()
        if len(name) <= LONGEST_CACHED_NAME:
            labels[key] = found
    return <Label>found


cpdef Label label_of(span):
    return label(span.domain, span.name, span.color, span.category)


def emit_mark(span):
    if is_attached():
        label_of(span).send(MARK, span.values)


@lru_cache(maxsize=4096)
def _counter(domain_name, name):
    cdef Domain domain = domain_called(domain_name)
    cdef nvtxCounterAttr_t counter
    cdef bytes text = c_text(name).encode()
    memset(&counter, 0, sizeof(counter))
    counter.structSize, counter.schemaId = sizeof(counter), NVTX_PAYLOAD_ENTRY_TYPE_DOUBLE
    counter.name = text
    return domain, nvtxCounterRegister(domain.handle, &counter) if domain.is_wanted else 0


def emit_counter(span, double value):
    if is_attached():
        domain, counter = _counter(span.domain, span.name)
        if counter:
            nvtxCounterSampleFloat64((<Domain>domain).handle, counter, value)


def _before_fork():
    """Nsight Systems aborts a traced child unless the forking thread has sent an NVTX event."""
    cdef Domain domain
    if attached > 0:
        for domain in [domain_called(DEFAULT_DOMAIN), *domains.copy().values()]:
            if domain.is_wanted:
                # The text is random, because a text that is registered already is not sent again.
                new_text = f"fork {os.urandom(8).hex()}".encode()
                nvtxDomainRegisterStringA(domain.handle, new_text)
                break


def _after_fork():
    """Nsight Systems drops a child's events if they use what its parent registered."""
    for domain in domains.values():
        (<Domain>domain).is_inherited = True
    domains.clear()
    _counter.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
