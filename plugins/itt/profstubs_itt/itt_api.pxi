# The parts of Intel's ittnotify.h that we use, under the same names without `__itt_`.
#
# Each function is reached through a pointer that the library may change at any time. The pointer is
# NULL if the collector lacks that function.

cdef struct domain_t:
    int flags  # Zero while the collector does not want this domain.

cdef struct Id:
    uint64_t d1, d2, d3

cdef struct clock_info_t:
    uint64_t clock_freq, clock_base

cdef enum:
    METADATA_S64 = 2
    METADATA_DOUBLE = 8
    SCOPE_THREAD = 3

ctypedef void* Name
ctypedef void (*ReadClock)(clock_info_t*, void*) noexcept nogil

cdef Id NO_ID = Id(0, 0, 0)

cdef domain_t* (**domain_create)(const char*) noexcept
cdef Name (**string_handle_create)(const char*) noexcept
cdef void (**thread_set_name)(const char*) noexcept
cdef void (**id_create)(domain_t*, Id) noexcept
cdef void (**id_destroy)(domain_t*, Id) noexcept
cdef void (**task_begin)(domain_t*, Id, Id, Name) noexcept
cdef void (**task_end)(domain_t*) noexcept
cdef void (**task_begin_overlapped)(domain_t*, Id, Id, Name) noexcept
cdef void (**task_end_overlapped)(domain_t*, Id) noexcept
cdef void* (**clock_domain_create)(ReadClock, void*) noexcept
cdef void (**task_begin_overlapped_ex)(domain_t*, void*, uint64_t, Id, Id, Name) noexcept
cdef void (**task_end_overlapped_ex)(domain_t*, void*, uint64_t, Id) noexcept
cdef void (**marker)(domain_t*, Id, Name, int) noexcept
cdef void (**metadata_add)(domain_t*, Id, Name, int, size_t, void*) noexcept
cdef void (**metadata_str_add)(domain_t*, Id, Name, const char*, size_t) noexcept
cdef void* (**counter_create_v3)(domain_t*, const char*, int) noexcept
cdef void (**counter_set_value_v3)(void*, void*) noexcept
cdef void (**pause_collector)() noexcept
cdef void (**resume_collector)() noexcept


cdef int bind(void* variable, str function) except -1:
    (<size_t*>variable)[0] = library.pointer_to(function)
    return 0


bind(&domain_create, "domain_create")
bind(&string_handle_create, "string_handle_create")
bind(&thread_set_name, "thread_set_name")
bind(&id_create, "id_create")
bind(&id_destroy, "id_destroy")
bind(&task_begin, "task_begin")
bind(&task_end, "task_end")
bind(&task_begin_overlapped, "task_begin_overlapped")
bind(&task_end_overlapped, "task_end_overlapped")
bind(&clock_domain_create, "clock_domain_create")
bind(&task_begin_overlapped_ex, "task_begin_overlapped_ex")
bind(&task_end_overlapped_ex, "task_end_overlapped_ex")
bind(&marker, "marker")
bind(&metadata_add, "metadata_add")
bind(&metadata_str_add, "metadata_str_add")
bind(&counter_create_v3, "counter_create_v3")
bind(&counter_set_value_v3, "counter_set_value_v3")
bind(&pause_collector, "pause")
bind(&resume_collector, "resume")


cdef inline bint may_call(void* function, domain_t* domain) noexcept:
    """The test that Intel's macros make before each call."""
    return domain != NULL and domain.flags and (<void**>function)[0] != NULL
