# The driver's functions that each range calls, by their addresses.
#
# cuGetProcAddress gives a function as it was in the version that is asked for, so these
# declarations hold for every later driver and for either major version of the bindings.

cdef enum:
    API_VERSION = 12000
    # From here on, cuEventElapsedTime does not check on pending work. Its signature is the same.
    ELAPSED_VERSION = 12080
    LEGACY_STREAM_FUNCTIONS = 1  # With these, stream 0 is the legacy stream.

    NOT_INITIALIZED = 3
    DEINITIALIZED = 4
    INVALID_CONTEXT = 201
    NOT_READY = 600
    CONTEXT_IS_DESTROYED = 709
    STREAM_CAPTURE_IMPLICIT = 906

    STREAM_LEGACY = 1
    STREAM_PER_THREAD = 2
    CAPTURE_MODE_RELAXED = 2

ctypedef uintptr_t Handle  # Of a context, a stream or an event.

cdef struct Functions:
    int (*CtxGetCurrent)(Handle* context) noexcept nogil
    int (*CtxGetDevice)(int* device) noexcept nogil
    int (*CtxGetId)(Handle context, unsigned long long* id) noexcept nogil
    int (*CtxPopCurrent)(Handle* context) noexcept nogil
    int (*CtxPushCurrent)(Handle context) noexcept nogil
    int (*CtxSynchronize)() noexcept nogil
    int (*DevicePrimaryCtxGetState)(int device, unsigned* flags, int* active) noexcept nogil
    int (*DevicePrimaryCtxRelease)(int device) noexcept nogil
    int (*DevicePrimaryCtxRetain)(Handle* context, int device) noexcept nogil
    int (*EventCreate)(Handle* event, unsigned flags) noexcept nogil
    int (*EventElapsedTime)(float* ms, Handle start, Handle end) noexcept nogil
    int (*EventQuery)(Handle event) noexcept nogil
    int (*EventRecord)(Handle event, Handle stream) noexcept nogil
    int (*EventSynchronize)(Handle event) noexcept nogil
    int (*StreamGetCtx)(Handle stream, Handle* context) noexcept nogil
    int (*StreamIsCapturing)(Handle stream, int* status) noexcept nogil
    int (*StreamSynchronize)(Handle stream) noexcept nogil
    int (*ThreadExchangeStreamCaptureMode)(int* mode) noexcept nogil

cdef Functions cu
cdef bint is_loaded = False


cdef int find(void* function, str name, int version=API_VERSION) except -1:
    address, _ = driver.call("cuGetProcAddress", name.encode(), version, LEGACY_STREAM_FUNCTIONS)
    if not address:
        raise RuntimeError(f"the NVIDIA driver has no {name}: it needs an upgrade")
    (<uintptr_t*>function)[0] = int(address)
    return 0


cdef int load_functions() except -1:
    global is_loaded
    driver.require()
    find(&cu.CtxGetCurrent, "cuCtxGetCurrent")
    find(&cu.CtxGetDevice, "cuCtxGetDevice")
    find(&cu.CtxGetId, "cuCtxGetId")
    find(&cu.CtxPopCurrent, "cuCtxPopCurrent")
    find(&cu.CtxPushCurrent, "cuCtxPushCurrent")
    find(&cu.CtxSynchronize, "cuCtxSynchronize")
    find(&cu.DevicePrimaryCtxGetState, "cuDevicePrimaryCtxGetState")
    find(&cu.DevicePrimaryCtxRelease, "cuDevicePrimaryCtxRelease")
    find(&cu.DevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain")
    find(&cu.EventCreate, "cuEventCreate")
    version = min(driver.call("cuDriverGetVersion"), ELAPSED_VERSION)
    find(&cu.EventElapsedTime, "cuEventElapsedTime", version)
    find(&cu.EventQuery, "cuEventQuery")
    find(&cu.EventRecord, "cuEventRecord")
    find(&cu.EventSynchronize, "cuEventSynchronize")
    find(&cu.StreamGetCtx, "cuStreamGetCtx")
    find(&cu.StreamIsCapturing, "cuStreamIsCapturing")
    find(&cu.StreamSynchronize, "cuStreamSynchronize")
    find(&cu.ThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode")
    is_loaded = True
    return 0


cdef inline int check(int result, str function) except -1:
    if result == 0:
        return 0
    if result == NOT_INITIALIZED or result == DEINITIALIZED or result == CONTEXT_IS_DESTROYED:
        raise EventUnavailableError(NO_CONTEXT)
    raise driver.CudaError(function, result)
