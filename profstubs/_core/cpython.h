/* Every use of CPython's private structures and names. The core's tests run on each version. */
#define Py_BUILD_CORE 1
#include "internal/pycore_context.h"
#include "internal/pycore_hamt.h"
#include "internal/pycore_frame.h"
#if PY_VERSION_HEX >= 0x030E0000
#include "internal/pycore_interpframe_structs.h"
#endif
#undef Py_BUILD_CORE
#include "opcode.h"

#ifdef Py_GIL_DISABLED
#define HAS_GIL 0
/* In a forked child, reset an object's lock. A thread that the child lacks may own it. */
static void unlock_after_fork(PyObject *object) {
    PyThreadState *ts = PyThreadState_GetUnchecked();
    if (!ts || !ts->critical_section) object->ob_mutex = (PyMutex){0};
}
/* Threads that update one object's reference count slow each other down. An immortal object's count
   is never updated. */
PyAPI_FUNC(void) _Py_SetImmortal(PyObject *object);
#define make_immortal(object) _Py_SetImmortal(object)
#else
#define HAS_GIL 1
#define make_immortal(object) ((void)0)
#define unlock_after_fork(object) ((void)(object))
#endif

/* Python 3.11 can collect garbage inside any allocation, so the collector has to be paused. Later
   versions collect only between bytecodes. */
#if PY_VERSION_HEX < 0x030C0000
#define pause_collector() PyGC_Disable()
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#else
#define pause_collector() 0
#endif
#define resume_collector(paused) ((paused) ? PyGC_Enable() : 0)

#if PY_VERSION_HEX < 0x030D0000
#define perf_counter_ns() _PyTime_GetPerfCounter()
#else
static inline int64_t perf_counter_ns(void) {
    PyTime_t now = 0;
    PyTime_PerfCounterRaw(&now);
    return now;
}
#endif

/* The address of the running frame, only for comparison. No frame object is created. */
#if PY_VERSION_HEX < 0x030D0000
#define frame_address(ts) ((void *)(ts)->cframe->current_frame)
#else
#define frame_address(ts) ((void *)(ts)->current_frame)
#endif

#define class_attribute(type, name) _PyType_Lookup((type), (name))
#define weak_target(reference) (((PyWeakReference *)(reference))->wr_object)
#define enable_vectorcall(type, offset) \
    ((type)->tp_vectorcall_offset = (offset), (type)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL)
#define enable_send(type, send) ((type)->tp_as_async->am_send = (sendfunc)(send))

/* Python turns monitoring off during a callback. These turn it back on inside ours, so that the
   calls of a signal handler that runs there are still seen. */
#define begin_callback(ts) ((ts)->tracing--)
#define end_callback(ts) ((ts)->tracing++)

#if PY_VERSION_HEX < 0x030C0000
#define add_recursion_room(ts, frames) ((ts)->recursion_remaining += (frames))
#else
#define add_recursion_room(ts, frames) ((ts)->py_recursion_remaining += (frames))
#endif

/* Given what an async generator yielded: whether it stopped at a `yield`, and not an `await`. */
#define is_async_yield(value) (!strcmp(Py_TYPE(value)->tp_name, "async_generator_wrapped_value"))

/* Access to the profile function on Python 3.11. PyTrace_CALL stands for a start, a resumption or a
   throw, which entering_event() tells apart as a value of `Event` (monitoring.pxi). PyTrace_RETURN
   stands for a yield as well as a return, which has_yielded() tells apart. */
#define newest_thread(ts) PyInterpreterState_ThreadHead((ts)->interp)
#if PY_VERSION_HEX < 0x030C0000
#define code_in(frame) ((PyObject *)(frame)->f_frame->f_code)
#define has_yielded(frame) ((frame)->f_frame->owner == FRAME_OWNED_BY_GENERATOR \
    && _PyFrame_GetGenerator((frame)->f_frame)->gi_frame_state == FRAME_SUSPENDED)
