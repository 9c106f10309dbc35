# cython: language_level=3, binding=False, auto_pickle=False, always_allow_keywords=False
# cython: boundscheck=False, wraparound=False, freethreading_compatible=True
"""Tasks, markers and counters through ITT. It can be imported only when a collector is attached."""

cimport cython
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int64_t, uint64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport getpid

import os
import threading

from profstubs import DEFAULT_DOMAIN, c_text
from profstubs_itt import library

cdef extern from "Python.h":
    PyObject* PyThreadState_GetDict()

include "itt_api.pxi"
include "overlapped.pxi"

cdef enum:  # ITT never frees these objects, and compares each new one with all the others.
    MOST_NAMES = 50_000
    MOST_DOMAINS = 1000
    MOST_COUNTERS = 1000

# The addresses of ITT's objects, by name.
cdef dict range_names = {}
cdef dict key_names = {}
cdef dict domains = {}
cdef dict counters = {}


cdef Name name_for(str text, dict names) except? NULL:
    found = names.get(text)
    if found is None:
        text = c_text(text)
        if len(names) >= MOST_NAMES and text not in names:
            text = f"(not among the first {MOST_NAMES} names)"
        if text not in names:
            create = string_handle_create[0]
            names[text] = <size_t>create(text.encode()) if create else 0
        found = names[text]
    return <Name><size_t>found


cdef domain_t* domain_for(str text) except? NULL:
    found = domains.get(text)
    if found is None:
        text = c_text(text)
        is_full = len(domains) - (DEFAULT_DOMAIN in domains) >= MOST_DOMAINS
        if is_full and text != DEFAULT_DOMAIN and text not in domains:
            text = f"(not among the first {MOST_DOMAINS} domains)"
        if text not in domains:
            create, name = domain_create[0], "profstubs" if text == DEFAULT_DOMAIN else text
            domains[text] = <size_t>create(name.encode()) if create else 0
        found = domains[text]
    return <domain_t*><size_t>found


cdef int add_metadata(domain_t* domain, Id id, tuple values) except -1:
    """Add key, value pairs to a task. With NO_ID, they go to the thread's innermost task."""
    cdef Py_ssize_t i, size
    cdef int64_t integer
    cdef double real
    cdef const char* text
    for i in range(0, len(values), 2):
        key, value = name_for(values[i], key_names), values[i + 1]
        if type(value) is str:
            text = PyUnicode_AsUTF8AndSize(value, &size)
            if may_call(metadata_str_add, domain):
                metadata_str_add[0](domain, id, key, text, size)
        elif not may_call(metadata_add, domain):
            pass
        elif type(value) is float:
            real = value
            metadata_add[0](domain, id, key, METADATA_DOUBLE, 1, &real)
        else:
            integer = value
            metadata_add[0](domain, id, key, METADATA_S64, 1, &integer)
    return 0


@cython.final
@cython.no_gc
cdef class Label:
    """The ITT handles for one name in one domain."""

    cdef domain_t* domain
    cdef Name name

    def __init__(self, str domain not None, str name not None):
        self.domain, self.name = domain_for(domain), name_for(name, range_names)

    cpdef mark(self, tuple values):
        this_thread()
        cdef Id id = new_id(self.domain) if values else NO_ID
        if may_call(marker, self.domain):
            marker[0](self.domain, id, self.name, SCOPE_THREAD)
        if values:
            add_metadata(self.domain, id, values)
            free_id(self.domain, id)

    def push(self, tuple values not None, /):
        this_thread()
        if may_call(task_begin, self.domain):
            task_begin[0](self.domain, NO_ID, NO_ID, self.name)
        try:
            add_metadata(self.domain, NO_ID, values)
        except:  # A signal handler raised, so the caller will never pop this task.
            self.pop(None, (), ())
            raise

    def pop(self, _handle, _values, tuple changes not None, /):
        try:
            add_metadata(self.domain, NO_ID, changes)
        finally:
            if may_call(task_end, self.domain):
                task_end[0](self.domain)

    def start(self, tuple values not None, /):
        return start_task(self, values)

    def end(self, Task task not None, tuple values not None, tuple changes not None, /):
        finish_task(self, task, values, changes)


def emit_mark(span, /):
    Label(span.domain, span.name).mark(span.values)


def emit_counter(span, double value, /):
    key = span.domain, span.name
    found = counters.get(key)
    if found is None:
        if len(counters) >= MOST_COUNTERS:
            key = DEFAULT_DOMAIN, f"(not among the first {MOST_COUNTERS} counters)"
        if key not in counters:
            counters[key] = <size_t>new_counter(domain_for(key[0]), c_text(key[1]).encode())
        found = counters[key]
    if found and counter_set_value_v3[0] != NULL:
        counter_set_value_v3[0](<void*><size_t>found, &value)


cdef void* new_counter(domain_t* domain, const char* name) noexcept:
    if domain == NULL or counter_create_v3[0] == NULL:
        return NULL
    return counter_create_v3[0](domain, name, METADATA_DOUBLE)


def set_paused(bint paused):
    call = pause_collector[0] if paused else resume_collector[0]
    if call != NULL:
        call()
