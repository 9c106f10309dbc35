# Counting and timing the ranges that Sample skips, so that they do not add to a parent's self time.
#
# Each thread keeps a sum for each name. A sum is written as one slot before its parent ends, or
# sooner once it is OLDEST_SUM_NS old, so that a crash or a live report misses little. Skipped
# ranges may overlap, so the parent also tracks the time for which only skipped children were open.

cdef enum:
    OLDEST_SUM_NS = 250_000_000
    FARTHEST_SHARED_INFO = 32

cdef set unwritten_skips = set()


@cython.final
cdef class Skips:
    cdef Span span  # Has the ranges' name and parent, and the debug info that they all shared.
    cdef Thread thread
    cdef uint64_t count, total_ns
    cdef int64_t since_ns
    cdef bint is_written


@cython.final
@cython.no_gc
cdef class SampledChildren:
    cdef int64_t[3] open  # How many children are open, indexed by `Sampling`.
    cdef int64_t changed_ns, skipped_ns

    cdef inline void count(self, Sampling sampling, int change, int64_t now) noexcept:
        with cython.critical_section(lock_of(self)):
            if self.open[<int>SKIPPED_SAMPLE] > 0 and self.open[<int>KEPT_SAMPLE] <= 0:
                self.skipped_ns += max(now - self.changed_ns, 0)
            self.open[<int>sampling] += change
            self.changed_ns = max(now, self.changed_ns)


cdef inline int tell_parent(Span span, int change, int64_t now) except -1:
    cdef Span parent = parent_of(span)
    while parent is not None and parent.route is None:
        parent = parent_of(parent)
    if parent is None or not parent.awaits_end:
        return 0
    if parent.sampled_children is None:
        new = SampledChildren.__new__(SampledChildren)
        with cython.critical_section(lock_of(parent)):
            parent.sampled_children = parent.sampled_children or new
    parent.sampled_children.count(span.sampling, change, now)
    return 0


cdef inline int begin_sampled(Span span, bint recorded) except -1:
    # Another mode has dropped it, or it would not be recorded anyway.
    if not recorded or span.muted != (span.sampling == SKIPPED_SAMPLE):
        span.sampling = NOT_SAMPLED
        return 0
    span.start_ns = now_ns()
    return tell_parent(span, 1, span.start_ns)


cdef inline int end_sampled(Span span, Thread thread) except -1:
    cdef int64_t now = now_ns()
    tell_parent(span, -1, now)
    return count_skipped(span, thread, now) if span.muted else 0


cdef int write_skipped_time(Span parent, Thread thread) except -1:
    """At a parent's end, write the time for which only skipped children were open.

    That is a SKIPPED slot with a count of 0.
    """
    cdef Span slot = new_span(new_annotation(parent.block.domain, ""), parent)
    slot.route = parent.route
    parent.sampled_children.count(NOT_SAMPLED, 0, now_ns())
    write_all_skips()
    if parent.sampled_children.skipped_ns and parent.route.log.is_open():
        both = count_and_total(0, parent.sampled_children.skipped_ns)
        write_node(SKIPPED, slot, thread, both, None)
    return 0


cdef inline int count_skipped(Span span, Thread thread, int64_t now) except -1:
    cdef Skips skips = None if thread.skips is None else thread.skips.get(span.block.name)
    note_running(span, span.start_ns, now)
    if not span.route.log.is_open():
        return 0
    while skips is None or not add_skipped(skips, span, now - span.start_ns):
        if skips is not None:
            write_skips(skips)
        skips = new_skips(span, thread, now)
    return write_skips(skips) if now - skips.since_ns > OLDEST_SUM_NS else 0


cdef inline bint add_skipped(Skips skips, Span span, uint64_t duration_ns) except -1:
    """Add a skipped range to a sum. Returns False if the range needs a new sum."""
    cdef Span summed = skips.span
    with cython.critical_section(lock_of(skips)):
        if skips.count and (
            summed.outer is not span.outer or summed.route.log is not span.route.log
            or summed.block.domain.name != span.block.domain.name
            or not skips_fit(skips.count + 1, skips.total_ns + duration_ns)
        ) or skips.is_written:
            return False
        skips.count, skips.total_ns = skips.count + 1, skips.total_ns + duration_ns
        if summed.chain is not span.chain:
            previous, summed.chain = summed.chain, shared_info(summed.chain, span.chain)
        return True


cdef DebugInfo shared_info(DebugInfo one, DebugInfo other):
    """The newest link that two chains share. None if there is none within FARTHEST_SHARED_INFO."""
    cdef DebugInfo link
    cdef int i, j
    for i in range(FARTHEST_SHARED_INFO):
        link = other
        for j in range(FARTHEST_SHARED_INFO):
            if link is one or one is None:
                return one
            if link is None:
                break
            link = link.parent
        one = one.parent
    return None


cdef Skips new_skips(Span span, Thread thread, int64_t now):
    cdef Skips skips = Skips.__new__(Skips)
    cdef Span summed = new_span(new_annotation(span.block.domain, span.block.name), span.outer)
    summed.route, summed.chain, summed.disabled = span.route, span.chain, span.disabled
    summed.block.extras = span.block.extras if is_function(span) else None
    skips.span, skips.thread, skips.since_ns = summed, thread, now
    identity_in(span.route.log.lane_for(thread), thread)  # Another thread may write the sum.
    if thread.skips is None:
        thread.skips = {}
    thread.skips[span.block.name] = skips
    unwritten_skips.add(skips)
    return skips


cdef int write_skips(Skips skips) except -1:
    with cython.critical_section(lock_of(skips)):
        if skips.is_written:
            return 0
        skips.is_written = True
    unwritten_skips.discard(skips)
    if skips.thread.skips.get(skips.span.block.name) is skips:
        skips.thread.skips.pop(skips.span.block.name, None)
    if skips.count and skips.span.route.log.writable():
        both = count_and_total(skips.count, skips.total_ns)
        write_node(SKIPPED, skips.span, skips.thread, both, None)
    return 0


cpdef int write_all_skips() except -1:
    for skips in unwritten_skips.copy():
        write_skips(<Skips>skips)
    return 0