#define profile_function(ts) ((void *)(ts)->c_profilefunc)
#define profile_object(ts) ((ts)->c_profileobj)
#define is_ready(ts) ((ts)->_initialized) /* C code may be building it without the GIL. */

static inline int entering_event(PyFrameObject *frame) {
    _Py_CODEUNIT last = *frame->f_frame->prev_instr;
    if (_Py_OPCODE(last) != RESUME && _Py_OPCODE(last) != RESUME_QUICK) return 2;
    return _Py_OPARG(last) != 0;
}

/* PyEval_SetProfile() for any thread. The public function only affects the calling thread, and runs
   audit hooks, which may release the GIL. */
static void set_profile(PyThreadState *ts, void *function, PyObject *object) {
    ts->c_profilefunc = (Py_tracefunc)function;
    ts->cframe->use_tracing = !ts->tracing && (function || ts->c_tracefunc) ? 255 : 0;
    Py_XSETREF(ts->c_profileobj, Py_XNewRef(object));
}
#else
#define code_in(frame) NULL
#define has_yielded(frame) 0
#define profile_function(ts) ((void)(ts), (void *)NULL)
#define profile_object(ts) ((ts)->c_profileobj)
#define is_ready(ts) 0
#define entering_event(frame) 0
#define set_profile(ts, function, object) ((void)(function))
#endif

/* The two fields that a tripwire points to (see doorbell.h). The first byte of a code object's
   monitoring data has a bit for each tool that wants PY_START. If the code's instrumentation
   version is out of date, CPython applies those bits at the next call. */
#if PY_VERSION_HEX < 0x030C0000
#define start_event_tools(code) NULL
#define instrumentation_version(code) NULL
#else
#define start_event_tools(code) ((void *)((PyCodeObject *)(code))->_co_monitoring)
#define instrumentation_version(code) \
    ((void *)&((PyCodeObject *)(code))->_co_instrumentation_version)
#endif

#define current_context(ts) ((ts)->context)
/* The context that was current when `context` was entered. */
#define context_beneath(context) ((context) ? (PyObject *)((PyContext *)(context))->ctx_prev : NULL)
#define context_has_weakrefs(ts) (((PyContext *)(ts)->context)->ctx_weakreflist != NULL)
/* True in a task or under Context.run(), and false in the context that a thread begins with. */
#define context_was_entered(ts) ((ts)->context && ((PyContext *)(ts)->context)->ctx_entered)
/* A counter that goes up at each switch of context, and so at each switch of greenlet. */
#define context_switches(ts) ((ts)->context_ver)
#define thread_state_id(ts) ((ts)->id)

static int leads_only_to(PyObject *node, void *value) {
    const char *type = Py_TYPE(node)->tp_name;
    if (node == value) return 1;
    if (Py_REFCNT(node) != 1 || type[0] != 'h' || strncmp(type, "hamt_", 5)) return 0;
    return Py_TYPE(node)->tp_traverse(node, leads_only_to, value);
}

/* Whether the current context holds `value` and no other context can reach it. A context keeps its
   variables in a trie that its copies share, so every node on the path must have one reference. The
   root is usually a flat array of keys and values, which is checked first. */
static inline int has_own_path_to(PyThreadState *ts, PyObject *value) {
    PyHamtObject *trie = ((PyContext *)ts->context)->ctx_vars;
    PyObject *root = (PyObject *)trie->h_root;
    if (Py_REFCNT(trie) != 1 || Py_REFCNT(root) != 1) return 0;
    PyObject **items = (PyObject **)((char *)root + Py_TYPE(root)->tp_basicsize);
    for (Py_ssize_t i = 1; Py_TYPE(root)->tp_itemsize && i < Py_SIZE(root); i += 2)
        if (items[i] == value) return 1;
    return leads_only_to(root, value);
}

/* Runners.

   Each thread, generator and coroutine has an _PyErr_StackItem for the exception that it is
   handling. We call that item a runner. CPython links the runners of everything that is running,
   innermost first, with the thread's own last. A generator's runner is a member of the generator's
   struct, so its address gives the generator without creating a frame object. */
