/* The locks for free-threaded Python. With a GIL, all of this compiles to nothing.

   Each thread works under its own lock, called its guard. A stack of entries is protected by the
   guard of the thread that last ran it. So threads contend only when one ends an entry that another
   began, for which it "visits": it takes the other's guard too. The locks are critical sections,
   which like the GIL are released while a thread blocks. */
#ifdef Py_GIL_DISABLED
enum { GUARDS = 64 };
static struct { _Alignas(64) PyObject lock; int64_t open_calls; } guards[GUARDS];
/* An object's own mutex may be left locked in a forked child, where we could not find it to reset
   it. So a shared object is locked through one of a fixed set of stripes, chosen by its address. */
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

/* Also take the lock that `*guard` names, if it is not this thread's, which the caller must hold.
   `*guard` changes only under the lock that it names, so it is read again once that is held. */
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
