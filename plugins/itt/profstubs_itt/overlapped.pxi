# Sending ranges that can be suspended to ITT, as overlapped tasks.
#
# ITT requires a task to begin and end on the same thread. If another thread ends the range:
#
# - The starting thread ends the task at its next call or when it exits, with the true end time.
# - If the starting thread exits first, it ends the task then. The thread that ends the range sends
#   the remainder as a second task.
# - A daemon thread may never call again or exit, so it begins no task. The thread that ends the
#   range sends the whole of it.

cdef object lock = object()  # Guards the lists below. It costs nothing where there is a GIL.
cdef uint64_t ids_made = 0


@cython.final
cdef class Thread:
    cdef unsigned long ident
    cdef int pid
    cdef bint is_daemon
    cdef dict open_tasks  # The Label of each open task, by the task's number.
    cdef list ended_elsewhere  # As (number, label, time).
    cdef uint64_t exit_ns

    cdef int catch_up(self) except -1:
        cdef Label label
        with cython.critical_section(lock):
            ended, self.ended_elsewhere = self.ended_elsewhere, []
        for number, label, time_ns in ended:
            end_task_at(label.domain, id_of(number), time_ns)
        return 0

    cdef int exit(self) except -1:
        cdef Label label
        with cython.critical_section(lock):
            self.exit_ns = monotonic_ns()
            still_open, self.open_tasks = self.open_tasks, {}
        self.catch_up()
        for number, label in still_open.items():
            end_task(label.domain, id_of(number))
        return 0


@cython.final
@cython.no_gc
cdef class Watch:
    """Detects a thread's exit. Only the thread's state refers to it, so it is freed then."""

    cdef Thread thread

    def __dealloc__(self):
        # After a fork, and for a daemon thread at shutdown, a different thread frees this object.
        if self.thread.ident == PyThread_get_thread_ident() and self.thread.pid == getpid():
            self.thread.exit()


cdef inline Thread this_thread():
    """The current Thread. First it ends any of its tasks whose ranges other threads have ended."""
    cdef Watch watch = (<dict>PyThreadState_GetDict()).get(Watch)
    cdef Thread thread = meet_thread() if watch is None else watch.thread
    with cython.critical_section(lock):
        if not thread.ended_elsewhere:
            return thread
    thread.catch_up()
    return thread


cdef Thread meet_thread():
    cdef Thread thread = Thread.__new__(Thread)
    thread.ident, thread.pid = PyThread_get_thread_ident(), getpid()
    thread.open_tasks, thread.ended_elsewhere = {}, []
    cdef Watch watch = Watch.__new__(Watch)
    watch.thread = thread
    (<dict>PyThreadState_GetDict())[Watch] = watch
    # For a thread that C code started, current_thread() would add a dummy to the program's list.
    # Both ids are tried: under gevent `ident` is a greenlet's, and in a forked child `native_id`
    # may be the parent's.
    thread.is_daemon = True
    for known in threading.enumerate():
        if known.ident == thread.ident or known.native_id == threading.get_native_id():
            thread.is_daemon = known.daemon
            if thread_set_name[0] != NULL:
                thread_set_name[0](c_text(str(known.name)).encode())
            break
    return thread


def _forget_thread():
    (<dict>PyThreadState_GetDict()).pop(Watch, None)


os.register_at_fork(after_in_child=_forget_thread)


@cython.final
@cython.no_gc
cdef class Task:
    cdef Thread thread
    cdef object number  # None on a daemon thread, where no ITT task is begun.
    cdef uint64_t start_ns  # Set only on a daemon thread.

    def __dealloc__(self):  # The range may never have been ended.
        with cython.critical_section(lock):
            self.thread.open_tasks.pop(self.number, None)


cdef Task start_task(Label label, tuple values):
    cdef Thread thread = this_thread()
    cdef Task task = Task.__new__(Task)
    task.thread = thread
    if thread.is_daemon:
        task.start_ns = monotonic_ns()
        return task
    cdef Id id = new_id(label.domain)
    task.number = id.d2
    with cython.critical_section(lock):
        thread.open_tasks[task.number] = label
    if may_call(task_begin_overlapped, label.domain):
        task_begin_overlapped[0](label.domain, id, NO_ID, label.name)
    try:
        add_metadata(label.domain, id, values)
    except:  # A signal handler raised, so the caller will never get this task to end it.
        finish_task(label, task, (), ())
        raise
    return task


cdef int finish_task(Label label, Task task, tuple values, tuple changes) except -1:
    cdef Thread owner = task.thread
    cdef bint is_own = owner is this_thread()
    cdef Id id
    with cython.critical_section(lock):
        if owner.open_tasks.pop(task.number, None) is not None:
            id = id_of(task.number)
            try:
                add_metadata(label.domain, id, changes)
            finally:
                if is_own:
                    end_task(label.domain, id)
                else:
                    owner.ended_elsewhere.append((task.number, label, monotonic_ns()))
            return 0
    return send_whole(label, task.start_ns if owner.is_daemon else owner.exit_ns, values)


cdef int send_whole(Label label, uint64_t start_ns, tuple values) except -1:
    cdef Id id = new_id(label.domain)
    if may_call(task_begin_overlapped_ex, label.domain):
        task_begin_overlapped_ex[0](label.domain, clock, start_ns, id, NO_ID, label.name)
    try:
        add_metadata(label.domain, id, values)
    finally:
        end_task(label.domain, id)
    return 0


cdef inline Id id_of(uint64_t number) noexcept:
    return Id(<size_t>&ids_made, number, 0)


cdef inline Id new_id(domain_t* domain) noexcept:
    global ids_made
    cdef Id id
    with cython.critical_section(lock):
        ids_made += 1
        id = id_of(ids_made)
    if may_call(id_create, domain):
        id_create[0](domain, id)
    return id


cdef inline void free_id(domain_t* domain, Id id) noexcept:
    if may_call(id_destroy, domain):
        id_destroy[0](domain, id)


cdef inline void end_task(domain_t* domain, Id id) noexcept:
    if may_call(task_end_overlapped, domain):
        task_end_overlapped[0](domain, id)
    free_id(domain, id)


cdef void end_task_at(domain_t* domain, Id id, uint64_t time_ns) noexcept:
    if may_call(task_end_overlapped_ex, domain):
        task_end_overlapped_ex[0](domain, clock, time_ns, id)
    free_id(domain, id)


# A clock domain lets a call carry our own timestamp. It must exist before any is taken.

cdef void read_clock(clock_info_t* info, void* _data) noexcept nogil:
    info.clock_freq, info.clock_base = 1_000_000_000, monotonic_ns()


cdef inline uint64_t monotonic_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000ULL + now.tv_nsec


cdef void* clock = clock_domain_create[0](read_clock, NULL) if clock_domain_create[0] else NULL
