/* A stand-in for the CUDA driver, below the real bindings. Two devices run on the host's clock.
 * It keeps the rules of cuda.h that a profiler can break, and counts what a profiler must not do.
 * The second device is a MIG instance if STANDIN_MIG is set. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define QUEUE_SIZE 1022 /* As measured on an H200, where kernels take places in it too. */
struct CUstream_st {
    CUcontext context;
    double busy_until, events_done_at[QUEUE_SIZE];
    int blocking, capturing, spoiled, events;
};
struct CUctx_st {
    int device, retained, captures, blocking_captures, is_freed;
    unsigned long long id; /* 0 while it is destroyed. Its address comes back, and its id does not. */
    double busy_until;
    struct CUstream_st legacy;
};
struct CUevent_st { CUcontext context; unsigned long long context_id; double done_at; };

int standin_inits, standin_contexts_made, standin_events, standin_calls;
int standin_waits, standin_waits_with_gil, standin_spoiled;
int standin_undefined; /* Uses of a destroyed event or context, on which a real driver may crash. */
int standin_most_events = 1 << 30;

static struct CUctx_st primaries[2];
static int is_initialized, is_forked, captures;
static __thread CUcontext stack[16];
static __thread int depth;
static __thread CUstreamCaptureMode mode;

#define CURRENT stack[depth]
#define NEED(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define NEED_INIT standin_calls++; NEED(is_initialized && !is_forked, NOT_INITIALIZED)
#define NEED_CONTEXT NEED_INIT; NEED(CURRENT, INVALID_CONTEXT); NEED(CURRENT->id, CONTEXT_IS_DESTROYED)
#define NEED_UNFREED(context) NEED(!(context)->is_freed || !++standin_undefined, INVALID_CONTEXT)
#define NEED_EVENT(e) NEED((e)->context_id == (e)->context->id || !++standin_undefined, INVALID_HANDLE)
#define NEED_STREAM(s) NEED_INIT; if (IS_DEFAULT(s)) { standin_calls--; NEED_CONTEXT; }
#define IS_DEFAULT(stream) ((size_t)(stream) <= 2)
#define SPOIL_IF(condition, error) NEED(!(condition) || !++standin_spoiled, STREAM_CAPTURE_##error)
#define UNSAFE_IN_CAPTURE SPOIL_IF(captures && mode != CU_STREAM_CAPTURE_MODE_RELAXED, UNSUPPORTED)
/* The legacy stream waits for blocking streams, so it cannot be used while one of them captures. */
#define JOINS_CAPTURE(stream) (IS_DEFAULT(stream) && CURRENT->blocking_captures)

static double now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
static void wait_until(double ms) {
    if (ms <= now_ms()) return;
    int (*holds_gil)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    standin_waits++;
    standin_waits_with_gil += holds_gil();
    while (ms > now_ms()) usleep(200);
}
static CUstream real(CUstream stream) { return IS_DEFAULT(stream) ? &CURRENT->legacy : stream; }
static double tail(CUstream s) { double now = now_ms(); return s->busy_until > now ? s->busy_until : now; }
static void queue_work(CUstream stream, double ms) {
    stream->busy_until = tail(stream) + ms;
    if (stream->busy_until > stream->context->busy_until) stream->context->busy_until = stream->busy_until;
}
static void start(CUcontext context, int device) {
    *context = (struct CUctx_st){.device = device, .retained = context->retained, .legacy.context = context};
    context->id = ++standin_contexts_made;
}
static void note_fork(void) { is_forked = is_initialized; }

void standin_launch(CUstream stream, int ms) { queue_work(real(stream), ms); }

CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
CUresult cuInit(unsigned flags) {
    NEED(!is_forked, NOT_INITIALIZED);
    NEED(!getenv("CUDA_VISIBLE_DEVICES") || *getenv("CUDA_VISIBLE_DEVICES"), NO_DEVICE);
    if (!standin_inits++) pthread_atfork(NULL, NULL, note_fork);
    is_initialized = 1;
    return 0;
}
CUresult cuDeviceGetCount(int *count) { NEED_INIT; *count = 2; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { NEED_INIT; *device = ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    NEED_INIT;
    snprintf(name, size, "Stand-in %c", 'a' + device);
    return 0;
}
/* The first version gives a MIG instance the UUID of its card. */
CUresult cuDeviceGetUuid_before_11040(CUuuid *uuid, CUdevice device) {
    NEED_INIT;
    memset(uuid->bytes, 0xaa + 0x11 * device, 16);
    return 0;
}
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    return cuDeviceGetUuid_before_11040(uuid, device + (device && getenv("STANDIN_MIG")));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    NEED_INIT;
    *flags = 0;
    *active = primaries[device].id != 0;
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    NEED_INIT;
    *context = &primaries[device];
    if (!(*context)->id) start(*context, device);
    (*context)->retained++;
    return 0;
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) { NEED_INIT; primaries[device].id = 0; return 0; }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    NEED_INIT;
    NEED(primaries[device].retained, INVALID_CONTEXT);
    if (!--primaries[device].retained) primaries[device].id = 0;
    return 0;
}
CUresult cuCtxGetCurrent(CUcontext *context) { NEED_INIT; *context = CURRENT; return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { NEED_INIT; CURRENT = context; return 0; }
CUresult cuCtxPushCurrent(CUcontext context) {
    NEED_INIT;
    NEED(context, INVALID_CONTEXT);
    NEED_UNFREED(context);
    stack[++depth] = context;
    return 0;
}
CUresult cuCtxPopCurrent(CUcontext *context) {
    NEED_INIT;
    NEED(depth, INVALID_CONTEXT);
    if (context) *context = CURRENT;
    depth--;
    return 0;
}
/* cuCtxCreate, whose arguments differ between the bindings. */
CUcontext standin_create_context(int device) {
    start(stack[++depth] = calloc(1, sizeof *CURRENT), device);
    return CURRENT;
}
CUresult cuCtxDestroy(CUcontext context) {
    NEED_INIT;
    context->id = 0;
    context->is_freed = 1;
    depth -= CURRENT == context;
    return 0;
}
CUresult cuCtxGetDevice(CUdevice *device) { NEED_CONTEXT; *device = CURRENT->device; return 0; }
CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    NEED_INIT;
    if (context) NEED_UNFREED(context);
    NEED(context = context ?: CURRENT, INVALID_CONTEXT);
    NEED(*id = context->id, CONTEXT_IS_DESTROYED);
    return 0;
}
/* It waits for every stream, so it spoils any thread's capture, in any mode. */
CUresult cuCtxSynchronize(void) {
    NEED_CONTEXT;
    SPOIL_IF(CURRENT->captures, UNSUPPORTED);
    wait_until(CURRENT->busy_until);
    return 0;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *wanted) {
    NEED_INIT;
    CUstreamCaptureMode before = mode;
    mode = *wanted;
    *wanted = before;
    return 0;
}
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    NEED_CONTEXT;
    *stream = calloc(1, sizeof **stream);
    (*stream)->context = CURRENT;
    (*stream)->blocking = !(flags & CU_STREAM_NON_BLOCKING);
    return 0;
}
CUresult cuStreamDestroy(CUstream stream) { NEED_INIT; free(stream); return 0; }
CUresult cuStreamGetCtx_before_12050(CUstream stream, CUcontext *context) {
    NEED_STREAM(stream);
    *context = real(stream)->context;
    return 0;
}
static void count_capture(CUstream stream, int change) {
    stream->capturing += change;
    stream->context->captures += change;
    stream->context->blocking_captures += change * stream->blocking;
    captures += change;
}
/* Every capture is in the global mode, which forbids the most. */
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode unused) {
    NEED_INIT;
    NEED(!IS_DEFAULT(stream), STREAM_CAPTURE_UNSUPPORTED);
    stream->spoiled = standin_spoiled;
    count_capture(stream, 1);
    return 0;
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    NEED_INIT;
    count_capture(stream, -1);
    NEED(stream->spoiled == standin_spoiled, STREAM_CAPTURE_INVALIDATED);
    return 0;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    NEED_STREAM(stream);
    NEED(!JOINS_CAPTURE(stream), STREAM_CAPTURE_IMPLICIT);
    *status = real(stream)->capturing;
    return 0;
}
CUresult cuStreamSynchronize(CUstream stream) {
    NEED_STREAM(stream);
    SPOIL_IF(JOINS_CAPTURE(stream), IMPLICIT);
    SPOIL_IF(real(stream)->capturing, UNSUPPORTED);
    UNSAFE_IN_CAPTURE;
    wait_until(real(stream)->busy_until);
    return 0;
}

