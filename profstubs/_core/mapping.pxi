# The files that the recorder maps into memory.

@cython.final
cdef class Mapping:
    """A memory-mapped file. The mapping may be larger than the file, to leave room for growth.

    `mmap.mmap` is not used because it keeps a file descriptor, and closes it when freed. By then
    the program may have closed that descriptor, as a daemon does, and reused the number.
    """

    cdef char* address
    cdef size_t size

    def __cinit__(self, file, size_t size):
        self.address = <char*>map_file(file.fileno(), size)
        self.size = size

    def __dealloc__(self):
        if self.address != NULL:
            unmap_file(self.address, self.size)


cdef class Control:
    """The mapped words of a control file, which a recording's processes on one host share."""

    cdef Mapping memory
    cdef ControlWords* words
    cdef public bint is_polled  # The mapped words may miss a stop, so poll() must read the file.
    # A capture window is open on the host that started the recording.
    cdef public bint is_open_elsewhere

    def map(self, Mapping memory not None):
        self.memory, self.words = memory, <ControlWords*>memory.address

    def stop(self):
        shared_add(&self.words.stopped, 1)

    def add_windows(self, int64_t count):
        shared_add(&self.words.windows_open, count)

    def add_bytes(self, int64_t count):
        shared_add(&self.words.used_bytes, count)

    def set_bytes(self, int64_t count, int64_t measure_after_ns):
        self.words.used_bytes, self.words.measure_after_ns = count, measure_after_ns

    def set_deadline(self, int64_t deadline_ns):
        self.words.deadline_ns = deadline_ns

    @property
    def stopped(self):
        return self.words.stopped != 0

    @property
    def dropped(self):
        return tuple(self.words.dropped)

    @property
    def windows_open(self):
        return self.words.windows_open

    @property
    def used_bytes(self):
        return self.words.used_bytes

    @property
    def measure_after_ns(self):
        return self.words.measure_after_ns
