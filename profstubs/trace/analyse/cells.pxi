# Summing ranges into cells, of which the rows of a report are made.

DURATION_BYTES = 160 << 20  # For the durations that one table of cells keeps.

cdef struct Cell:
    int32_t group, path
    int64_t calls, unfinished, errors, device_calls  # Of those that were recorded.
    double all_calls  # With those that Sample has left out. The times are, too.
    double total_ns, self_ns, waiting_ns, busy_ns, device_us, running_ns, overhead_ns
    int64_t min_ns, p50_ns, p99_ns, max_ns
    Durations* durations  # From the second finished range on. The first is the longest till then.
    int32_t search  # The first of its two, counted from 1.
    uint8_t lacks_self, lacks_busy, is_sampled, is_inside_sample, has_skipped_children


@cython.final
cdef class Cells(Collector):
    """A cell for each group and "path", each group and "name", or each "group".

    A name stands as the path that has only that name, and counts recursion once. A group's cell
    has its outermost ranges.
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
        walk.counts_recursion |= self.per_name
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
        if visit.node.kind != RANGE and (visit.node.kind != SKIPPED or visit.is_sampled):
            return 0
        for i in range(-1, copy_count(visit)):
            appearance = appearance_at(visit, i)
            if appearance.unmet or self.per_group and not is_outermost(appearance):
                continue
            if self.groups.size and get(&self.groups, appearance.group) < 0:
                continue
            cell = self.cell_for(appearance)
            if not self.is_searching:
                if visit.node.kind == RANGE:
                    self.add(cell, visit, i < 0)
                else:
                    add_skipped(cell, visit)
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
            cell.group, cell.path, cell.min_ns, cell.p50_ns = group, path, INT64_MAX, -1
            put(&self.numbers, <uint64_t>group << 32 | path, number)
        last[0] = number + 1
        return self.at(number)

    cdef inline int add(self, Cell* cell, Visit* visit, bint less_batches) except -1:
        cdef Node* node = &visit.node
        cdef Weight weight = visit.weight
        cdef bint once = self.per_name and node.duration_ns >= 0
        cell.calls += 1
        cell.all_calls += weight.calls if node.duration_ns >= 0 else 1
        cell.errors += node.has_error
        if node.device >= 0:
            cell.device_calls += 1
            cell.device_us += weight.calls * max(node.value - once * visit.recursion_device_us, 0)
        if node.duration_ns < 0:
            cell.unfinished += 1
            return 0
        cdef int64_t self_ns = least_self_time(visit, less_batches)
        cdef int64_t total_ns = node.duration_ns, busy_ns = node.busy_ns
        if once and visit.recursion.total_ns:
            total_ns = max(total_ns - visit.recursion.total_ns, self_ns + visit.waiting_ns)
            busy_ns = min(busy_ns - visit.recursion_busy_ns, total_ns)
        cell.total_ns += weight.time * total_ns
        cell.self_ns += weight.time * self_ns
        cell.waiting_ns += weight.time * visit.waiting_ns
        cell.running_ns += weight.time * running_time(visit, self_ns)
        cell.overhead_ns += weight.time * min(visit.overhead_ns, self_ns)
        cell.busy_ns += weight.time * max(busy_ns, 0)
        cell.is_sampled |= visit.is_sampled
        cell.is_inside_sample |= visit.is_inside_sample
        cell.has_skipped_children |= visit.skipped_ns > 0
        cell.lacks_self |= visit.may_lack_children
        cell.lacks_busy |= node.busy_ns < 0
        if not self.has_given_up and cell.calls - cell.unfinished > 1:
            if cell.durations == NULL:
                cell.durations = <Durations*>zeroed(1, sizeof(Durations))
                self.bytes_left -= add_duration(cell.durations, cell.max_ns)
            self.bytes_left -= add_duration(cell.durations, node.duration_ns)
            if self.bytes_left < 0:
                self.give_up()
        cell.min_ns = min(cell.min_ns, node.duration_ns)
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

    def column(self, str name):
        """One figure of every cell."""
        cdef int which = COLUMNS.index(name)
        cdef Py_ssize_t i
        cdef Cell* cell
        if name in ("p50", "p99"):
            self.find_percentiles(range(len(self)))
        result = array("d", [0]) * len(self)
        cdef double* figures = <double*><size_t>result.buffer_info()[0]
        cdef double[15] row
        for i in range(len(self)):
            cell = self.at(i)
            row = [
                cell.group, cell.path, path_at(self.walk.paths, cell.path).depth, cell.lacks_self,
                cell.total_ns, cell.self_ns, cell.all_calls,
                -1 if cell.lacks_busy else cell.busy_ns,
                cell.p50_ns, cell.p99_ns, cell.max_ns, cell.device_us, cell.errors,
                cell.running_ns, cell.waiting_ns,
            ]
            figures[i] = row[which]
        return result

    def number(self, uint64_t group, uint64_t path):
        """That of the cell, or None."""
        number = get(&self.numbers, group << 32 | path)
        return None if number < 0 else number

    def shortest_ns(self, Py_ssize_t number):
        return self.checked(number).min_ns

    def fill(self, row, Py_ssize_t number):
        """Its percentiles must have been found."""
        cdef Cell* cell = self.checked(number)
        row.calls, row.unfinished = round(cell.all_calls), cell.unfinished
        row.errors, row.device_calls = cell.errors, cell.device_calls
        if row.calls > cell.unfinished:
            row.total_ns, row.waiting_ns = round(cell.total_ns), round(cell.waiting_ns)
            row.self_ns = None if cell.lacks_self else round(cell.self_ns)
            row.least_self_ns = round(cell.self_ns) if cell.lacks_self else None
            row.busy_ns = None if cell.lacks_busy else round(cell.busy_ns)
            row.running_ns, row.overhead_ns = round(cell.running_ns), round(cell.overhead_ns)
        if cell.calls > cell.unfinished:
            row.p50_ns, row.p99_ns, row.max_ns = cell.p50_ns, cell.p99_ns, cell.max_ns
        if cell.device_calls:
            row.device_us = cell.device_us
        if cell.is_sampled or cell.is_inside_sample:
            row.recorded_calls = cell.calls
            row.estimated = ["calls", "total_ns"] * cell.is_inside_sample + list(FROM_SAMPLES)
        elif cell.has_skipped_children:
            row.estimated = ["self_ns", "running_ns"]
        return row


cdef int add_skipped(Cell* cell, Visit* skipped) except -1:
    """Ranges for which no recorded one stands. Nothing is known of what was inside them."""
    cdef double total_ns = skipped.weight.time * skipped_ns(&skipped.node)
    cell.all_calls += skipped.weight.calls * skipped_count(&skipped.node)
    cell.total_ns += total_ns
    cell.is_sampled = cell.lacks_self = cell.lacks_busy = True
    cell.is_inside_sample |= skipped.is_inside_sample
    return 0


COLUMNS = (
    "group", "path", "depth", "lacks_self",
    "total", "self", "calls", "busy", "p50", "p99", "max", "device", "errors", "running", "wait",
)
FROM_SAMPLES = (
    "self_ns", "running_ns", "waiting_ns", "busy_ns", "p50_ns", "p99_ns", "max_ns", "device_us"
)