CUresult cuStreamQuery(CUstream stream) {
    NEED_STREAM(stream);
    NEED(real(stream)->busy_until <= now_ms(), NOT_READY);
    return 0;
}
/* The tests give it only sleep(), whose argument is in seconds. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *seconds) {
    NEED_STREAM(stream);
    queue_work(real(stream), 1000.0 * (size_t)seconds);
    return 0;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) { NEED_CONTEXT; *free = *total = 1ul << 33; return 0; }
CUresult cuMemAlloc(CUdeviceptr *memory, size_t size) { NEED_CONTEXT; UNSAFE_IN_CAPTURE; *memory = 256; return 0; }
CUresult cuMemFree(CUdeviceptr memory) { NEED_CONTEXT; UNSAFE_IN_CAPTURE; return 0; }
CUresult cuMemsetD32Async(CUdeviceptr memory, unsigned value, size_t count, CUstream stream) {
    NEED_CONTEXT;
    queue_work(real(stream), count * 4 / 5e8); /* 500 GB/s */
    return 0;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    NEED_CONTEXT;
    NEED(standin_events < standin_most_events, OUT_OF_MEMORY);
    standin_events++;
    *event = calloc(1, sizeof **event);
    **event = (struct CUevent_st){CURRENT, CURRENT->id};
    return 0;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
    NEED_STREAM(stream);
    NEED_EVENT(event);
    NEED(event->context == real(stream)->context, INVALID_HANDLE);
    SPOIL_IF(JOINS_CAPTURE(stream), IMPLICIT);
    standin_spoiled += real(stream)->capturing; /* The program's graph would hold our event. */
    double *place = &real(stream)->events_done_at[real(stream)->events++ % QUEUE_SIZE];
    wait_until(*place); /* The caller waits while the stream's queue is full. */
    event->done_at = *place = tail(real(stream));
    return 0;
}
CUresult cuEventQuery(CUevent event) {
    NEED_INIT;
    NEED_EVENT(event);
    UNSAFE_IN_CAPTURE;
    NEED(event->done_at <= now_ms(), NOT_READY);
    return 0;
}
CUresult cuEventSynchronize(CUevent event) {
    NEED_INIT;
    NEED_EVENT(event);
    UNSAFE_IN_CAPTURE;
    wait_until(event->done_at);
    return 0;
}
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    NEED_INIT;
    NEED_EVENT(start);
    NEED_EVENT(end);
    UNSAFE_IN_CAPTURE;
    NEED(start->context == end->context && start->done_at && end->done_at, INVALID_HANDLE);
    double now = now_ms();
    NEED(start->done_at <= now && end->done_at <= now, NOT_READY);
    *ms = end->done_at - start->done_at;
    return 0;
}

/* A caller gets the function as it was in the version that it names. cuda.h calls the newest _v2. */
CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    Dl_info self;
    char second_version[128];
    dladdr(primaries, &self);
    void *library = dlopen(self.dli_fname, RTLD_NOW);
    snprintf(second_version, sizeof second_version, "%s_v2", name);
    *function = dlsym(library, name) ?: dlsym(library, second_version);
    if (!strcmp(name, "cuDeviceGetUuid") && version < 11040) *function = cuDeviceGetUuid_before_11040;
    if (!strcmp(name, "cuStreamGetCtx") && version < 12050) *function = cuStreamGetCtx_before_12050;
    if (status) *status = !*function;
    return 0;
}
