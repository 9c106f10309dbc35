# One process's part in a recording: whether a range is to be recorded, and in which lane.

cdef class Log:
    """The compiled base of `recorder.writer.Writer`.

    The capture window is the part of the run that is recorded. With the option `window`, it opens
    and closes at given occurrences of one range, called the trigger.
    """

    cdef readonly uint64_t token, recording
    cdef readonly tuple lanes
    cdef readonly bint closed
    cdef public str trigger  # The name of the range whose occurrences open and close the window.
    cdef readonly set names_seen  # Names seen before the first trigger, to suggest if it is a typo.
    # Once this process has seen the trigger, whether its own window is open (1 or 0). Until then
    # -1, and it follows the other processes.
    cdef public int own_window
    # The items of `lanes`, read directly so that threads do not contend on the tuple's reference
    # count.
    cdef PyObject** lane_table
    cdef uint64_t forks
    cdef int64_t poll_after_ns
    cdef Control shared

    def __init__(self, uint64_t recording, uint64_t token, Control control not None):
        self.recording, self.token, self.shared = recording, token, control
        self.forks = forks
        self.own_window, self.names_seen = -1, set()
        self.lanes = tuple([Lane(self, number) for number in range(lane_count)])
        self.lane_table = PySequence_Fast_ITEMS(self.lanes)

    def refuse_writes(self):
        self.closed = True

    def leave_to_parent(self):
        """In a forked child, unmap the parent's segments without changing them."""
        self.closed = True
        for lane in self.lanes:
            unlock_after_fork(<PyObject*>lane)
            lane.close()

    def write_device_time(self, str device, double device_us, uint64_t address):
        cdef Lane lane = self.lane_of(address)
        with cython.critical_section(lane):
            lane.attend(now_ns())
            write_detail(lane, DEVICE, device, device_us, address)

    cdef inline Lane lane_for(self, Thread thread):
        return <Lane>self.lane_table[0 if HAS_GIL else lane_number(thread)]

    cdef inline Lane lane_of(self, uint64_t address):
        return <Lane>self.lane_table[0 if HAS_GIL else lane_in(address)]

    cdef inline bint writable(self) noexcept:
        return not self.closed and self.forks == forks

    cdef inline bint is_open(self) noexcept:
        if not self.writable() or load_word(&self.shared.words.stopped):
            return False
        if self.own_window < 0:
            return load_word(&self.shared.words.windows_open) > 0 or self.shared.is_open_elsewhere
        return self.own_window

    cdef int keep_up(self) except -1:
        """Learn of a stop, a deadline, or a window that another host has opened."""
        cdef int64_t deadline_ns = self.shared.words.deadline_ns
        if not self.writable():
            return 0
        # The mapping has faulted, and now holds private zeros.
        if not load_word(&self.shared.words.version):
            self.shared.words.version = FORMAT_VERSION
            self.poll_after_ns = 0
            self.on_control_fault()
        if deadline_ns and now_ns() >= deadline_ns:
            shared_add(&self.shared.words.stopped, 1)
        elif self.shared.is_polled and now_ns() >= self.poll_after_ns:
            self.poll_after_ns = now_ns() + RETRY_NS
            self.shared.poll()
        if load_word(&self.shared.words.stopped):
            self.on_stopped()
        return 0

    cdef inline bint is_triggered_by(self, Block block) except -1:
        if self.trigger is None:
            return False
        if self.own_window < 0 and len(self.names_seen) < MOST_REMEMBERED:
            self.names_seen.add(block.name)
        return self.trigger == block.name

    cdef bint counts_in(self) except -1:
        """Count an occurrence of the trigger, and say whether to record it."""
        return self.on_trigger() and self.is_open()

    cdef inline bint leaves_out(self, Span scope) noexcept:
        """Whether that scope lies in an occurrence of the trigger that is outside the window."""
        return scope is not None and scope.outside_window_of == self.recording
