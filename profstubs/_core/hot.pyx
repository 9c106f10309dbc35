# cython: language_level=3, binding=False, auto_pickle=False, always_allow_keywords=False
# cython: boundscheck=False, embedsignature=True, embedsignature.format=clinic
"""The path that every range takes: one extension, so that its parts inline into each other.

The GIL is the only lock. Any call into Python may switch threads, run a signal handler or run a
finalizer, and each of those may open ranges, so nothing is left half done across such a call.
"""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.time cimport perf_counter_ns
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

import gc
import sys

from profstubs.errors import warn_once
from profstubs._core.text import clip, describe_error
from profstubs.annotating.values import describe, is_failure, to_float, without_data

cdef extern from "platform.h":
    void shared_add(volatile int64_t* word, int64_t amount)
    void on_fork_in_child(void (*handler)() noexcept nogil)
    void* map_file(int descriptor, uint64_t offset, size_t size) except NULL
    void unmap_file(void* address, size_t size)
    void enable_vectorcall(PyTypeObject* owner, Py_ssize_t offset)

cdef extern from "Python.h":
    ctypedef struct Runner "_PyErr_StackItem":
        Runner* previous_item
    ctypedef struct PyThreadState:
        Runner* exc_info
        PyObject* context
        uint64_t id
    PyThreadState* PyThreadState_Get()
    PyObject* PyThreadState_GetDict()
    object PyContextVar_New(const char* name, PyObject* default)
    int PyContextVar_Get(object var, PyObject* default, PyObject** value) except -1
    object PyContextVar_Set(object var, object value)
    object PyContext_CopyCurrent()
    object PyUnicode_FromObject(object text)
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1
    void Py_DECREF(PyObject*)
    Py_ssize_t Py_REFCNT(PyObject*)
    ctypedef struct PyMethodDef:
        const char* ml_name
        void* ml_meth
        int ml_flags
        const char* ml_doc
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* method)
    bint PyCoro_CheckExact(object value)
    object PyMethod_New(object function, object first_argument)
    Py_ssize_t PyVectorcall_NARGS(size_t flags)
    void PyType_Modified(PyTypeObject* owner)
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    ctypedef struct PyCodeObject:
        int co_flags
        PyObject* co_name
    PyCodeObject* PyFrame_GetCode(PyFrameObject* frame)
    enum:
        PY_VERSION_HEX
        METH_FASTCALL
        METH_KEYWORDS
        CO_GENERATOR
        CO_COROUTINE
        CO_ASYNC_GENERATOR

include "switchboard.pxi"
include "state.pxi"
include "log.pxi"
include "span.pxi"
include "generators.pxi"
include "backends.pxi"
include "lifecycle.pxi"
include "annotation.pxi"
include "resumable.pxi"
include "domain.pxi"
include "fastcall.pxi"