typedef _PyErr_StackItem Runner;
enum { OTHER_RUNNER, GENERATOR, ASYNC_GENERATOR, COROUTINE };

#define innermost_runner(ts) ((ts)->exc_info)
#define resumer_of(runner) ((runner)->previous_item)
#define is_thread(runner) ((runner)->previous_item == NULL)
#define handled_by(runner) ((runner)->exc_value)
#define generator_of(runner) \
    ((PyGenObject *)((char *)(runner) - offsetof(PyGenObject, gi_exc_state)))
#define runner_of(generator) (&((PyGenObject *)(generator))->gi_exc_state)
#define name_of(runner) (generator_of(runner)->gi_name)

/* Must not be given a thread's runner. Cython's generators have runners too: OTHER_RUNNER. */
static inline int kind_of(Runner *runner) {
    PyTypeObject *type = Py_TYPE(generator_of(runner));
    return type == &PyCoro_Type ? COROUTINE : type == &PyGen_Type ? GENERATOR
        : type == &PyAsyncGen_Type ? ASYNC_GENERATOR : OTHER_RUNNER;
}

/* A fence is a dummy runner that we link in while another context is entered. A walk stops at it,
   so the generators outside do not affect that context. */
#define FENCE_TYPE (&PyContext_Type)

static inline void raise_fence(PyGenObject *fence, PyThreadState *ts) {
    Py_SET_TYPE(fence, FENCE_TYPE);
    fence->gi_exc_state = (Runner){.exc_value = NULL, .previous_item = ts->exc_info};
    ts->exc_info = &fence->gi_exc_state;
}

static inline void lower_fence(PyGenObject *fence, PyThreadState *ts) {
    ts->exc_info = fence->gi_exc_state.previous_item;
    Py_XDECREF(fence->gi_exc_state.exc_value);
}

/* An iterator over the generators and coroutines running in the current context, innermost
   first. */
typedef struct {
    Runner *at; /* NULL at the end. */
    Runner *rest;
} Walk;

static inline Walk walk_from(Runner *runner) {
    int ends = is_thread(runner) || Py_TYPE(generator_of(runner)) == FENCE_TYPE;
    return (Walk){ends ? NULL : runner, runner->previous_item};
}

/* A delegator is a generator or coroutine that is waiting in `await` or `yield from`. throw() goes
   straight to the innermost of such a chain, and links the delegators' frames but not their
   runners. This returns the runner of the next such delegator, or NULL. */
static inline Runner *delegator_of(Runner *runner) {
    if (kind_of(runner) == OTHER_RUNNER) return NULL;
    _PyInterpreterFrame *frame = (_PyInterpreterFrame *)&generator_of(runner)->gi_iframe;
    frame = frame->previous;
    while (frame && frame->owner > FRAME_OWNED_BY_FRAME_OBJECT) frame = frame->previous;
    if (!frame || frame->owner != FRAME_OWNED_BY_GENERATOR) return NULL;
    PyGenObject *outer = (PyGenObject *)((char *)frame - offsetof(PyGenObject, gi_iframe));
    return outer->gi_exc_state.previous_item ? NULL : &outer->gi_exc_state;
}

static inline Walk walk_out(Walk walk) {
    Runner *delegator = delegator_of(walk.at);
    return delegator ? (Walk){delegator, walk.rest} : walk_from(walk.rest);
}

/* Whether a frame, whose last instruction is at `offset`, is in `await` or `yield from`. */
static inline int is_delegating(const unsigned char *bytecode, int offset) {
    while (offset > 0 && bytecode[offset] == CACHE) offset -= 2;
    int operation = bytecode[offset];
    return operation == SEND || operation == YIELD_VALUE || operation == RESUME;
}

/* In early releases of 3.13 and 3.14, close() ends a generator without a monitoring event if the
   RESUME after its `yield` is flagged as having no exception handler. This clears that flag. */
