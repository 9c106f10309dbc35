# cython: language_level=3, binding=False, auto_pickle=False, always_allow_keywords=False
# cython: boundscheck=False, embedsignature=True, embedsignature.format=clinic
# cython: freethreading_compatible=True
"""The path that every range takes, built as one extension so that its parts can be inlined.

These rules hold in all the included files:

- Each call from Python that has work to do takes `own_lock()`, which locks.h explains. The lock
  costs nothing where there is a GIL.
- Any call into Python may switch threads, or run a signal handler or a finalizer, and each of those
  may open ranges. So no structure is left half updated across such a call.
- Cython frees a field's old value before it stores the new one. Where that could run a finalizer, a
  local variable called `previous` keeps the old value alive until the function returns.
- There is no `return` inside a `try` that has an `except`. Cython would copy the exception that an
  outer frame is handling into the running generator.

Something "listens" while a recording is active or a backend is switched on. A range that reaches
neither "goes nowhere". docs/architecture.md introduces the other terms.
"""

cimport cython
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from libc.errno cimport ENOENT
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from profstubs._core.logformat cimport *

import _contextvars
import _thread
import _weakref
import gc
import os
import sys
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from types import BuiltinFunctionType, GetSetDescriptorType, MethodType

from profstubs._core.text import MAX_TEXT, c_text, clip, describe_error, function_key
from profstubs.errors import raise_if_signalled, warn_once

cdef extern from "Python.h":
    ctypedef struct PyThreadState
    ctypedef struct PyFrameObject
    ctypedef struct PyCodeObject:
        int co_flags
        PyObject* co_name
    ctypedef struct PyMethodDef:
        const char* ml_name
        void* ml_meth
        int ml_flags
        const char* ml_doc
    PyThreadState* PyThreadState_Get()
    PyObject* PyThreadState_GetDict()
    PyObject* PyEval_GetFrame "(PyObject*)PyEval_GetFrame"()
    PyObject* PyEval_GetGlobals()
    PyThreadState* PyThreadState_Next(PyThreadState* ts)
    object PyFrame_GetCode "(PyObject*)PyFrame_GetCode"(PyFrameObject* frame)
    object PyFrame_GetGlobals(PyFrameObject* frame)
    object PyFrame_GetGenerator(PyFrameObject* frame)
    int PyFrame_GetLasti(PyFrameObject* frame)
    object PyContextVar_New(const char* name, PyObject* default)
    int PyContextVar_Get(object var, PyObject* default, PyObject** value) except -1
    object PyContextVar_Set(object var, object value)
    object PyContext_CopyCurrent()
    object PyWeakref_NewRef(object target, object callback)
    object PyUnicode_FromObject(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)
    int PyUnicode_KIND(object text)
    void* PyUnicode_DATA(object text)
    Py_UCS4 PyUnicode_READ_CHAR(object text, Py_ssize_t index)
    long long PyLong_AsLongLongAndOverflow(object number, int* overflow) except? -1
    void Py_DECREF(PyObject*)
    PyObject** PySequence_Fast_ITEMS(object sequence)
    Py_ssize_t Py_REFCNT(PyObject*)
    object PyDescr_NewMethod(PyTypeObject* owner, PyMethodDef* method)
    object PyCFunction_NewEx(PyMethodDef* method, object module, object module_name)
    object PyInstanceMethod_New(object function)
    PyObject* PyMethod_Function(object method)
    bint PyFunction_Check(object value)
    PyObject* PyFunction_GetCode(object function)
    int PyIter_Send(object iterator, object value, PyObject** result) except -1
    Py_ssize_t PyVectorcall_NARGS(size_t flags)
    int Py_AddPendingCall(int (*function)(void*) noexcept, void* argument)
    void PyErr_SetObject(object kind, object error)
    void PyType_Modified(PyTypeObject* owner)
    enum:
        PY_VERSION_HEX
        METH_FASTCALL, METH_KEYWORDS
        PYGEN_NEXT
        PyTrace_CALL, PyTrace_RETURN, PyTrace_C_RETURN
        CO_OPTIMIZED, CO_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE, CO_ASYNC_GENERATOR

