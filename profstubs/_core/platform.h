/* What Cython has no words for, and the operations that C spells differently on Windows. */
#define enable_vectorcall(type, offset) \
    ((type)->tp_vectorcall_offset = (offset), (type)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL)

/* map_file() returns NULL with an OSError set. Its mapping outlives the descriptor. */
#ifdef _WIN32
#include <intrin.h>
#include <io.h>
#include <windows.h>
#define shared_add(word, amount) _InterlockedExchangeAdd64((word), (amount))
#define on_fork_in_child(handler) ((void)0)
#define unmap_file(address, size) UnmapViewOfFile(address)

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

static void *map_file(int descriptor, uint64_t offset, size_t size) {
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)offset);
    return address == MAP_FAILED ? PyErr_SetFromErrno(PyExc_OSError) : address;
}
#endif