static inline void forbid_silent_close(unsigned char *bytecode, Py_ssize_t size) {
#if PY_VERSION_HEX >= 0x030D0000 && PY_VERSION_HEX < 0x030F0000
    const int after_yield = 1, has_no_handler = 4;
    for (Py_ssize_t i = 0; i < size; i += 2)
        if (bytecode[i] == RESUME && bytecode[i + 1] == (after_yield | has_no_handler))
            bytecode[i + 1] = after_yield;
#endif
}

/* Copies of the context.

   Python has no hook for copying a context, so we wrap copy_context(), asyncio.Task(),
   add_done_callback() and Context.run(). The wrappers are in C so that tracebacks, signatures and
   the functions' identities stay the same. */
static int (*before_copy)(void); /* Returns 1 if after_copy() must be called, 0 if not, or -1. */
static void (*after_copy)(void);
static PyCFunction plain_copy, plain_add_callback;
static _PyCFunctionFastWithKeywords plain_run;
static initproc plain_task_init;

static void finish_copy(int due) {
    PyObject *type, *value, *traceback;
    if (!due) return;
    PyErr_Fetch(&type, &value, &traceback);
    after_copy();
    PyErr_Restore(type, value, traceback);
}

static PyObject *hooked_copy(PyObject *module, PyObject *unused) {
    int due = before_copy();
    if (due < 0) return NULL;
    PyObject *copy = plain_copy(module, unused);
    finish_copy(due);
    return copy;
}

static int hooked_task_init(PyObject *task, PyObject *args, PyObject *keywords) {
    PyThreadState *ts = PyThreadState_Get();
    PyGenObject fence; /* An eager task runs its first step inside __init__. */
    int due = before_copy();
    if (due < 0) return -1;
    raise_fence(&fence, ts);
    int status = plain_task_init(task, args, keywords);
    lower_fence(&fence, ts);
    finish_copy(due);
    return status;
}

#if PY_VERSION_HEX < 0x030C0000
#define ADD_CALLBACK_FLAGS (METH_FASTCALL | METH_KEYWORDS)
#define ADD_CALLBACK_PARAMETERS PyObject *self, PyObject **args, Py_ssize_t count, PyObject *names
#define ADD_CALLBACK_ARGUMENTS self, args, count, names
#else
#define ADD_CALLBACK_FLAGS (METH_METHOD | METH_FASTCALL | METH_KEYWORDS)
#define ADD_CALLBACK_PARAMETERS \
    PyObject *self, PyTypeObject *type, PyObject **args, Py_ssize_t count, PyObject *names
#define ADD_CALLBACK_ARGUMENTS self, type, args, count, names
#endif

static PyObject *hooked_add_callback(ADD_CALLBACK_PARAMETERS) {
    PyObject *(*plain)(ADD_CALLBACK_PARAMETERS) = (void *)plain_add_callback;
    int due = before_copy();
    if (due < 0) return NULL;
    PyObject *result = plain(ADD_CALLBACK_ARGUMENTS);
    finish_copy(due);
    return result;
}

static PyObject *hooked_run(
    PyObject *context, PyObject *const *args, Py_ssize_t count, PyObject *names
) {
    PyThreadState *ts = PyThreadState_Get();
    PyGenObject fence;
    if (is_thread(ts->exc_info)) return plain_run(context, args, count, names);
    raise_fence(&fence, ts);
    PyObject *result = plain_run(context, args, count, names);
    lower_fence(&fence, ts);
    return result;
}

#define method_of(descriptor) (((PyMethodDescrObject *)(descriptor))->d_method)

static PyCFunction hook_method(PyMethodDef **method, PyMethodDef *hooked, void *hook) {
    PyCFunction plain = (*method)->ml_meth;
    *hooked = **method;
    hooked->ml_meth = (PyCFunction)hook;
    *method = hooked;
    return plain;
}

