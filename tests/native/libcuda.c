/* A stand-in for the CUDA driver, below the real bindings. Two devices run on the host's clock.
 * It keeps the rules of cuda.h that a profiler can break, and counts what a profiler must not do. */
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct CUstream_st { CUcontext context; double busy_until; int capturing; };
struct CUctx_st { int device, retained; struct CUstream_st legacy; };
struct CUevent_st { CUcontext context; double done_at; };

int standin_inits, standin_contexts_made, standin_waits, standin_events, standin_spoiled;
int standin_most_events = 1 << 30;

static struct CUctx_st contexts[2];
static pid_t initialized_in;
static int captures;
static double all_busy_until;
static __thread CUcontext stack[16];
static __thread int depth;
static __thread CUstreamCaptureMode mode;

#define CURRENT stack[depth]
#define NEED(condition, error) if (!(condition)) return CUDA_ERROR_##error
#define NEED_INIT NEED(initialized_in == getpid(), NOT_INITIALIZED)
#define NEED_CONTEXT NEED_INIT; NEED(CURRENT, INVALID_CONTEXT)
#define UNSAFE_IN_CAPTURE NEED(!captures || mode == CU_STREAM_CAPTURE_MODE_RELAXED || !++standin_spoiled, STREAM_CAPTURE_UNSUPPORTED)

static double now_ms(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
static void wait_until(double ms) {
    standin_waits += ms > now_ms();
    while (ms > now_ms()) usleep(200);
}
static CUstream real(CUstream stream) { return (size_t)stream > 2 ? stream : &CURRENT->legacy; }
static double tail(CUstream s) { double now = now_ms(); return s->busy_until > now ? s->busy_until : now; }

void standin_launch(CUstream stream, int ms) {
    double end = real(stream)->busy_until = tail(real(stream)) + ms;
    if (end > all_busy_until) all_busy_until = end;
}
void standin_capture(CUstream stream, int on) { captures = stream->capturing = on; }

CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
CUresult cuInit(unsigned flags) {
    NEED(!initialized_in || initialized_in == getpid(), NOT_INITIALIZED);
    standin_inits++;
    initialized_in = getpid();
    return 0;
}
CUresult cuDeviceGetCount(int *count) { NEED_INIT; *count = 2; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { NEED_INIT; *device = ordinal; return 0; }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    NEED_INIT;
    memset(uuid->bytes, 0xaa + 0x11 * device, 16);
    return 0;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    NEED_INIT;
    *flags = 0;
    *active = contexts[device].retained > 0;
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    NEED_INIT;
    *context = &contexts[device];
    standin_contexts_made += !contexts[device].retained++;
    contexts[device].device = device;
    contexts[device].legacy.context = *context;
    return 0;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { NEED_INIT; contexts[device].retained--; return 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { NEED_INIT; *context = CURRENT; return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { NEED_INIT; CURRENT = context; return 0; }
CUresult cuCtxPushCurrent(CUcontext context) { NEED_INIT; NEED(context, INVALID_CONTEXT); stack[++depth] = context; return 0; }
CUresult cuCtxPopCurrent(CUcontext *context) { NEED_CONTEXT; *context = stack[depth--]; return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { NEED_CONTEXT; *device = CURRENT->device; return 0; }
CUresult cuCtxSynchronize(void) {
    NEED_CONTEXT;
    NEED(!captures || !++standin_spoiled, STREAM_CAPTURE_UNSUPPORTED);
    wait_until(all_busy_until);
    return 0;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *wanted) {
    CUstreamCaptureMode before = mode;
    mode = *wanted;
    *wanted = before;
    return 0;
}
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    NEED_CONTEXT;
    *stream = calloc(1, sizeof **stream);
    (*stream)->context = CURRENT;
    return 0;
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) { NEED_INIT; *context = real(stream)->context; return 0; }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    NEED_CONTEXT;
    NEED(!captures || (size_t)stream > 2, STREAM_CAPTURE_IMPLICIT);
    *status = real(stream)->capturing;
    return 0;
}
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    NEED_CONTEXT;
    NEED(standin_events < standin_most_events, OUT_OF_MEMORY);
    standin_events++;
    *event = calloc(1, sizeof **event);
    (*event)->context = CURRENT;
    return 0;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
    NEED_CONTEXT;
    NEED(event->context == real(stream)->context, INVALID_HANDLE);
    standin_spoiled += real(stream)->capturing;
    event->done_at = tail(real(stream));
    return 0;
}
CUresult cuEventQuery(CUevent event) { NEED_INIT; UNSAFE_IN_CAPTURE; NEED(event->done_at <= now_ms(), NOT_READY); return 0; }
CUresult cuEventSynchronize(CUevent event) { NEED_INIT; UNSAFE_IN_CAPTURE; wait_until(event->done_at); return 0; }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    NEED_INIT;
    NEED(start->context == end->context, INVALID_HANDLE);
    NEED(start->done_at <= now_ms() && end->done_at <= now_ms(), NOT_READY);
    *ms = end->done_at - start->done_at;
    return 0;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    Dl_info self;
    char second_version[128];
    dladdr(contexts, &self);
    void *library = dlopen(self.dli_fname, RTLD_NOW);
    snprintf(second_version, sizeof second_version, "%s_v2", name);
    *function = dlsym(library, name) ?: dlsym(library, second_version);
    if (status) *status = !*function;
    return 0;
}
