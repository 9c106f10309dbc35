# cython: language_level=3, auto_pickle=False, freethreading_compatible=True, cdivision=True
"""Reading slots. Nothing in a file is trusted, and no length in one sizes a buffer.

An `Index` is made once and then never changes. Each question has a `Reader` of its own, which holds
the caches, so that threads share nothing that changes.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc cimport errno
from libc.stdint cimport INT64_MAX, INT64_MIN
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from profstubs._core.logformat cimport *
from profstubs.trace.read.containers cimport *

import os
from collections import namedtuple

from profstubs._core.logformat import COST_FACT
from profstubs._core.text import function_key
from profstubs.annotating.ranges import DEFAULT_DOMAIN
from profstubs.errors import TraceError

DAMAGED = "<damaged>"
Origin = namedtuple("Origin", "source module line is_own")


def with_domain(name, domain):
    return name if domain is None or domain == DEFAULT_DOMAIN else f"{name} [{domain}]"


include "slots.pxi"
include "index.pxi"
include "reader.pxi"
include "scan.pxi"
