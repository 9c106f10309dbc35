# Self time: subtracting from each range the time that its children cover.
#
# Nested ranges of the same name are tracked too, so that a recursion's time counts once.

cdef enum:
    FARTHEST_CLIMB = 1024  # The most ancestors of a range that are looked at.


cdef inline int64_t self_time(Visit* visit, bint less_batches) noexcept:
    """The self time of a past range. -1 if it is unfinished, or may have lost children."""
    if visit.node.duration_ns < 0 or visit.may_lack_children:
        return -1
    return least_self_time(visit, less_batches)


cdef inline int64_t least_self_time(Visit* visit, bint less_batches) noexcept:
    cdef Cover* covered = &visit.children_and_batches if less_batches else &visit.children
    return max(visit.node.duration_ns - covered.total_ns - visit.waiting_ns - visit.skipped_ns, 0)


cdef inline int64_t waiting_time(Visit* visit) noexcept:
    return -1 if visit.node.duration_ns < 0 else visit.waiting_ns


cdef inline int64_t running_time(Visit* visit, int64_t self_ns) noexcept:
    """A range's self time, less the time for which it is known to have been suspended."""
    # A traced function during which its greenlet switched, in itself or in a callee.
    if visit.node.part and visit.node.busy_ns < 0:
        return self_ns if visit.has_switching_child else 0
    if not visit.node.is_suspendable or visit.node.busy_ns < 0:
        return self_ns
    return min(max(visit.node.busy_ns - visit.children_busy_ns, 0), self_ns)


cdef inline int64_t shared_busy_time(Node* node) noexcept:
    """The node's busy time, if that is part of its parent's. A task's is not."""
    return 0 if node.part == TASK or node.is_busy_apart else max(node.busy_ns, 0)


cdef inline Visit* running_at(Walk walk, int64_t position) noexcept:
    cdef Visit* visit = find(walk, position) if position else NULL
    return NULL if visit == NULL or visit.stage == PAST else visit


cdef inline bint waits_for_threads(Visit* visit) noexcept:
    """Whether work on other threads can be subtracted from this range's self time.

    For a traced plain function it is not: any wait is in a callee, which has its own range.
    """
    return visit.node.is_suspendable or not visit.node.part


cdef inline int64_t add_to(Cover* covered, int64_t start_ns, int64_t end_ns) noexcept:
    """Add an interval to a union. Returns by how much the union grows."""
    start_ns = max(start_ns, covered.until_ns)
    if end_ns <= start_ns:
        return 0
    covered.total_ns += end_ns - start_ns
    covered.until_ns = end_ns
    return end_ns - start_ns


cdef inline int cover_parents(Walk walk, Visit* visit) except -1:
    """Subtract a finished range from its parent, and from the ranges that it serves as a batch.

    An unfinished range covers nothing, because a parent that has ended cannot have waited for it.
    Its children cover that parent instead.
    """
    cdef Py_ssize_t i
    cover(walk, visit.finished_above, visit, False)
    if visit.node.has_links and walk.watcher is not None:
        walk.linked_ranges(visit, &visit.served)
    for i in range(length(&visit.served, 8)):
        cover(walk, words(&visit.served)[i], visit, True)
    return cover_recursion(walk, visit) if walk.counts_recursion else 0


cdef inline int cover(Walk walk, int64_t position, Visit* child, bint is_linked) except -1:
    cdef Visit* parent = running_at(walk, position)
    if parent == NULL:
        return 0
    cdef bint is_elsewhere = is_linked or parent.node.thread != child.node.thread
    cdef int64_t start_ns = child.node.start_ns, end_ns = min(child.end_ns, parent.end_ns)
    if child.node.cost_ns and not is_elsewhere:
        parent.overhead_ns += child.node.cost_ns
    parent.has_switching_child |= child.node.part == CALLED and child.node.busy_ns < 0
    if child.node.part >= YIELDING:  # A generator covers through its shadows instead.
        return 0
    if parent.node.is_suspendable and not is_elsewhere:
        parent.children_busy_ns += shared_busy_time(&child.node)
    if is_elsewhere and not waits_for_threads(parent):
        return 0
    if walk.index.has_waits:
        note_uncovered(parent, start_ns, LEAST_UNCOVERED_NS)
    add_to(&parent.children_and_batches, start_ns, end_ns)
    if not is_linked:
        add_to(&parent.children, start_ns, end_ns)
    return 0 if walk.watcher is None else walk.watcher.on_cover(parent, child, is_linked)


cdef void cover_with_skipped(Walk walk, Visit* skipped) noexcept:
    """Subtract skipped children's time from their parent.

    The parent's waiting time is deducted first, as that is probably for the same work.
    """
    cdef Visit* parent = running_at(walk, skipped.finished_above)
    if parent != NULL:
        parent.skipped_ns = min(
            max(parent.skipped_ns + skipped_ns(&skipped.node) - parent.waiting_ns, 1),
            parent.node.duration_ns,
        )


cdef inline int32_t* running_like(Walk walk, Visit* visit) except NULL:
    return <int32_t*>item_at(&walk.running_of_title, visit.node.title, 4)


cdef inline int cover_recursion(Walk walk, Visit* visit) except -1:
    """Add a range to the recursion of its nearest like-named ancestor, if they share their rows.

    It counts as inside that ancestor only while all the ranges between them run. So a task that
    outlives the range that started it does not.
    """
    cdef int32_t* running = running_like(walk, visit)
    cdef Visit* above = visit
    cdef int64_t end_ns = visit.end_ns
    visit.recursion, visit.recursion_busy_ns = Cover(0, visit.node.start_ns), 0
    visit.recursion_device_us = 0
    running[0] += 1
    for _ in range(FARTHEST_CLIMB if running[0] > 1 and visit.is_selected else 0):
        if (above := running_at(walk, above.finished_above)) == NULL or above.stage != RUNNING:
            break
        end_ns = min(end_ns, above.end_ns)
        if above.node.title == visit.node.title and appear_alike(above, visit):
            add_to(&above.recursion, visit.node.start_ns, end_ns)
            if end_ns == visit.end_ns and above.node.thread == visit.node.thread:
                above.recursion_busy_ns += shared_busy_time(&visit.node)
                above.recursion_device_us += visit.node.value if visit.node.device >= 0 else 0
            break
    return 0


cdef bint appear_alike(Visit* one, Visit* other) noexcept:
    cdef Appearance* first
    cdef Appearance* second
    cdef Py_ssize_t i
    if one.copies.size != other.copies.size or one.copies.size and one.node.has_links:
        return False  # A linked batch has a row of its own.
    for i in range(-1, copy_count(one)):
        first, second = appearance_at(one, i), appearance_at(other, i)
        if first.group != second.group or (first.unmet == 0) != (second.unmet == 0):
            return False
    return not (other.copies.size and other.node.has_links)
