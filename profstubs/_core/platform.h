/* What Cython has no words for, and two operations that C spells differently on Windows. */
#define enable_vectorcall(type, offset) \
    ((type)->tp_vectorcall_offset = (offset), (type)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL)

#ifdef _WIN32
#include <intrin.h>
#define shared_add(word, amount) _InterlockedExchangeAdd64((word), (amount))
#define on_fork_in_child(handler) ((void)0)
#else
#include <pthread.h>
#define shared_add(word, amount) __atomic_fetch_add((word), (amount), __ATOMIC_SEQ_CST)
#define on_fork_in_child(handler) pthread_atfork(NULL, NULL, (handler))
#endif
