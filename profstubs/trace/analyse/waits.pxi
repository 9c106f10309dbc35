# Which ranges waited for a blocked event loop or for a pool, and the sums of those waits.
#
# A wait is recorded when it is over. The range that it delayed, its victim, is charged for the part
# of the wait that no child or other wait covers. For that, each running range keeps its latest
# uncovered stretches of time.

cdef enum:
    LEAST_UNCOVERED_NS = 20_000
    MOST_UNCOVERED = 64
    MOST_BLOCKS = 1 << 14

cdef struct Stretch:
    int64_t from_ns, to_ns

cdef struct WaitSum:  # A walk has two for each title: one for the event loop, and one for a queue.
    int64_t count, longest_ns, longest, parent
    double total_ns, waiting_ns


cdef inline char* add_forgetting(Vector* items, size_t size, Py_ssize_t most) except NULL:
    """Make room for one more item. If there are `most` already, drop the older half."""
    if length(items, size) >= most:
        memmove(items.data, items.data + most // 2 * size, items.size - most // 2 * size)
        items.size -= most // 2 * size
    return extend(items, size)


cdef inline int note_uncovered(Visit* visit, int64_t to_ns, int64_t least_ns) except -1:
    cdef int64_t from_ns = max(visit.children_and_batches.until_ns, visit.noted_until_ns)
    if to_ns - from_ns >= least_ns:
        (<Stretch*>add_forgetting(&visit.uncovered, sizeof(Stretch), MOST_UNCOVERED))[0] = Stretch(
            from_ns, to_ns
        )
        visit.noted_until_ns = to_ns
    return 0


cdef int64_t take(Walk walk, Visit* visit, Wait* wait) except -1:
    """Remove the wait from a range's uncovered stretches. Returns how much time that removes."""
    note_uncovered(visit, walk.now_ns, 1)
    cdef Py_ssize_t count = length(&visit.uncovered, sizeof(Stretch)), stop = count, first
    extend(&visit.uncovered, sizeof(Stretch))  # The wait may split one stretch in two.
    cdef Stretch* each = <Stretch*>visit.uncovered.data
    cdef Stretch[2] rests
    cdef int64_t ns = 0, kept = 0
    while stop and each[stop - 1].from_ns >= wait.to_ns:
        stop -= 1
    first = stop
    while first and each[first - 1].to_ns > wait.from_ns:
        first -= 1
        ns += min(each[first].to_ns, wait.to_ns) - max(each[first].from_ns, wait.from_ns)
    if first < stop and each[first].from_ns < wait.from_ns:
        rests[kept], kept = Stretch(each[first].from_ns, wait.from_ns), kept + 1
    if first < stop and each[stop - 1].to_ns > wait.to_ns:
        rests[kept], kept = Stretch(wait.to_ns, each[stop - 1].to_ns), kept + 1
    memmove(each + first + kept, each + stop, (count - stop) * sizeof(Stretch))
    memcpy(each + first, rests, kept * sizeof(Stretch))
    visit.uncovered.size = (count - stop + first + kept) * sizeof(Stretch)
    return ns


cdef WaitSum* count_wait(Walk walk, Wait* wait) except NULL:
    """Add a wait to its sums, only once. Called if the wait or one of its victims is selected."""
    cdef size_t place = 2 * wait.title + wait.is_queue
    cdef WaitSum* summed = <WaitSum*>item_at(&walk.wait_sums, place, sizeof(WaitSum))
    cdef int64_t ns = wait.to_ns - wait.from_ns
    if not wait.is_counted:
        wait.is_counted = True
        summed.count += 1
        summed.total_ns += ns
        if ns >= summed.longest_ns:
            summed.longest_ns, summed.longest, summed.parent = ns, wait.position, wait.parent
    return summed


cdef int charge(Walk walk, Visit* victim, Wait* wait) except -1:
    cdef int64_t ns = take(walk, victim, wait)
    # It cannot have waited while it was busy.
    if victim.node.is_suspendable and victim.node.busy_ns >= 0:
        ns = min(ns, victim.node.duration_ns - victim.node.busy_ns - victim.waiting_ns)
    if ns <= 0:
        return 0
    victim.waiting_ns += ns
    if victim.is_selected:
        count_wait(walk, wait).waiting_ns += ns
    return 0 if walk.watcher is None else walk.watcher.on_wait(victim, wait, ns)


cdef int take_in_wait(Walk walk, Visit* visit) except -1:
    cdef Node* node = &visit.node
    cdef Visit* parent = running_at(walk, visit.finished_above)
    cdef Wait wait = Wait(
        node.start_ns - waited_ns(node), node.start_ns, node.position, node.parent,
        node.title, node.thread, node.kind == QUEUED, False,
    )
    if node.kind == RESUMED:
        visit.is_selected = False
        return 0 if parent == NULL else charge_blocks(walk, parent, &wait)
    if visit.is_selected:
        count_wait(walk, &wait)
    if node.kind == BLOCKED:
        (<Wait*>add_forgetting(&walk.blocks, sizeof(Wait), MOST_BLOCKS))[0] = wait
        return blame(walk, visit.range_above, &wait)
    if parent == NULL or not waits_for_threads(parent):
        return 0
    # If the submitter worked for part of the wait, assume that this was the first part.
    cdef Wait work = wait
    cdef double at_work = <double>(bits_in(node) >> WAIT_BITS) / <int>ALL_AT_WORK
    work.to_ns = work.from_ns + <int64_t>(at_work * waited_ns(node))
    if work.to_ns > work.from_ns:
        take(walk, parent, &work)
    return charge(walk, parent, &wait)


cdef int blame(Walk walk, int64_t position, Wait* block) except -1:
    """For the range that blocked the loop and its ancestors, the block is work and not waiting."""
    cdef Visit* visit
    for _ in range(FARTHEST_CLIMB):
        if not position or (visit := walk.visit(position)).end_ns <= block.from_ns:
            break
        if visit.stage == RUNNING:
            take(walk, visit, block)
        position = visit.range_above
    return 0


cdef int charge_blocks(Walk walk, Visit* victim, Wait* since) except -1:
    """Charge a range for the blocks of its thread in `since`, just after which it was resumed."""
    cdef Wait* block
    cdef Py_ssize_t i
    for i in reversed(range(length(&walk.blocks, sizeof(Wait)))):
        block = <Wait*>walk.blocks.data + i
        if block.to_ns <= since.from_ns or block.from_ns < victim.node.start_ns:
            break
        if block.thread == since.thread:
            charge(walk, victim, block)
    return 0
