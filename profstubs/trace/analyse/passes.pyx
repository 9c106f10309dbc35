# cython: language_level=3, auto_pickle=False, freethreading_compatible=True, cdivision=True
"""One walk through a recording in order of time, and all that is gathered along it."""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport NAN, isnan
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from profstubs._core.logformat cimport *
from profstubs.trace.read.containers cimport *
from profstubs.trace.read.reading cimport *

from array import array

from profstubs.errors import TraceError
from profstubs.trace.read.reading import with_domain

include "values.pxi"
include "paths.pxi"
include "selecting.pxi"
include "walk.pxi"
include "covering.pxi"
include "waits.pxi"
include "sampling.pxi"
include "percentiles.pxi"
include "cells.pxi"
include "overview.pxi"
include "gaps.pxi"
include "tails.pxi"
include "spreads.pxi"
include "waterfalls.pxi"
include "series.pxi"
include "listing.pxi"
