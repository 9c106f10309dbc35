# What threads share: locks, bounded caches and immortal objects.

prepare_locks()

cdef object shared_lock = object()  # Guards process-wide state that seldom changes.

cdef enum:
    MOST_REMEMBERED = 4096


cdef inline object own_lock():
    return shared_lock if HAS_GIL else <object>guard_lock(own_guard())


cdef inline object lock_of(shared):
    return <object>stripe_of(<PyObject*>shared)


cdef int remember(dict cache, key, value) except -1:
    if len(cache) >= MOST_REMEMBERED:
        cache.clear()
    cache[key] = value
    return 0


cdef Py_ssize_t immortals = 0


def share(*objects):
    """Without a GIL, make the objects immortal, so that threads do not contend on their counts.

    No other thread may have seen the objects yet. Immortal objects are never freed, so this stops
    working after MOST_REMEMBERED of them.
    """
    global immortals
    for shared in () if HAS_GIL or immortals > MOST_REMEMBERED else objects:
        immortals += 1
        make_immortal(<PyObject*>shared)
