# cython: language_level=3, auto_pickle=False, freethreading_compatible=True
"""The addresses that recorder/pendingcalls.py needs. Only `profstubs attach` imports this."""

from libc.string cimport memset

cdef extern from "pending.h":
    ctypedef struct Places:
        size_t run_text, is_true, initialized, main_interpreter, interpreter
        size_t calls, first, end, count, busy, requested, breaker, spare
        size_t slots, slot_bytes, spare_bytes, breaker_bits

    bint find_places(Places* places)


def places():
    """This process's addresses and sizes, or None if they cannot be found.

    A field that this version of Python lacks is 0.
    """
    cdef Places found
    memset(&found, 0, sizeof(found))
    return found if find_places(&found) else None
