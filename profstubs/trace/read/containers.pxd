# A vector, a hash map and a heap. Each is empty when it is all zeros, and its owner frees `data`.

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy, memset


cdef inline void* zeroed(size_t count, size_t size) except NULL:
    cdef void* memory = calloc(count or 1, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef inline uint64_t scatter(uint64_t key, int bits) noexcept:
    return key * 0x9E3779B97F4A7C15ULL >> 64 - bits


cdef struct Vector:
    char* data
    size_t size, room  # In bytes.


cdef inline int make_room(Vector* vector, size_t size) except -1:
    cdef size_t room = max(vector.size + size, vector.room + vector.room // 2, <size_t>16)
    cdef char* data = <char*>realloc(vector.data, room)
    if data == NULL:
        raise MemoryError
    vector.data, vector.room = data, room
    return 0


cdef inline char* extend(Vector* vector, size_t size) except NULL:
    """Add that many bytes and return them. Earlier pointers into the vector are then stale."""
    if vector.size + size >= vector.room:
        make_room(vector, size + 1)
    vector.size += size
    return vector.data + vector.size - size


cdef inline int append(Vector* vector, const void* item, size_t size) except -1:
    if size:
        memcpy(extend(vector, size), item, size)
    return 0


cdef inline char* item_at(Vector* vector, size_t index, size_t size) except NULL:
    """The item at that index. The vector grows to hold it, with zeros."""
    cdef size_t missing = (index + 1) * size - vector.size
    if <int64_t>missing > 0:
        memset(extend(vector, missing), 0, missing)
    return vector.data + index * size


cdef inline int append_word(Vector* vector, int64_t word) except -1:
    return append(vector, &word, 8)


cdef inline int64_t* words(Vector* vector) noexcept:
    return <int64_t*>vector.data


cdef inline Py_ssize_t length(Vector* vector, size_t size) noexcept:
    return vector.size // size


cdef inline void release(Vector* vector) noexcept:
    free(vector.data)
    vector[0] = Vector(NULL, 0, 0)


cdef struct Pair:
    uint64_t key
    int64_t value_plus_one


cdef struct Map:  # From any word to a number that is not negative.
    Pair* data
    size_t size
    int bits


cdef inline Pair* pair_for(Map* table, uint64_t key) noexcept:
    # The table's address is the seed, so that a file cannot choose keys that collide. Keys
    # often count up, so each four of them stay together in memory.
    cdef uint64_t mixed = scatter(key >> 2 ^ <size_t>table.data, 64)
    cdef size_t place = scatter(mixed ^ mixed >> 32, table.bits) ^ key & 3
    while table.data[place].value_plus_one and table.data[place].key != key:
        place = place + 1 & (<size_t>1 << table.bits) - 1
    return &table.data[place]


cdef inline int64_t get(Map* table, uint64_t key) noexcept:
    """-1 if the key is absent."""
    return pair_for(table, key).value_plus_one - 1 if table.size else -1


cdef inline int put(Map* table, uint64_t key, int64_t value) except -1:
    cdef Map larger
    cdef Pair* pair
    cdef size_t place, room = <size_t>1 << table.bits if table.size else 0
    if 3 * table.size >= 2 * room:
        larger.size, larger.bits = table.size, max(table.bits + 1, 6)
        larger.data = <Pair*>zeroed(<size_t>1 << larger.bits, sizeof(Pair))
        for place in range(room):
            if table.data[place].value_plus_one:
                pair_for(&larger, table.data[place].key)[0] = table.data[place]
        free(table.data)
        table[0] = larger
    pair = pair_for(table, key)
    table.size += not pair.value_plus_one
    pair[0] = Pair(key, value + 1)
    return 0


cdef inline void clear(Map* table) noexcept:
    free(table.data)
    table[0] = Map(NULL, 0, 0)


cdef struct Timed:  # A heap is a vector of these, with the least time and order on top.
    int64_t time_ns, order, item


cdef inline bint precedes(Timed* one, Timed* other) noexcept:
    return one.time_ns < other.time_ns or one.time_ns == other.time_ns and one.order < other.order


cdef inline Timed* top(Vector* heap) noexcept:
    return <Timed*>heap.data


cdef inline int push(Vector* heap, Timed new) except -1:
    cdef size_t place = length(heap, sizeof(Timed))
    extend(heap, sizeof(Timed))
    cdef Timed* items = top(heap)
    while place and precedes(&new, &items[(place - 1) // 2]):
        items[place] = items[(place - 1) // 2]
        place = (place - 1) // 2
    items[place] = new
    return 0


cdef inline void replace_top(Vector* heap, Timed new) noexcept:
    cdef Timed* items = top(heap)
    cdef size_t place = 0, child = 1, count = length(heap, sizeof(Timed))
    while child < count:
        child += child + 1 < count and precedes(&items[child + 1], &items[child])
        if not precedes(&items[child], &new):
            break
        items[place] = items[child]
        place, child = child, 2 * child + 1
    items[place] = new


cdef inline void pop(Vector* heap) noexcept:
    heap.size -= sizeof(Timed)
    replace_top(heap, (<Timed*>(heap.data + heap.size))[0])
