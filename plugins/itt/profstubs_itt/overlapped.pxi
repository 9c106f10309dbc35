# Ranges that can be suspended, as overlapped tasks.
#
# Intel has a task begin and end on one thread. So when another thread ends the range, the task's
# own thread ends the task at its next call or as it exits, and gives the true time. A thread that
# exits first ends its open tasks there, and the thread that ends the range adds the rest. A daemon
# thread may never call or exit, so it begins no task, and the thread that ends the range adds all.

cdef object lock = object()  # For the lists below. It is free where there is a GIL.
cdef uint64_t ids_made = 0


@cython.final
cdef class Thread:
    cdef unsigned long ident
    cdef int pid
    cdef bint is_daemon
    cdef dict open_tasks  # The label of each, by its number.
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
    """Only the thread's state refers to it, so it is freed as the thread exits."""

    cdef Thread thread

    def __dealloc__(self):
        # Another thread frees it after a fork, and for a daemon thread at the program's end.
        if self.thread.ident == PyThread_get_thread_ident() and self.thread.pid == getpid():
            self.thread.exit()


cdef inline Thread this_thread():
    """Also tells the collector what it has yet to hear from this thread."""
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
    # current_thread() would add a thread that C has started to the program's list of them.
    # Under gevent `ident` is a greenlet's, and in a forked child `native_id` may be the parent's.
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
    cdef object number  # None if it was left to the thread that ends the range.
    cdef uint64_t start_ns  # Only then.

    def __dealloc__(self):  # It may never have been ended.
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
    except:  # A signal handler has raised, and nobody else will end it.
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


# A clock domain lets a call carry a time of our own. It is made before any such time is read.

cdef void read_clock(clock_info_t* info, void* _data) noexcept nogil:
    info.clock_freq, info.clock_base = 1_000_000_000, monotonic_ns()


cdef inline uint64_t monotonic_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1_000_000_000ULL + now.tv_nsec


cdef void* clock = clock_domain_create[0](read_clock, NULL) if clock_domain_create[0] else NULL
