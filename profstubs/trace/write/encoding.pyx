# cython: language_level=3, auto_pickle=False, freethreading_compatible=True, cdivision=True
"""What the exports do for each range: Perfetto's events, and Arrow's columns."""

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset, strlen

from profstubs._core.logformat cimport *
from profstubs.trace.analyse.passes cimport *
from profstubs.trace.read.containers cimport *
from profstubs.trace.read.reading cimport *

from json.encoder import encode_basestring

from profstubs.trace.write.strictjson import dumps, utf8

include "spelling.pxi"
include "format.pxi"
include "json.pxi"
include "wire.pxi"
include "packets.pxi"
include "lanes.pxi"
include "events.pxi"
include "columns.pxi"
