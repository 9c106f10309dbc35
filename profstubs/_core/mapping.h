/* Files in memory, and surviving a fault in one.

   map_file() returns NULL with an OSError set. Its mapping outlives the descriptor. */
#ifdef _WIN32
#include <io.h>
#include <windows.h>
#define unmap_file(address, size) UnmapViewOfFile(address)
#define guard_mappings() ((void)0) /* Windows lets no one truncate a mapped file. */

static void *map_file(int descriptor, size_t size) {
    HANDLE file = (HANDLE)_get_osfhandle(descriptor);
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READWRITE, 0, (DWORD)size, NULL);
    void *address = mapping ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size) : NULL;
    if (!address) PyErr_SetFromWindowsErr(0);
    if (mapping) CloseHandle(mapping);
    return address;
}
#else
#include <signal.h>
#include <sys/mman.h>

/* Touching a page that its file no longer has, or that the disk cannot store, raises SIGBUS. Our
   handler then puts zeros in place of the whole mapping, which is how the writer finds out. */
enum { MOST_MAPPINGS = 1024, MOST_HANDLERS = 8 };
static struct { char *address; size_t size; } mappings[MOST_MAPPINGS];
static struct sigaction older_handlers[MOST_HANDLERS]; /* Those that ours went in front of. */
static int older_count;

/* The fault is the program's. Python's faulthandler hands it back to us, as does any handler that
   returns without mending it, so each time that it comes again it goes to an older handler. */
static void pass_on(int number, siginfo_t *info, void *context) {
    static int depth, calling;
    static void *last_address;
    int is_fault = info->si_code > 0;
    depth = calling || (is_fault && info->si_addr == last_address) ? depth + 1 : 0;
    if (is_fault) last_address = info->si_addr;
    struct sigaction next = {.sa_handler = SIG_DFL};
    if (depth < older_count) next = older_handlers[older_count - 1 - depth];
    if (next.sa_handler == SIG_IGN && !is_fault) return;
    if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        if (!is_fault) raise(number); /* A fault happens again by itself. */
        return;
    }
    calling++;
    if (next.sa_flags & SA_SIGINFO) next.sa_sigaction(number, info, context);
    else next.sa_handler(number);
    calling--;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    int errno_before = errno, flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, mended = 0;
    for (int i = 0; i < MOST_MAPPINGS && info->si_code > 0 && !mended; i++) {
        char *address = __atomic_load_n(&mappings[i].address, __ATOMIC_ACQUIRE);
        if (address && (size_t)((char *)info->si_addr - address) < mappings[i].size)
            mended = mmap(address, mappings[i].size, PROT_READ | PROT_WRITE, flags, -1, 0) == address;
    }
    if (!mended) pass_on(number, info, context);
    errno = errno_before;
}

/* Put our handler first, also if the program has set its own since the last call. */
static void guard_mappings(void) {
    static int busy;
    struct sigaction found, ours = {.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    ours.sa_sigaction = on_bus_error;
    sigaction(SIGBUS, NULL, &found);
    if (found.sa_sigaction == on_bus_error || __atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) return;
    int kept = 0;
    for (int i = older_count == MOST_HANDLERS; i < older_count; i++)
        if (older_handlers[i].sa_handler != found.sa_handler) older_handlers[kept++] = older_handlers[i];
    older_handlers[kept++] = found;
    older_count = kept;
    sigaction(SIGBUS, &ours, NULL);
    __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
}

static void *map_file(int descriptor, size_t size) {
    char *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (address == MAP_FAILED) return PyErr_SetFromErrno(PyExc_OSError);
    guard_mappings();
    for (int i = 0; i < MOST_MAPPINGS; i++) {
        size_t unused = 0;
        if (__atomic_compare_exchange_n(
                &mappings[i].size, &unused, size, 0, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            __atomic_store_n(&mappings[i].address, address, __ATOMIC_RELEASE);
            return address;
        }
    }
    munmap(address, size);
    errno = ENOMEM;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static void unmap_file(void *address, size_t size) {
    for (int i = 0; i < MOST_MAPPINGS; i++)
        if (mappings[i].address == address) {
            __atomic_store_n(&mappings[i].address, NULL, __ATOMIC_RELEASE);
            __atomic_store_n(&mappings[i].size, 0, __ATOMIC_RELEASE);
            break;
        }
    munmap(address, size);
}
#endif
