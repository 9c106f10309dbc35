/* Mapping files into memory, and surviving a SIGBUS in such a mapping.

   On failure, map_file() returns NULL with an OSError set. The descriptor may be closed
   afterwards. */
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

/* Touching a page that the file no longer has, or that the disk cannot store, raises SIGBUS. Our
   handler then replaces the whole mapping with private zeros. The program goes on, and the writer
   notices later that the header is zero. */
enum { MOST_MAPPINGS = 1024, LAYERS = 6 };
static struct { char *address; size_t size; } mappings[MOST_MAPPINGS];

static int mend(char *fault) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    for (int i = 0; i < MOST_MAPPINGS; i++) {
        char *address = __atomic_load_n(&mappings[i].address, __ATOMIC_ACQUIRE);
        if (address && (size_t)(fault - address) < mappings[i].size)
            return mmap(address, mappings[i].size, PROT_READ | PROT_WRITE, flags, -1, 0) == address;
    }
    return 0;
}

/* Any other SIGBUS is the program's, and goes to the handler that was installed before ours. */
static void on_bus_error(struct sigaction *older, int number, siginfo_t *info, void *context) {
    int errno_before = errno, is_fault = info->si_code > 0;
    if (is_fault && mend(info->si_addr)) {
        errno = errno_before;
    } else if (older->sa_handler == SIG_DFL || (older->sa_handler == SIG_IGN && is_fault)) {
        signal(number, SIG_DFL);
        if (!is_fault) raise(number); /* A real fault recurs when this handler returns. */
    } else if (older->sa_flags & SA_SIGINFO) {
        older->sa_sigaction(number, info, context);
    } else if (older->sa_handler != SIG_IGN) {
        older->sa_handler(number);
    }
}

/* A program may install its own handler over ours, and have it call ours, as faulthandler does. We
   then install ours on top again. Each time uses a different function, or "layer", with its own
   saved handler, so that the chain of handlers never loops. */
static struct sigaction older_handlers[LAYERS];
#define LAYER(n) static void layer_##n(int number, siginfo_t *info, void *context) { \
    on_bus_error(&older_handlers[n], number, info, context); }
LAYER(0) LAYER(1) LAYER(2) LAYER(3) LAYER(4) LAYER(5)

static void guard_mappings(void) {
    static void (*const layers[LAYERS])(int, siginfo_t *, void *) = {
        layer_0, layer_1, layer_2, layer_3, layer_4, layer_5};
    static int used, busy;
    if (__atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) return;
    struct sigaction found, ours = {.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGBUS, NULL, &found);
    int layer = 0;
    while (layer < used && found.sa_sigaction != layers[layer]) layer++;
    if (layer == used && used < LAYERS) {
        older_handlers[used] = found;
        ours.sa_sigaction = layers[used++];
        sigaction(SIGBUS, &ours, NULL);
    } else if (layer < used) {
        used = layer + 1;
    }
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
