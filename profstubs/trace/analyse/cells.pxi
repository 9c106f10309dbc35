# Summing ranges into cells, of which the rows of a report are made.

DURATION_BYTES = 160 << 20  # For the durations that one table of cells keeps.

cdef struct Cell:
    int32_t group, path
    int64_t calls, unfinished, errors, device_calls
    double total_ns, self_ns, busy_ns, device_us, running_ns, overhead_ns
    int64_t p50_ns, p99_ns, max_ns
    Durations* durations  # From the second finished range on. The first is the longest till then.
    int32_t search  # The first of its two, counted from 1.
    uint8_t lacks_self, lacks_busy


@cython.final
cdef class Cells(Collector):
    """A cell for each group and "path", each group and "name", or each "group".

    A name stands as the path that has only that name. A group's cell has its outermost ranges.
    """

    cdef Walk walk
    cdef bint per_name, per_group, has_given_up, is_searching
    cdef Py_ssize_t bytes_left
    cdef Vector cells, last_of_path, searches
    cdef Map numbers, groups

    def __cinit__(self, Walk walk not None, str per, groups=(), bint percentiles=True):
        """Given groups, it sums only those."""
        if walk.paths is None:
            raise ValueError("the walk has no paths")
        self.walk, self.per_name, self.per_group = walk, per == "name", per == "group"
        self.has_given_up, self.bytes_left = not percentiles, DURATION_BYTES
        for group in groups:
            put(&self.groups, group, 0)

    def __dealloc__(self):
        self.give_up()
        self.end_searches()
        free(self.cells.data)
        free(self.last_of_path.data)
        free(self.searches.data)
        clear(&self.numbers)
        clear(&self.groups)

    def __len__(self):
        return length(&self.cells, sizeof(Cell))

    cdef inline Cell* at(self, Py_ssize_t number) noexcept:
        return <Cell*>self.cells.data + number

    cdef Cell* checked(self, Py_ssize_t number) except NULL:
        if not 0 <= number < length(&self.cells, sizeof(Cell)):
            raise IndexError(number)
        return self.at(number)

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        cdef Appearance* appearance
        cdef Cell* cell
        cdef Py_ssize_t i
        if visit.node.kind != RANGE:
            return 0
        for i in range(-1, copy_count(visit)):
            appearance = appearance_at(visit, i)
            if appearance.unmet or self.per_group and not is_outermost(appearance):
                continue
            if self.groups.size and get(&self.groups, appearance.group) < 0:
                continue
            cell = self.cell_for(appearance)
            if not self.is_searching:
                self.add(cell, visit, i < 0)
            elif cell.search:
                count_in(<Search*>self.searches.data + cell.search - 1, visit.node.duration_ns)
                count_in(<Search*>self.searches.data + cell.search, visit.node.duration_ns)
        return 0

    cdef inline Cell* cell_for(self, Appearance* appearance) except NULL:
        cdef int32_t path = 0 if self.per_group else appearance.path, group = appearance.group
        cdef int32_t* last = <int32_t*>item_at(&self.last_of_path, path, 4)
        if last[0] and self.at(last[0] - 1).group == group:
            return self.at(last[0] - 1)
        if self.per_name:
            path = self.walk.paths.child(0, path_at(self.walk.paths, path).name)
        cdef int64_t number = get(&self.numbers, <uint64_t>group << 32 | path)
        cdef Cell* cell
        if number < 0:
            number = length(&self.cells, sizeof(Cell))
            cell = <Cell*>item_at(&self.cells, number, sizeof(Cell))
            cell.group, cell.path, cell.p50_ns = group, path, -1
            put(&self.numbers, <uint64_t>group << 32 | path, number)
        last[0] = number + 1
        return self.at(number)

    cdef inline int add(self, Cell* cell, Visit* visit, bint less_batches) except -1:
        cdef Node* node = &visit.node
        cell.calls += 1
        cell.errors += node.has_error
        if node.device >= 0:
            cell.device_calls += 1
            cell.device_us += node.value
        if node.duration_ns < 0:
            cell.unfinished += 1
            return 0
        cell.total_ns += node.duration_ns
        cdef int64_t self_ns = least_self_time(visit, less_batches)
        cell.self_ns += self_ns
        cell.running_ns += running_time(visit, self_ns)
        cell.overhead_ns += min(visit.overhead_ns, self_ns)
        cell.busy_ns += max(node.busy_ns, 0)
        cell.lacks_self |= visit.may_lack_children
        cell.lacks_busy |= node.busy_ns < 0
        if not self.has_given_up and cell.calls - cell.unfinished > 1:
            if cell.durations == NULL:
                cell.durations = <Durations*>zeroed(1, sizeof(Durations))
                self.bytes_left -= add_duration(cell.durations, cell.max_ns)
            self.bytes_left -= add_duration(cell.durations, node.duration_ns)
            if self.bytes_left < 0:
                self.give_up()
        cell.max_ns = max(cell.max_ns, node.duration_ns)
        return 0

    cdef void give_up(self) noexcept:
        cdef Py_ssize_t i
        self.has_given_up = True
        for i in range(length(&self.cells, sizeof(Cell))):
            free_durations(self.at(i).durations)
            self.at(i).durations = NULL

    def find_percentiles(self, numbers):
        """By nearest rank, for those cells. It may walk the recording again."""
        cdef Cell* cell
        cdef int64_t finished, p50_rank, p99_rank
        cdef Search search
        searched = []
        for number in numbers:
            cell = self.checked(number)
            finished = cell.calls - cell.unfinished
            p50_rank, p99_rank = (finished - 1) // 2, (finished * 99 - 1) // 100
            if cell.p50_ns >= 0 or cell.search:
                continue
            if finished < 2:
                cell.p50_ns = cell.p99_ns = cell.max_ns
            elif cell.durations != NULL:
                cell.p50_ns = duration_at(cell.durations, p50_rank)
                cell.p99_ns = duration_at(cell.durations, p99_rank)
            else:
                for rank in (p50_rank, p99_rank):
                    search = Search(rank, 0, cell.max_ns + 1, 0, NULL)
                    append(&self.searches, &search, sizeof(Search))
                cell.search = length(&self.searches, sizeof(Search)) - 1
                searched.append(number)
        if searched:
            self.search()
        for number in searched:
            cell = self.at(number)
            cell.p50_ns = (<Search*>self.searches.data)[cell.search - 1].low_ns
            cell.p99_ns = (<Search*>self.searches.data)[cell.search].low_ns
            cell.search = 0
        self.end_searches()

    cdef int search(self) except -1:
        cdef Search* searches = <Search*>self.searches.data
        cdef Py_ssize_t i, count = length(&self.searches, sizeof(Search))
        cdef int64_t bins = min(max(DURATION_BYTES // 8 // count, 16), MOST_BINS)
        self.is_searching = True
        while any([searches[i].width_ns > 1 for i in range(count)]):
            for i in range(count):
                prepare(&searches[i], bins)
            self.walk.run(self)
            for i in range(count):
                narrow(&searches[i])
        return 0

    cdef void end_searches(self) noexcept:
        cdef Py_ssize_t i
        for i in range(length(&self.searches, sizeof(Search))):
            free((<Search*>self.searches.data)[i].bins)
        self.searches.size = 0

    def count_recursion_once(self, Cells by_path not None):
        """In cells of names, leave out of the totals what lies inside a range of the same name."""
        cdef Vector is_nested = Vector(NULL, 0, 0), outer = Vector(NULL, 0, 0)
        cdef Paths paths = self.walk.paths
        cdef Py_ssize_t i, number
        cdef Cell* part
        cdef Cell* whole
        try:
            for i in range(len(by_path)):
                item_at(&is_nested, by_path.at(i).path, 1)[0] = True
            keep_nested(paths, &is_nested)
            for i in range(len(by_path)):
                part = by_path.at(i)
                number = paths.child(0, path_at(paths, part.path).name)
                number = get(&self.numbers, <uint64_t>part.group << 32 | number)
                if number < 0 or is_nested.data[part.path]:
                    continue
                whole = <Cell*>item_at(&outer, number, sizeof(Cell))
                whole.calls += part.calls - part.unfinished
                whole.total_ns += part.total_ns
                whole.busy_ns += part.busy_ns
                whole.device_us += part.device_us
                whole.lacks_busy |= part.lacks_busy
            for i in range(length(&outer, sizeof(Cell))):
                whole, part = self.at(i), <Cell*>outer.data + i
                if part.calls:
                    whole.total_ns, whole.device_us = part.total_ns, part.device_us
                    whole.busy_ns, whole.lacks_busy = part.busy_ns, part.lacks_busy
        finally:
            free(is_nested.data)
            free(outer.data)

    def column(self, str name):
        """One figure of every cell."""
        cdef int which = COLUMNS.index(name)
        cdef Py_ssize_t i
        cdef Cell* cell
        if name in ("p50", "p99"):
            self.find_percentiles(range(len(self)))
        result = array("d", [0]) * len(self)
        cdef double* figures = <double*><size_t>result.buffer_info()[0]
        cdef double[14] row
        for i in range(len(self)):
            cell = self.at(i)
            row = [
                cell.group, cell.path, path_at(self.walk.paths, cell.path).depth, cell.lacks_self,
                cell.total_ns, cell.self_ns, cell.calls, -1 if cell.lacks_busy else cell.busy_ns,
                cell.p50_ns, cell.p99_ns, cell.max_ns, cell.device_us, cell.errors,
                cell.running_ns,
            ]
            figures[i] = row[which]
        return result

    def number(self, uint64_t group, uint64_t path):
        """That of the cell, or None."""
        number = get(&self.numbers, group << 32 | path)
        return None if number < 0 else number

    def fill(self, row, Py_ssize_t number):
        """Its percentiles must have been found."""
        cdef Cell* cell = self.checked(number)
        row.calls, row.unfinished = cell.calls, cell.unfinished
        row.errors, row.device_calls = cell.errors, cell.device_calls
        if cell.calls > cell.unfinished:
            row.total_ns = int(cell.total_ns)
            row.self_ns = None if cell.lacks_self else int(cell.self_ns)
            row.least_self_ns = int(cell.self_ns) if cell.lacks_self else None
            row.busy_ns = None if cell.lacks_busy else int(cell.busy_ns)
            row.p50_ns, row.p99_ns, row.max_ns = cell.p50_ns, cell.p99_ns, cell.max_ns
            row.running_ns, row.overhead_ns = int(cell.running_ns), int(cell.overhead_ns)
        if cell.device_calls:
            row.device_us = cell.device_us
        return row


COLUMNS = (
    "group", "path", "depth", "lacks_self",
    "total", "self", "calls", "busy", "p50", "p99", "max", "device", "errors", "running",
)
