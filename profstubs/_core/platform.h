/* Atomics, clocks and thread-local state, which differ between operating systems. */

/* A thread that sees the value of a store_release() also sees everything stored before it. */
#ifdef _WIN32
#include <intrin.h>
#include <windows.h>
#define shared_add(word, amount) _InterlockedExchangeAdd64((word), (amount))
#define store_release(word, value) WriteRelease64((LONG64 *)(word), (value))
#define load_word(word) ReadNoFence64((LONG64 *)(word))
#define full_fence() MemoryBarrier()
#define on_fork_in_child(handler) ((void)0)
#define THREAD_LOCAL __declspec(thread)
#else
#include <pthread.h>
#define shared_add(word, amount) __atomic_fetch_add((word), (amount), __ATOMIC_SEQ_CST)
#define store_release(word, value) __atomic_store_n((word), (value), __ATOMIC_RELEASE)
#define load_word(word) __atomic_load_n((word), __ATOMIC_RELAXED)
#define full_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define on_fork_in_child(handler) pthread_atfork(NULL, NULL, (handler))
#define THREAD_LOCAL _Thread_local
#endif

/* The clock of time.perf_counter_ns(). */
static inline int64_t now_ns(void) {
#ifdef __linux__
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
#else
    return perf_counter_ns();
#endif
}

/* A clock of this thread's CPU time, which any thread can read with cpu_ns(). 0 if unavailable. */
#ifdef __linux__
static int64_t thread_cpu_clock(void) {
    clockid_t clock;
    return pthread_getcpuclockid(pthread_self(), &clock) ? 0 : clock;
}

static int64_t cpu_ns(int64_t clock) {
    struct timespec used;
    if (!clock || clock_gettime(clock, &used)) return 0;
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}
#else
#define thread_cpu_clock() 0
#define cpu_ns(clock) 0
#endif

static int64_t wall_ns(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* The state of an OS thread. It cannot live in the Python thread state, because a thread that C
   code started may get a new one of those for each call into Python. */
typedef struct {
    uint64_t serial; /* Unique among all the threads that the process has had. */
    /* Without a GIL, a cache: the id of its thread state, and that state's Thread object. */
    uint64_t state_id;
    PyObject *thread;
    uint64_t roots_epoch;
    uint32_t roots; /* How many outermost scopes it has numbered. */
    int64_t turn_ns; /* When the current turn of its event loop began, or 0. See turns.h. */
    int in_task;
    int is_catching_up; /* Its event loop has just been blocked. See turns.pxi. */
} NativeThread;

static THREAD_LOCAL NativeThread native_thread;
