/* Finds the addresses needed to queue a pending call from outside, on Python 3.11 to 3.13.

   The layout of CPython's large structs differs between micro releases, and we may have been
   compiled against another release's headers. So we have CPython store a marker in the small
   structs that we need, and search the interpreter's memory for it. */
#include <stddef.h>

typedef struct {
    size_t run_text, is_true, initialized, main_interpreter, interpreter;
    size_t calls, first, end, count, busy, requested, breaker, spare;
    size_t slots, slot_bytes, spare_bytes, breaker_bits;
} Places;

#if PY_VERSION_HEX >= 0x030E0000 || defined(Py_GIL_DISABLED) || !defined(__linux__) || PY_BIG_ENDIAN
static int find_places(Places *places) { return 0; }
#else
#define Py_BUILD_CORE 1
#undef _PyGC_FINALIZED
#undef PyRun_SimpleString
PyAPI_FUNC(int) PyRun_SimpleString(const char *);
#include "internal/pycore_runtime.h"
#include "internal/pycore_ceval.h"

#if PY_VERSION_HEX < 0x030C0000
#define add_call(interp, function) _PyEval_AddPendingCall(interp, function, interp)
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#else /* This is the queue that any thread serves. Py_AddPendingCall() uses another. */
#define add_call(interp, function) _PyEval_AddPendingCall(interp, function, interp, 0)
#endif

static int call_marker(void *unused) { return 0; }
static void free_marker(void *unused) {}

static int find_places(Places *places) {
    PyInterpreterState *interp = PyInterpreterState_Main();
    char *thread = (char *)PyThreadState_Get();
    if (_PyRuntime.interpreters.main != interp || _PyRuntime.initialized != 1) return 0;
    /* The first thread's state is embedded in the interpreter's. The bound allows for a release in
       which that struct has grown. */
    if (thread < (char *)interp || thread > (char *)(interp + 2)) return 0;
    places->run_text = (size_t)&PyRun_SimpleString;
    places->is_true = (size_t)&PyObject_IsTrue;
    places->initialized = (size_t)&_PyRuntime.initialized;
    places->main_interpreter = (size_t)&_PyRuntime.interpreters.main;
    places->interpreter = (size_t)interp;

    /* The script's text goes into the unused end of the table of co_extra free functions. Each tool
       that asks takes one entry, and no program comes near 32. */
    Py_ssize_t index = PyUnstable_Eval_RequestCodeExtraIndex(free_marker);
    for (char *at = (char *)interp; at < thread; at += sizeof at) {
        if (*(freefunc *)at != free_marker) continue;
        places->spare = (size_t)((freefunc *)at - index + 32);
        places->spare_bytes = (MAX_CO_EXTRA_USERS - 32) * sizeof(freefunc);
        break;
    }
    if (!places->spare || add_call(interp, call_marker) < 0) return 0;

    for (char *at = (char *)interp; at + sizeof(interp->ceval) < thread; at += sizeof at) {
        struct _ceval_state *ceval = (struct _ceval_state *)at;
        struct _pending_calls *queue = &ceval->pending;
        places->slots = Py_ARRAY_LENGTH(queue->calls);
        if (ceval->recursion_limit != Py_GetRecursionLimit()) continue;
        if ((size_t)queue->first >= places->slots) continue;
        if (queue->calls[queue->first].func != call_marker) continue;
        places->calls = (size_t)queue->calls;
        places->slot_bytes = sizeof(queue->calls[0]);
        places->first = (size_t)&queue->first;
#if PY_VERSION_HEX < 0x030D0000
        places->end = (size_t)&queue->last;
        places->requested = (size_t)&queue->calls_to_do;
        places->breaker = (size_t)&ceval->eval_breaker;
        places->breaker_bits = 1;
#if PY_VERSION_HEX >= 0x030C0000
        places->busy = (size_t)&queue->busy;
#endif
#else
        places->end = (size_t)&queue->next;
        places->count = (size_t)&queue->npending;
        places->busy = (size_t)&queue->handling_thread;
        places->breaker = (size_t)&((PyThreadState *)thread)->eval_breaker;
        /* Writing this byte from outside clears the other requests in it. So those that CPython
           would not repeat are set as well, which is harmless. */
        places->breaker_bits =
            _PY_CALLS_TO_DO_BIT | _PY_SIGNALS_PENDING_BIT | _PY_ASYNC_EXCEPTION_BIT;
#endif
        return *(int *)places->end == (queue->first + 1) % (int)places->slots
            && (*(char *)places->breaker & places->breaker_bits);
    }
    return 0;
}
#endif
