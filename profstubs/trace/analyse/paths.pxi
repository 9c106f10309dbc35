# Scope paths without their numbers, by which a report sums ranges. Path 0 is the empty one.

@cython.final
cdef class Paths:
    def __cinit__(self, Reader reader not None):
        self.names, self.origins, self.retired = reader.names, reader.origins, {}
        self.reader = reader
        (<Path*>extend(&self.paths, sizeof(Path)))[0] = Path(0, -1, 0)

    def __dealloc__(self):
        free(self.paths.data)
        clear(&self.numbers)

    cdef int32_t child(self, int32_t parent, int32_t name) except -1:
        cdef uint64_t key = <uint64_t>parent << 32 | name
        cdef int64_t number = get(&self.numbers, key)
        cdef Path path
        if number < 0:
            number = length(&self.paths, sizeof(Path))
            if number == INT32_MAX:
                raise MemoryError
            path = Path(parent, path_at(self, parent).depth + 1, name)
            append(&self.paths, &path, sizeof(Path))
            put(&self.numbers, key, number)
        return number

    def parent(self, size_t path):
        return checked_path(self, path).parent

    def name(self, size_t path):
        cdef int32_t name = checked_path(self, path).name
        return self.names[name >> 1] + " (linked)" * (name & 1)

    def label(self, size_t path):
        """The path's last name, with its domain if another domain has that name too."""
        cdef int32_t name = checked_path(self, path).name
        return self.reader.label(name >> 1) + " (linked)" * (name & 1)

    def of_name(self, size_t path):
        """The path that consists of just this path's last name."""
        return self.child(0, checked_path(self, path).name)

    def origin(self, size_t path):
        return self.origins.get(checked_path(self, path).name >> 1)

    def domain(self, size_t path):
        """The domain of the path's last name, or None for the default domain."""
        return self.reader.domains.get(checked_path(self, path).name >> 1)

    def retired_inside(self, bint by_name):
        """For each path, the retired functions that were seen in it, with their time there."""
        found = {}
        for (path, title), ns in self.retired.items():
            if by_name and path:
                path = self.of_name(path)
            times = found.setdefault(path, {})
            times[self.names[title]] = times.get(self.names[title], 0) + ns
        return found


cdef inline int32_t child_path(Paths paths, int32_t parent, int32_t name) except -1:
    """`Paths.child`, through a cache."""
    cdef Pair* recent = &paths.recent[<uint8_t>(37 * <uint32_t>parent + name)]
    if recent.key != <uint64_t>parent << 32 | name or not recent.value_plus_one:
        recent[0] = Pair(<uint64_t>parent << 32 | name, paths.child(parent, name) + 1)
    return recent.value_plus_one - 1


cdef inline Path* path_at(Paths paths, size_t number) noexcept:
    return <Path*>paths.paths.data + number


cdef Path* checked_path(Paths paths, size_t number) except NULL:
    if number >= <size_t>length(&paths.paths, sizeof(Path)):
        raise IndexError(number)
    return path_at(paths, number)
