/* The operations that C spells differently from system to system. */

/* map_file() returns NULL with an OSError set. Its mapping outlives the descriptor. */
#ifdef _WIN32
#include <intrin.h>
#include <io.h>
#include <windows.h>
#define shared_add(word, amount) _InterlockedExchangeAdd64((word), (amount))
#define on_fork_in_child(handler) ((void)0)
#define unmap_file(address, size) UnmapViewOfFile(address)
#define THREAD_LOCAL __declspec(thread)

static void *map_file(int descriptor, uint64_t offset, size_t size) {
    HANDLE file = (HANDLE)_get_osfhandle(descriptor);
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, 0, NULL);
    void *address = mapping
        ? MapViewOfFile(mapping, FILE_MAP_WRITE, (DWORD)(offset >> 32), (DWORD)offset, size) : NULL;
    if (!address) PyErr_SetFromWindowsErr(0);
    if (mapping) CloseHandle(mapping);
    return address;
}
#else
#include <pthread.h>
#include <sys/mman.h>
#define shared_add(word, amount) __atomic_fetch_add((word), (amount), __ATOMIC_SEQ_CST)
#define on_fork_in_child(handler) pthread_atfork(NULL, NULL, (handler))
#define unmap_file(address, size) munmap((address), (size))
#define THREAD_LOCAL _Thread_local

static void *map_file(int descriptor, uint64_t offset, size_t size) {
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)offset);
    return address == MAP_FAILED ? PyErr_SetFromErrno(PyExc_OSError) : address;
}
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

/* What belongs to a thread of the system. A thread that C code started may have a new Python
   thread state for each call that it makes. */
typedef struct {
    uint64_t log_token, roots_epoch;
    uint32_t slot;  /* Its record in the log that has that token. */
    uint32_t roots; /* How many scopes without a parent it has numbered. */
} NativeThread;

static THREAD_LOCAL NativeThread native_thread;
