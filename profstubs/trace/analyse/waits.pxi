# Who waited for a blocked event loop or for a pool, and the sums of those waits.
#
# A wait arrives when it is over. It then takes from each of its victims the time that nothing else
# covers, for which a range keeps its latest uncovered stretches.

cdef enum:
    LEAST_UNCOVERED_NS = 20_000
    MOST_UNCOVERED = 64

cdef struct Stretch:
    int64_t from_ns, to_ns

cdef struct WaitSum:
    int64_t count, longest_ns, longest, parent
    double total_ns, waiting_ns


cdef inline int note_uncovered(Visit* visit, int64_t to_ns, int64_t least_ns) except -1:
    cdef int64_t from_ns = max(visit.children_and_batches.until_ns, visit.waited_until_ns)
    cdef Vector* stretches = &visit.uncovered
    if to_ns - from_ns < least_ns:
        return 0
    if length(stretches, sizeof(Stretch)) == MOST_UNCOVERED:
        stretches.size //= 2
        memcpy(stretches.data, stretches.data + stretches.size, stretches.size)
    (<Stretch*>extend(stretches, sizeof(Stretch)))[0] = Stretch(from_ns, to_ns)
    visit.waited_until_ns = to_ns
    return 0


cdef int charge(Walk walk, Visit* victim, Visit* wait) except -1:
    cdef int64_t from_ns = wait.node.start_ns - waited_ns(&wait.node), ns = 0
    cdef Stretch* last
    note_uncovered(victim, wait.node.start_ns, 1)
    while victim.uncovered.size:
        last = <Stretch*>(victim.uncovered.data + victim.uncovered.size) - 1
        ns += max(last.to_ns - max(last.from_ns, from_ns), 0)
        if last.from_ns < from_ns:
            last.to_ns = min(last.to_ns, from_ns)
            break
        victim.uncovered.size -= sizeof(Stretch)
    if victim.node.is_suspendable and victim.node.busy_ns >= 0:  # It did not wait while it ran.
        ns = min(ns, victim.node.duration_ns - victim.node.busy_ns - victim.waiting_ns)
    if ns <= 0:
        return 0
    victim.waiting_ns += ns
    if victim.is_selected:
        wait.is_selected, wait.waiting_ns = True, wait.waiting_ns + ns
    return 0 if walk.watcher is None else walk.watcher.on_wait(victim, wait, ns)


cdef int find_victims(Walk walk, Visit* wait) except -1:
    """A queue holds up the submitter, and a block all that is suspended on the loop's thread."""
    cdef int64_t from_ns = wait.node.start_ns - waited_ns(&wait.node), position = wait.range_above
    cdef Visit* visit
    cdef Py_ssize_t i
    if wait.node.kind == QUEUED:
        visit = running_at(walk, wait.finished_above)
        return charge(walk, visit, wait) if visit != NULL and waits_for_threads(visit) else 0
    while position and (visit := walk.visit(position)).end_ns > from_ns:
        if visit.blamed_for == wait.node.position:  # Damage can close a circle.
            break
        visit.blamed_for, position = wait.node.position, visit.range_above
    for i in range(length(&walk.ends, sizeof(Timed))):
        visit = <Visit*>top(&walk.ends)[i].item
        if (
            visit.node.is_suspendable and visit.node.thread == wait.node.thread
            and visit.node.duration_ns >= 0 and visit.node.start_ns < from_ns
            and visit.blamed_for != wait.node.position and visit.node.part != SHADOW
        ):
            charge(walk, visit, wait)
    return 0


@cython.final
cdef class Waits(Collector):
    """Sums by culprit and by pool. A wait counts if it is selected, or if a victim is."""

    cdef Vector sums  # Two for each title: of the event loop, and of a queue.

    def __dealloc__(self):
        free(self.sums.data)

    cdef int collect(self, Walk walk, Visit* visit) except -1:
        cdef Node* node = &visit.node
        if not is_wait(node.kind):
            return 0
        cdef size_t place = 2 * node.title + (node.kind == QUEUED)
        cdef WaitSum* summed = <WaitSum*>item_at(&self.sums, place, sizeof(WaitSum))
        summed.count += 1
        summed.total_ns += waited_ns(node)
        summed.waiting_ns += visit.waiting_ns
        if waited_ns(node) >= summed.longest_ns:
            summed.longest_ns, summed.longest, summed.parent = (
                waited_ns(node), node.position, node.parent
            )
        return 0

    def found(self):
        """For each: whether it is a queue, its title, and its sums as a dict."""
        cdef WaitSum* sums = <WaitSum*>self.sums.data
        cdef Py_ssize_t i, count = length(&self.sums, sizeof(WaitSum))
        return [(i % 2 == 1, i // 2, sums[i]) for i in range(count) if sums[i].count]
