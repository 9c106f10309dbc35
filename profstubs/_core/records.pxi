# Writing ranges, and everything that they refer to, as the slots of a lane.
#
# Each segment can be read alone, so it repeats the names, debug info and ancestors that its ranges
# use. docs/log-format.md defines the terms: node, label, note and detail. A function that returns
# an int64_t gives the address of what it wrote or found, or FAILED.

cdef enum:
    CACHE_BYTES = 2_000_000  # Roughly. Past this the cache is cleared, and texts are written again.
    RECENT_TEXTS = 1024
    # How many ancestors a segment repeats for one range: MOST at first, and FEW once ancestors have
    # used up their share of the segment. Otherwise deep chains alone would fill every segment.
    MOST_ANCESTORS = 4096
    FEW_ANCESTORS = 8
    FEW_LINKS = 16  # If more links of debug info than this are missing, hidden ones are left out.
    LEAST_OVERHEAD_NS = 2000  # Overhead under this, or under 5% of its range, is not recorded.
    DEFINITION_SHIFT = 44  # Where traits hold a function's serial, to tell apart like-named ones.

cdef enum:  # Special busy times. AS_USUAL writes no BUSY detail, and UNKNOWN writes None.
    AS_USUAL = -1, UNKNOWN = -2


cdef inline uint64_t float_bits(double value) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


# Texts and labels.

@cython.final
@cython.no_gc
cdef class Written:
    """A cache entry for a text that the segment has, or for a label if `domain` is set."""

    cdef str domain, text
    cdef uint64_t variant, address


cdef list nothing_recent():
    return [Written.__new__(Written)] * RECENT_TEXTS


cdef inline uint64_t variant_of(uint64_t thread_serial, uint64_t traits) noexcept:
    return traits | thread_serial << TRAIT_BITS


cdef inline uint64_t traits_of(Span span) noexcept:
    cdef uint64_t traits = label_traits(span.suspendable, span.number)
    return traits if span.block.extras is None else traits | span.block.extras.traits


cdef inline size_t place_of(PyObject* domain, PyObject* text, uint64_t variant) noexcept:
    return ((<size_t>text ^ <size_t>domain) >> 4 ^ variant ^ variant >> 7) % RECENT_TEXTS


cdef int note_written(Lane lane, key, found, size_t size) except -1:
    if lane.written_bytes > CACHE_BYTES:
        lane.written_bytes = 0
        lane.written.clear()
    lane.written_bytes += size + 192
    lane.written[key] = found
    return 0


cdef inline uint64_t recent_label(
    Lane lane, PyObject* domain, PyObject* text, uint64_t variant
) noexcept:
    """The address of a recently used text or label, or 0.

    Most texts are constants, so a lookup by identity finds them, and faster than a dict.
    """
    if lane.slots == NULL:
        return 0
    cdef PyObject* recent = PyList_GET_ITEM(lane.recent, place_of(domain, text, variant))
    if <PyObject*>(<Written>recent).text != text or <PyObject*>(<Written>recent).domain != domain:
        return 0
    return (<Written>recent).address if (<Written>recent).variant == variant else 0


cdef inline int64_t text_in(Lane lane, str text) except -1:
    cdef uint64_t address = recent_label(lane, <PyObject*>None, <PyObject*>text, 0)
    return address or find_label(lane, None, text, None, 0, None)


cdef int64_t find_label(
    Lane lane, str domain, str text, Identity thread, uint64_t traits, Extras extras
) except -1:
    if lane.slots == NULL:
        return FAILED
    cdef uint64_t variant = variant_of(0 if thread is None else thread.serial, traits)
    key = text if domain is None else (domain, text, variant)
    cdef Written found = lane.written.get(key)
    if found is None:
        found = Written.__new__(Written)
        if domain is None:
            found.address = write_text(lane, text)
        else:
            found.address = write_label(lane, domain, text, thread, traits, extras)
        if not lane.has(found.address):
            return FAILED
        note_written(lane, key, found, len(text))
    found.domain, found.text, found.variant = domain, text, variant
    lane.recent[place_of(<PyObject*>domain, <PyObject*>text, variant)] = found
    return found.address