static void hook_contexts(PyObject *copy, PyObject *run, int (*before)(void), void (*after)(void)) {
    static PyMethodDef copy_method, run_method;
    before_copy = before, after_copy = after;
    if (PyCFunction_Check(copy) && PyCFunction_GET_FLAGS(copy) == METH_NOARGS)
        plain_copy = hook_method(&((PyCFunctionObject *)copy)->m_ml, &copy_method, hooked_copy);
    if (Py_IS_TYPE(run, &PyMethodDescr_Type))
        plain_run = (_PyCFunctionFastWithKeywords)(void *)hook_method(
            &method_of(run), &run_method, hooked_run);
}

static void hook_tasks(PyObject *task, PyObject *init) {
    if (plain_task_init || !Py_IS_TYPE(init, &PyWrapperDescr_Type)) return;
    plain_task_init = ((PyTypeObject *)task)->tp_init;
    ((PyTypeObject *)task)->tp_init = hooked_task_init;
    ((PyWrapperDescrObject *)init)->d_wrapped = hooked_task_init; /* Subclasses call this one. */
}

/* Future and Task each have a descriptor for add_done_callback(), around the same C function. */
static void hook_callbacks(PyObject *of_future, PyObject *of_task) {
    static PyMethodDef method;
    if (plain_add_callback || !Py_IS_TYPE(of_future, &PyMethodDescr_Type)) return;
    if (method_of(of_future)->ml_flags != ADD_CALLBACK_FLAGS) return;
    plain_add_callback = method_of(of_future)->ml_meth;
    hook_method(&method_of(of_future), &method, hooked_add_callback);
    if (!Py_IS_TYPE(of_task, &PyMethodDescr_Type)) return;
    if (method_of(of_task)->ml_meth == plain_add_callback) method_of(of_task) = &method;
}

/* Replaces the accessors of `__name__`, so that the program neither sees nor discards a Tag (see
   generators.pxi). Generators, coroutines and async generators share the two plain ones. */
static getter stored_name;
static setter store_name;

static void hook_name(PyObject *descriptor, void *get, void *set) {
    static PyGetSetDef hooked[3];
    static int count;
    PyGetSetDef **own = &((PyGetSetDescrObject *)descriptor)->d_getset;
    if (count == 3) return;
    stored_name = (*own)->get, store_name = (*own)->set;
    hooked[count] = (PyGetSetDef){(*own)->name, (getter)get, (setter)set, (*own)->doc};
    *own = &hooked[count++];
}

/* The finalizer of generators, coroutines and async generators. Nothing else tells the garbage
   collector's close() from the program's. The collector marks an object as finalized before it
   calls the finalizer, whereas dropping the last reference marks it afterwards. */
#if PY_VERSION_HEX < 0x030D0000
#define FRAME_STATE_SUSPENDED(state) ((state) == FRAME_SUSPENDED)
#endif
static destructor plain_finalize, finalize_collected;

static void hooked_finalize(PyObject *generator) {
    int is_collected = FRAME_STATE_SUSPENDED(((PyGenObject *)generator)->gi_frame_state)
        && PyObject_GC_IsFinalized(generator)
        /* Subinterpreters share these types, and the last collection comes after shutdown. */
        && Py_IsInitialized() && PyInterpreterState_Get() == PyInterpreterState_Main();
    (is_collected ? finalize_collected : plain_finalize)(generator);
}

static void hook_finalizers(destructor collected) {
    PyTypeObject *types[] = {&PyGen_Type, &PyCoro_Type, &PyAsyncGen_Type};
    if (plain_finalize) return;
    plain_finalize = PyGen_Type.tp_finalize, finalize_collected = collected;
    for (int i = 0; i < 3; i++)
        if (types[i]->tp_finalize == plain_finalize) types[i]->tp_finalize = hooked_finalize;
}

/* Whether the caller is asyncio's Handle._run. Inside a task, that means that the task has
   re-entered the event loop, as nest_asyncio allows. */
static int is_called_by_asyncio_handle(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (!frame) return 0;
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(code); /* The frame keeps it alive. */
    return !PyUnicode_CompareWithASCIIString(code->co_qualname, "Handle._run");
}