cdef extern from "cpython.h":
    ctypedef struct Runner
    ctypedef struct Walk:
        Runner* at
        Runner* rest
    enum:
        HAS_GIL
        OTHER_RUNNER, GENERATOR, ASYNC_GENERATOR, COROUTINE
    void unlock_after_fork(PyObject* lock) nogil
    void make_immortal(PyObject* shared)
    bint pause_collector()
    void resume_collector(bint paused)
    void* frame_address(PyThreadState* ts)
    PyObject* class_attribute(PyTypeObject* owner, object name)
    PyObject* weak_target(PyObject* reference)
    void enable_vectorcall(PyTypeObject* owner, Py_ssize_t offset)
    void enable_send(PyTypeObject* owner, void* send)
    void begin_callback(PyThreadState* ts)
    void end_callback(PyThreadState* ts)
    PyObject* current_context(PyThreadState* ts)
    PyObject* context_beneath(PyObject* context)
    bint has_own_path_to(PyThreadState* ts, PyObject* value)
    bint context_has_weakrefs(PyThreadState* ts)
    bint context_was_entered(PyThreadState* ts)
    uint64_t context_switches(PyThreadState* ts)
    uint64_t thread_state_id(PyThreadState* ts)
    Runner* innermost_runner(PyThreadState* ts)
    Runner* resumer_of(Runner* runner)
    Runner* delegator_of(Runner* runner)
    bint is_thread(Runner* runner)
    int kind_of(Runner* runner)
    PyObject* handled_by(Runner* runner)
    void* generator_of(Runner* runner)
    Runner* runner_of(PyObject* generator)
    PyObject* name_of(Runner* runner)
    Walk walk_from(Runner* runner)
    Walk walk_out(Walk walk)
    bint is_delegating(const unsigned char* bytecode, int offset)
    void forbid_silent_close(unsigned char* bytecode, Py_ssize_t size)
    void hook_contexts(object copy, object run, int (*before)() except -1, void (*after)() noexcept)
    void hook_tasks(object task, object init)
    void hook_callbacks(object of_future, object of_task)
    void hook_name(object descriptor, void* get, void* set)
    object stored_name(object generator, void* closure)
    int store_name(object generator, PyObject* name, void* closure) except -1
    void hook_finalizers(void (*close)(PyObject*) noexcept)
    void plain_finalize(PyObject* generator)
    Py_ssize_t PyUnstable_Eval_RequestCodeExtraIndex(void (*free)(void*) noexcept) except -1
    int PyUnstable_Code_GetExtra(object code, Py_ssize_t index, void** extra)
    int PyUnstable_Code_SetExtra(object code, Py_ssize_t index, void* extra) except -1
    void add_recursion_room(PyThreadState* ts, int frames)
    bint is_async_yield(object value)
    PyThreadState* newest_thread(PyThreadState* ts)
    PyObject* code_in(PyFrameObject* frame)
    int entering_event(PyFrameObject* frame)
    bint has_yielded(PyFrameObject* frame)
    void* profile_function(PyThreadState* ts)
    PyObject* profile_object(PyThreadState* ts)
    bint is_ready(PyThreadState* ts)
    void set_profile(PyThreadState* ts, void* function, PyObject* hook)
    void* start_event_tools(object code)
    void* instrumentation_version(object code)

cdef extern from "platform.h":
    ctypedef struct NativeThread:
        uint64_t serial, state_id, roots_epoch
        PyObject* thread
        uint32_t roots
        int64_t turn_ns
        bint in_task, is_catching_up
    NativeThread native_thread
    int64_t now_ns()
    int64_t wall_ns()
    int64_t thread_cpu_clock()
    int64_t cpu_ns(int64_t clock)
    int64_t shared_add(int64_t* word, int64_t amount)
    void store_release(uint64_t* word, uint64_t value) nogil
    int64_t load_word(int64_t* word)
    void full_fence()
    void on_fork_in_child(void (*handler)() noexcept nogil)

cdef extern from "locks.h":
    ctypedef struct Visit:
        pass
    enum:
        GUARDS
    void prepare_locks()
    void unlock_all_after_fork() nogil
    PyObject* stripe_of(PyObject* shared)
    uint32_t own_guard()
    void begin_visit(Visit* visit, uint32_t* guard)
    void end_visit(Visit* visit)
    uint32_t count_up(uint32_t* word)
    PyObject* guard_lock(int guard)
    int64_t* open_calls_of(int guard)

cdef extern from "mapping.h":
    void* map_file(int descriptor, size_t size) except NULL
    void unmap_file(void* address, size_t size)
    void guard_mappings()

cdef extern from "doorbell.h":
    ctypedef struct Tripwire:
        Tripwire* next
        void* tools
        void* version
        Tripwire** from_ "from"
    ctypedef struct Doorbell:
        char[32] magic
        void* self
        int64_t listening, routes_version, rung, visited, tool_bit
        Tripwire* tripwires
        char[16384] message
        char[1024] refusal
    Doorbell doorbell
    bint listening "doorbell.listening"  # If false, no recording or backend is active.
    int64_t routes_version "doorbell.routes_version"

include "sharing.pxi"
include "switchboard.pxi"
include "signals.pxi"

# The context, which docs/architecture.md explains.
include "state.pxi"
include "entries.pxi"
include "contexts.pxi"
include "generators.pxi"
include "owners.pxi"
include "blocks.pxi"
include "pushes.pxi"
include "carrying.pxi"

# Ranges.
include "fields.pxi"
include "threads.pxi"
include "span.pxi"
include "modes.pxi"
include "clocks.pxi"
include "mapping.pxi"
include "log.pxi"
include "lane.pxi"
include "records.pxi"
include "values.pxi"
include "backends.pxi"
include "lifecycle.pxi"
include "domain.pxi"
include "skips.pxi"
include "turns.pxi"
include "queues.pxi"

# Decorated functions.
include "runs.pxi"
include "wrappers.pxi"
include "monitoring.pxi"

# The sources `functions` and `gc`.
include "functions.pxi"
include "tracing.pxi"
include "shadows.pxi"
include "profilehook.pxi"
include "collector.pxi"

include "abandonment.pxi"
include "doorbell.pxi"
include "shortcuts.pxi"