cdef int64_t write_text(Lane lane, str text) except -1:
    cdef bytes data = (clip(text) if len(text) > 256 else text).encode("utf-8", "surrogatepass")
    cdef uint64_t size = len(data), done = 0, address
    cdef uint64_t[2] piece
    if not lane.room(size // TEXT_BYTES + 1):
        return FAILED
    address = lane.first + lane.count
    while done < size or done == 0:
        piece[0] = piece[1] = 0
        memcpy(piece, <char*>data + <size_t>done, min(size - done, <uint64_t>TEXT_BYTES))
        lane.put(MORE if done else TEXT, size, 0, piece[0], piece[1])
        done += TEXT_BYTES
    return address


cdef int64_t write_label(
    Lane lane, str domain, str name, Identity thread, uint64_t traits, Extras extras
) except -1:
    cdef uint64_t x = text_in(lane, name), y = text_in(lane, domain)
    cdef uint64_t a = 0 if thread is None else thread_in(lane, thread)
    cdef bint is_traced = extras is not None and extras.function is not None
    cdef uint64_t b = text_in(lane, extras.function.definition) if is_traced else 0
    if lane.room(1) and lane.has(x) and lane.has(y) and lane.holds(a) and lane.holds(b):
        return lane.put(LABEL, x, y, low_bits(a, SLOT_BITS), with_definition(traits, b))
    return FAILED


cdef int64_t thread_in(Lane lane, Identity thread) except -1:
    cdef uint64_t key = NO_SEGMENT | thread.serial, address = copy_in(lane, key)
    if address == FAILED:
        address = write_note(lane, THREAD, thread.name, thread.native_id, thread.serial)
        note_copy(lane, key, address)
    return address


# Copies, in the open segment, of slots that were first written in an earlier one.

cdef inline Copy* recent_copy(Lane lane, uint64_t original) noexcept:
    return &lane.copies[(original ^ original >> SLOT_BITS + 6) % COPIES]


cdef inline int64_t copy_in(Lane lane, uint64_t original) except -1:
    """The address of the open segment's copy of `original`, or FAILED if it has none."""
    cdef Copy* copy = recent_copy(lane, original)
    if original == 0:
        return FAILED
    if copy.original != original or not lane.has(copy.address):
        copy[0] = Copy(original, lane.written.get(original, FAILED))
    return copy.address


cdef int note_copy(Lane lane, uint64_t original, uint64_t address) except -1:
    if lane.has(address):
        recent_copy(lane, original)[0] = Copy(original, address)
        note_written(lane, original, address, 0)
    return 0


cdef inline int note_first_or_copy(Lane lane, uint64_t* original, uint64_t address) except -1:
    if original[0]:
        note_copy(lane, original[0], address)
    elif address != FAILED:
        original[0] = address
    return 0


cdef inline int64_t found_in(Lane lane, uint64_t original) except -1:
    return original if lane.has(original) else copy_in(lane, original)


# Notes: slots with a key and a value.

cdef inline int64_t write_note(Lane lane, int kind, str key, value, uint64_t b) except -1:
    """Write a key and a value. For an INFO, `b` is the address of the next link of the chain."""
    cdef int overflow = 0
    cdef uint64_t x = 0 if key is None else text_in(lane, key), text = 0, bits = 0
    cdef ValueType value_type = NONE_VALUE
    if type(value) is int:
        value_type, bits = INT_VALUE, PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow:
            value_type, text = BIG_INT_VALUE, text_in(lane, hex(value))
    elif type(value) is str:
        value_type, text = TEXT_VALUE, text_in(lane, <str>value)
    elif type(value) is float:
        value_type, bits = FLOAT_VALUE, float_bits(value)
    elif value is not None:
        value_type, bits = BOOL_VALUE, value is True
    if not (lane.room(1) and lane.holds(x) and lane.holds(text) and lane.holds(b * (kind == INFO))):
        return FAILED
    return lane.put(
        kind, x, value_type, low_bits(text, SLOT_BITS) if text else bits,
        low_bits(b, SLOT_BITS) if kind == INFO else b,
    )


cdef inline bint should_try_again(Lane lane, uint64_t first) noexcept:
    """Whether to retry a detail that could not be written: only if a new segment has begun.

    Otherwise the detail is counted as lost.
    """
    if lane.first != first and lane.slots != NULL:
        return True
    lane.count_lost_detail()
    return False


cdef int write_detail(Lane lane, int kind, str key, value, uint64_t owner) except -1:
    cdef uint64_t first = lane.first
    while write_note(lane, kind, key, value, owner) == FAILED and should_try_again(lane, first):
        first = lane.first
    return 0


cdef int write_fields(Lane lane, tuple pairs, uint64_t owner) except -1:
    cdef Py_ssize_t i
    for i in range(0, len(pairs), 2):
        write_detail(lane, FIELD, <str>pairs[i], pairs[i + 1], owner)
    return 0


cdef int write_own_details(Lane lane, Span span, uint64_t owner) except -1:
    if span.own_fields is not None:
        write_fields(lane, as_pairs(span.own_fields.copy()), owner)
    elif span.block.value is not None:
        write_fields(lane, span.block.value, owner)
    if span.location is not None:
        write_detail(lane, LOCATION, None, span.location, owner)
    return 0


cdef int write_link(Lane lane, State link, uint64_t owner) except -1:
    cdef uint64_t first, scope, info
    while link.scope is not None or link.info is not None:
        first = lane.first
        scope, info = scope_in(lane, link.scope), chain_in(lane, link.info, link.disabled)
        if lane.room(1) and lane.holds(scope) and lane.holds(info):
            both = low_bits(scope, SLOT_BITS) | low_bits(info, SLOT_BITS) << 32
            lane.put(LINK, 0, INT_VALUE, both, owner)
            break
        if not should_try_again(lane, first):
            break
    return 0


# Debug info.

cdef inline int64_t chain_in(Lane lane, DebugInfo info, int disabled) except -1:
    if info is None:
        return 0
    cdef uint64_t address = found_in(lane, info.address)
    return write_chain(lane, info, disabled) if address == FAILED else address


cdef int64_t write_chain(Lane lane, DebugInfo info, int disabled) except -1:
    cdef uint64_t outer = 0 if info.parent is None else found_in(lane, info.parent.address)
    cdef DebugInfo link = info.parent
    cdef list missing
    if outer == FAILED:
        missing = []
        while link is not None and (outer := found_in(lane, link.address)) == FAILED:
            missing.append(link)
            link = link.parent
        outer = 0 if link is None else outer
        is_short = len(missing) <= FEW_LINKS
        for link in reversed(missing if is_short else nearest_of_each_kind(missing)):
            outer = write_info(lane, link, outer, disabled)
            if is_short:
                note_first_or_copy(lane, &link.address, outer)
        if not is_short:
            note_first_or_copy(lane, &info.parent.address, outer)
    outer = write_info(lane, info, outer, disabled)
    note_first_or_copy(lane, &info.address, outer)
    return outer


cdef list nearest_of_each_kind(list links):
    cdef dict nearest = {}
    for link in links:
        nearest.setdefault((<DebugInfo>link).kind, link)
    return list(nearest.values())


cdef inline int64_t write_info(Lane lane, DebugInfo info, uint64_t outer, int disabled) except -1:
    value = info.value if is_plain(info.value) else described_once(info, lane.log.token, disabled)
    return write_note(lane, INFO, info.kind, value, outer)


cdef object described_once(DebugInfo info, uint64_t token, int disabled):
    """Describe a link's value once per log. The object may change, but all segments must agree."""
    with cython.critical_section(lock_of(info)):
        if info.described is None or info.described[0] != token:
            info.described = token, described(info.value, disabled)
        return info.described[1]


# Ancestors.

cdef inline int64_t scope_in(Lane lane, Span scope) except -1:
    if scope is None:
        return 0
    cdef uint64_t address = found_in(lane, scope.address)
    return write_ancestors(lane, scope) if address == FAILED else address


cdef int64_t write_ancestors(Lane lane, Span scope) except -1:
    """Write the scope and those of its ancestors that the segment lacks.

    A very long chain is cut. A reader recovers the rest if it has the segment of the range at the
    cut.
    """
    cdef Py_ssize_t most = MOST_ANCESTORS if lane.repeated < lane.roll_at // 16 else FEW_ANCESTORS
    cdef list missing = []
    cdef uint64_t parent = FAILED
    while scope is not None and (parent := found_in(lane, scope.address)) == FAILED:
        missing.append(scope)
        is_enough = len(missing) >= (most if origin_of(scope).token else MOST_ANCESTORS)
        scope = parent_of(scope)
        if is_enough and scope is not None and found_in(lane, scope.address) == FAILED:
            scope = forgotten
    parent = 0 if scope is None else parent
    lane.repeated += len(missing) if len(missing) > FEW_ANCESTORS + 1 else 0
    for scope in reversed(missing):
        if (parent := write_ancestor(lane, scope, parent)) == FAILED:
            break
    return parent


cdef int64_t write_ancestor(Lane lane, Span scope, uint64_t parent) except -1:
    cdef Origin origin = origin_of(scope)
    cdef bint is_own = origin.token == lane.log.token and scope.recorded
    cdef str domain = "" if scope.block.domain is None else scope.block.domain.name
    cdef uint64_t traits = traits_of(scope)
    cdef Identity thread = scope.thread if is_own else None
    cdef Block block = scope.block
    cdef uint64_t label = find_label(lane, domain, block.name, thread, traits, block.extras)
    cdef uint64_t info = chain_in(lane, scope.chain, scope.disabled) if is_own else 0
    if not (lane.room(3) and lane.has(label) and lane.holds(parent) and lane.holds(info)):
        return FAILED
    # Only the range's own lane says that it is open, as only that lane will record its end.
    if is_own and scope.awaits_end and lane_in(origin.address) == lane.number:
        lane.put(BEGAN, 0, 0, scope.start_ns, 0)
    if origin.token:
        lane.put(ORIGIN, 0, 0, origin.token, origin.address)
    cdef uint64_t address = lane.put(
        STAND_IN if origin.token else SCOPE, label, parent, time_and_info(0, info),
        number_and_duration(scope.number, -1),
    )
    note_first_or_copy(lane, &scope.address, address)
    if is_own:
        write_own_details(lane, scope, address)
    return address


cdef int repeat_open_ranges(Lane lane, uint64_t most_slots) except -1:
    cdef Span span
    for span in lane.open.oldest_first():
        if lane.count < most_slots:
            scope_in(lane, span)
        else:
            lane.open.discard(span)
            span.is_not_carried = True
            lane.not_carried += 1
    return 0


# Nodes.

cdef inline int write_node(
    Kind kind, Span span, Thread by, uint64_t value, Extras extras
) except -1:
    """Append a node with its details, or count it as dropped.

    For a wait, `value` has the time at which the wait began.
    """
    cdef Lane lane = span.route.log.lane_for(by)
    cdef State link
    span.thread = identity_in(lane, by)
    with cython.critical_section(lane):
        if not put_node(lane, kind, span, value):
            return 0
        if kind == RANGE:
            span.recorded = span.awaits_end = True
            lane.open_count += 1
            if lane.carries:
                lane.open.add(span)
        if span.block.value is not None or span.own_fields is not None or span.location is not None:
            write_own_details(lane, span, span.address)
        if extras is not None and extras.links is not None:
            for link in extras.links:
                write_link(lane, link, span.address)
    return 0


cdef inline bint put_node(Lane lane, Kind kind, Span span, uint64_t value) except -1:
    cdef uint64_t traits = traits_of(span)
    cdef uint64_t first, label, parent, info
    cdef bint has_waited = False
    while True:
        first = lane.first
        if lane.cause < 0 and (lane.count < lane.roll_at or has_waited):
            label = recent_label(
                lane, <PyObject*>span.block.domain.name, <PyObject*>span.block.name,
                variant_of(span.thread.serial, traits),
            ) or find_label(
                lane, span.block.domain.name, span.block.name, span.thread, traits,
                span.block.extras,
            )
            parent = 0 if span.outer is None else scope_in(lane, span.outer)
            info = 0 if span.chain is None else chain_in(lane, span.chain, span.disabled)
            if (
                lane.room(RESERVE + lane.spare()) and lane.cause < 0
                and lane.has(label) and lane.holds(parent) and lane.holds(info)
            ):
                span.start_ns = now_ns()
                if not lane.is_due(span.start_ns):
                    break
            elif lane.first == first and (has_waited or lane.cause >= 0):
                lane.count_drop()
                return False
        lane.attend(now_ns())
        if not (lane.log.writable() if kind == SKIPPED else lane.log.is_open()):
            return False  # A SKIPPED needs no open window, as its ranges were counted inside one.
        if lane.cause >= 0:
            lane.count_drop()
            return False
        has_waited = True
    if has_waited and lane.count >= lane.roll_at:
        # The range's context alone fills a segment. Let this one grow, or every range would start
        # another.
        lane.roll_at = max(lane.roll_at, min(2 * lane.count, <uint64_t>SEGMENT_SLOTS // 2))
    if is_wait(kind):
        value = value >> WAIT_BITS << WAIT_BITS | low_bits(span.start_ns - value, WAIT_BITS)
    span.address = lane.put(
        kind, label, parent, time_and_info(span.start_ns - lane.opened_ns, info),
        number_and_duration(span.number, -1) if kind == RANGE else value,
    )
    return True


cdef inline int write_end(Span span, int64_t now, int64_t busy_ns) except -1:
    cdef Lane lane = span.route.log.lane_of(span.address)
    if not lane.log.writable():
        return 0
    with cython.critical_section(lane):
        if span.error is not None or busy_ns != AS_USUAL or span.is_not_carried or (
            lane.needs_attention(now) or span.overhead_ns
        ):
            prepare_end(lane, span, now, busy_ns)
        lane.open_count -= 1
        if lane.log.is_open():
            write_duration(lane, span, now - span.start_ns)
        if span.place_among_open and lane.log.writable():
            lane.open.discard(span)
    return 0


cdef int prepare_end(Lane lane, Span span, int64_t now, int64_t busy_ns) except -1:
    """Write the details of a range's end, such as its error.

    They go before the duration, so that a crash cannot leave a finished range without its error.
    """
    if lane.log.is_open():
        lane.attend(now)
    if not lane.log.is_open():
        return 0
    if span.is_not_carried:
        lane.not_carried -= 1
        scope_in(lane, span)
    if span.error is not None:
        write_detail(lane, ERROR, None, span.error, span.address)
    if span.overhead_ns > max((now - span.start_ns) // 20, <int64_t>LEAST_OVERHEAD_NS):
        write_detail(lane, FIELD, overhead_field(), span.overhead_ns, span.address)
    if busy_ns != AS_USUAL:
        key = apart_key() if is_busy_apart(span) else None
        write_detail(lane, BUSY, key, None if busy_ns == UNKNOWN else busy_ns, span.address)
    return 0


cdef inline bint is_busy_apart(Span span) noexcept:
    """Whether the span is a task's outermost coroutine, whose busy time is in no other range's."""
    cdef Run run = span.timekeeper
    return run is not None and run.span is span and run.awaits and not run.depth


cdef inline int write_duration(Lane lane, Span span, int64_t duration_ns) except -1:
    span.awaits_end = False
    if not (lane.has(span.address) and fits_in_range(duration_ns)):
        return write_detail(lane, END, None, duration_ns, span.address)
    cdef Slot* slot = &lane.slots[span.address - lane.first]
    store_release(&slot.b, number_and_duration(span.number, duration_ns))
    return 0


cdef int write_late_fields(Span span, tuple pairs) except -1:
    cdef Lane lane = span.route.log.lane_of(span.address)
    with cython.critical_section(lane):
        lane.attend(now_ns())
        write_fields(lane, pairs, span.address)
    return 0
