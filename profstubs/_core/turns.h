/* Timing the turns of an event loop. A turn is one resumption of a task, or one callback.

   Under both asyncio and uvloop, a task resumes its coroutine through `am_send` or throw(). asyncio
   runs every callback through Context.run(), and uvloop does so for protocols' callbacks. We wrap
   those three when the first recording starts. The wrappers are in C so that no traceback shows
   them. */
#define LEAST_NOTED_NS 1000000

static int times_turns;
static void (*before_late_turn)(void);
static void (*after_long_turn)(PyObject *context, PyObject *what, int64_t start_ns);
static sendfunc untimed_send;
static _PyCFunctionFast untimed_throw;
static _PyCFunctionFastWithKeywords untimed_run;

static inline int64_t begin_turn(int is_task) {
    native_thread.in_task = is_task;
    int64_t start_ns = native_thread.turn_ns = now_ns();
    if (is_task && native_thread.is_catching_up) before_late_turn();
    return start_ns;
}

static inline void end_turn(int64_t start_ns, PyObject *context, PyObject *what) {
    PyObject *type, *value, *traceback;
    if (native_thread.turn_ns != start_ns) return; /* Turns ran inside it, so it was not one. */
    native_thread.turn_ns = native_thread.in_task = 0;
    if (now_ns() - start_ns < LEAST_NOTED_NS) return;
    PyErr_Fetch(&type, &value, &traceback);
    if (!context) context = current_context(PyThreadState_Get());
    after_long_turn(context ? context : Py_None, what, start_ns);
    PyErr_Restore(type, value, traceback);
}

static PySendResult timed_send(PyObject *coroutine, PyObject *value, PyObject **result) {
    if (!times_turns || native_thread.in_task) return untimed_send(coroutine, value, result);
    int64_t start_ns = begin_turn(1);
    PySendResult status = untimed_send(coroutine, value, result);
    end_turn(start_ns, NULL, coroutine);
    return status;
}

static PyObject *timed_throw(PyObject *coroutine, PyObject *const *args, Py_ssize_t count) {
    if (!times_turns || native_thread.in_task) return untimed_throw(coroutine, args, count);
    int64_t start_ns = begin_turn(1);
    PyObject *result = untimed_throw(coroutine, args, count);
    end_turn(start_ns, NULL, coroutine);
    return result;
}

static PyObject *timed_run(
    PyObject *context, PyObject *const *args, Py_ssize_t count, PyObject *names
) {
    if (!times_turns || !count || (native_thread.in_task && !is_called_by_asyncio_handle()))
        return untimed_run(context, args, count, names);
    int64_t start_ns = begin_turn(0);
    PyObject *result = untimed_run(context, args, count, names);
    end_turn(start_ns, context, args[0]);
    return result;
}

static void hook_turns(PyObject *throw, PyObject *run, void *before, void *after) {
    static PyMethodDef throw_method, run_method;
    if (after_long_turn) return;
    before_late_turn = before, after_long_turn = after;
    untimed_send = PyCoro_Type.tp_as_async->am_send;
    enable_send(&PyCoro_Type, timed_send);
    if (method_of(throw)->ml_flags == METH_FASTCALL) {
        untimed_throw = (_PyCFunctionFast)(void *)method_of(throw)->ml_meth;
        hook_method(&method_of(throw), &throw_method, timed_throw);
    }
    if (Py_IS_TYPE(run, &PyMethodDescr_Type)) {
        untimed_run = (_PyCFunctionFastWithKeywords)(void *)method_of(run)->ml_meth;
        hook_method(&method_of(run), &run_method, timed_run);
    }
}
