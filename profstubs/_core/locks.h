/* What stands in for the GIL where there is none. With a GIL, all of this does nothing.

   A thread does its work under its own lock, and a stack of entries is guarded by the lock of the
   thread that last ran it. So threads meet only when one ends what another has begun. The locks are
   critical sections, which like the GIL are let go while a thread waits. */
#ifdef Py_GIL_DISABLED
enum { GUARDS = 64 };
static struct { _Alignas(64) PyObject lock; int64_t open_calls; } guards[GUARDS];
/* An object's own lock may be left held in a forked child, where it cannot be found and reset. So
   an object that threads share is locked through the stripe that its address picks. */
enum { STRIPES = 509 };
static struct { _Alignas(64) PyObject lock; } stripes[STRIPES];
static int64_t guards_given;
static THREAD_LOCAL uint32_t own_guard_from_1;

static void prepare_locks(void) {
    static const struct { PyObject_HEAD } immortal = {PyObject_HEAD_INIT(NULL)};
    for (int i = 0; i < GUARDS + STRIPES; i++) {
        PyObject *lock = i < GUARDS ? &guards[i].lock : &stripes[i - GUARDS].lock;
        *lock = immortal.ob_base;
        Py_SET_TYPE(lock, &PyBaseObject_Type);
    }
}

static void unlock_all_after_fork(void) {
    for (int i = 0; i < GUARDS; i++) unlock_after_fork(&guards[i].lock);
    for (int i = 0; i < STRIPES; i++) unlock_after_fork(&stripes[i].lock);
}

static inline uint32_t own_guard(void) {
    if (!own_guard_from_1) own_guard_from_1 = shared_add(&guards_given, 1) % GUARDS + 1;
    return own_guard_from_1 - 1;
}

typedef struct { PyCriticalSection section; int is_foreign; } Visit;

/* For a thread that holds its own lock. `guard` changes only under the lock that it names. */
static inline void begin_visit(Visit *visit, uint32_t *guard) {
    uint32_t found;
    while ((visit->is_foreign = (found = load_word(guard)) != own_guard())) {
        PyCriticalSection_Begin(&visit->section, &guards[found].lock);
        if (load_word(guard) == found) return;
        PyCriticalSection_End(&visit->section);
    }
}

static inline void end_visit(Visit *visit) {
    if (visit->is_foreign) PyCriticalSection_End(&visit->section);
}

#define stripe_of(object) (&stripes[((size_t)(object) >> 4) % STRIPES].lock)
#define count_up(word) (__atomic_fetch_add((word), 1, __ATOMIC_RELAXED) + 1)
#else
enum { GUARDS = 1 };
static struct { PyObject lock; int64_t open_calls; } guards[GUARDS];
typedef char Visit;
#define prepare_locks() ((void)0)
#define unlock_all_after_fork() ((void)0)
#define stripe_of(object) (object)
#define own_guard() 0
#define begin_visit(visit, guard) ((void)(visit))
#define end_visit(visit) ((void)0)
#define count_up(word) (++*(word))
#endif
#define guard_lock(guard) (&guards[guard].lock)
#define open_calls_of(guard) (&guards[guard].open_calls)
