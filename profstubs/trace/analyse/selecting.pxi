# Where a node appears in an answer: whether it is selected, in which group, and at which path.
#
# A test is a condition, or the key of `by`, which comes last. The tests apply in order. A node
# passes a condition through its own value, or else inherits its parent's result.
#
# A batch serves many requests, and each of them should show it. So a test makes copies of the
# batch, and of what is inside it, under the ranges that the batch links to. A node's original place
# and each of its copies is an Appearance.

FREE_COPIES = 1_000_000


class TooManyCopiesError(TraceError):
    pass


cdef inline bint passes(Appearance* appearance, int tests) noexcept:
    """Whether an appearance passes the first `tests` tests."""
    return low_bits(appearance.unmet, tests) == 0


cdef inline bint is_outermost(Appearance* appearance) noexcept:
    """Whether an appearance is selected, and is not inside a finished range of its group."""
    return not appearance.unmet and appearance.group_above != appearance.group


cdef inline Appearance* copy_at(Visit* visit, Py_ssize_t i) noexcept:
    return <Appearance*>visit.copies.data + i


cdef inline Py_ssize_t copy_count(Visit* visit) noexcept:
    return length(&visit.copies, sizeof(Appearance))


cdef inline bint is_key_of_by(Walk walk, int test) noexcept:
    return walk.is_grouped and test == walk.test_count - 1


cdef bint appears(Visit* visit, int tests) noexcept:
    cdef Py_ssize_t i
    for i in range(copy_count(visit)):
        if passes(copy_at(visit, i), tests):
            return True
    return passes(&visit.original, tests)


cdef inline int descend(Walk walk, Node* node, Appearance* appearance, bint is_linked) except -1:
    """Turn a parent's appearance into the node's. For a copy, only the later tests apply."""
    cdef int test
    for test in range(appearance.test + 1, walk.test_count):
        if is_key_of_by(walk, test):
            if walk.own[test].is_present:
                appearance.group = walk.own[test].group
        elif (<Test>walk.tests[test]).subject == OF_DEPTH and node.kind == RANGE:
            appearance.depth += passes(appearance, test)
            appearance.unmet &= ~(<uint64_t>1 << test)
            appearance.unmet |= <uint64_t>(appearance.depth > (<Test>walk.tests[test]).most) << test
        elif walk.own[test].matches or walk.labelled[test].matches:
            appearance.unmet &= ~(<uint64_t>1 << test)
        elif walk.labelled[test].is_present:
            # Debug info that differs takes a range out of its parent's selection. A field does not.
            appearance.unmet |= <uint64_t>1 << test
    if walk.paths is not None:
        appearance.path = child_path(walk.paths, appearance.path, 2 * node.title + is_linked)
    appearance.group_above = appearance.group_here
    if node.kind == RANGE:
        if node.start_ns > appearance.group_until_ns:  # As when a task starts its successor.
            appearance.group_above = -1
        if appearance.group_above != appearance.group:
            appearance.group_until_ns = node.start_ns
        appearance.group_until_ns = max(appearance.group_until_ns, node.start_ns + node.duration_ns)
        appearance.group_here = -1
        if not appearance.unmet and node.duration_ns >= 0:
            appearance.group_here = appearance.group
    return 0


cdef int spend(Walk walk, Py_ssize_t copies) except -1:
    """Take from the budget of copies. Without one, nested batches could take quadratic time."""
    walk.copies_left -= copies
    if walk.copies_left < 0:
        raise TooManyCopiesError("too many linked batches lie inside each other to select from")
    return 0


cdef int add_copy(Walk walk, Visit* visit, Appearance copy, bint is_left, bint is_root) except -1:
    """Add a copy of the node. `is_left` says whether it has passed the earlier tests."""
    copy.unmet = copy.unmet >> copy.test + 1 << copy.test + 1 | <uint64_t>(not is_left) << copy.test
    descend(walk, &visit.node, &copy, is_root)
    return append(&visit.copies, &copy, sizeof(copy))


cdef int inherit_copies(Walk walk, Visit* visit, Visit* parent, int test, bint is_left) except -1:
    cdef Value own = walk.own[test]
    cdef Py_ssize_t i
    for i in range(parent.passed_on):
        # Work that a batch does for a single request belongs to that request, so it is not copied.
        if copy_at(parent, i).test == test:
            if not own.is_present or own.code == copy_at(parent, i).root_value:
                add_copy(walk, visit, copy_at(parent, i)[0], is_left, False)
    return 0


cdef int32_t served_group(Walk walk, Note* link, int test) except -2:
    """The group that a link brings its batch into, or -1. A condition has only group 0."""
    cdef Test tester = walk.tests[test]
    cdef Appearance* host = &parent_at(walk, link.value).original
    cdef Value labelled
    if tester.subject != OF_KEY:
        return -1
    tester.of_debug_info(link.key, &labelled)
    if is_key_of_by(walk, test):
        return labelled.group if labelled.is_present else host.group or -1
    return (labelled.matches if labelled.is_present else not host.unmet >> test & 1) - 1


cdef int32_t group_at(Walk walk, Appearance* appearance, int test) noexcept:
    if not passes(appearance, test + 1):
        return -1
    return appearance.group if is_key_of_by(walk, test) else 0


cdef int copy_batch(Walk walk, Visit* visit, Vector* roots, int test, bint is_left) except -1:
    """Copy a batch under the first link of each group that does not have it yet.

    `walk.notes` must hold the batch's details.
    """
    cdef Map groups = Map(NULL, 0, 0)
    cdef Note* link
    cdef Appearance copy
    cdef Py_ssize_t i
    cdef int32_t group
    try:
        put(&groups, group_at(walk, &visit.original, test), 0)
        for i in range(length(roots, 8)):
            put(&groups, group_at(walk, copy_at(visit, words(roots)[i]), test), 0)
        for i in range(length(&walk.notes, sizeof(Note))):
            link = <Note*>walk.notes.data + i
            if link.kind != LINK:
                continue
            group = served_group(walk, link, test)
            if group < 0:
                if not passes(&visit.original, test + 1):
                    link.kind = 0  # Hide this link from the later tests.
                continue
            append_word(&visit.served, parent_at(walk, link.value).range_here)
            if get(&groups, group) < 0:
                put(&groups, group, 0)
                copy = parent_at(walk, link.value).original
                copy.test = test
                copy.root_value = walk.own[test].code if walk.own[test].is_present else INT64_MIN
                if is_key_of_by(walk, test):
                    copy.group = group
                append_word(roots, copy_count(visit))
                add_copy(walk, visit, copy, is_left, True)
    finally:
        clear(&groups)
    return 0


cdef int make_copies(Walk walk, Visit* visit, Visit* parent) except -1:
    cdef Vector roots = Vector(NULL, 0, 0)
    cdef bint is_left
    cdef int test
    if visit.node.has_links:
        walk.reader.details(visit.node.position, &walk.notes)
    try:
        for test in range(walk.test_count):
            is_left = appears(visit, test)
            inherit_copies(walk, visit, parent, test, is_left)
            if visit.node.has_links:
                copy_batch(walk, visit, &roots, test, is_left)
            if walk.copies_insides or not is_key_of_by(walk, test):
                visit.passed_on = copy_count(visit)
    finally:
        free(roots.data)
    return 0


cdef inline int place(Walk walk, Visit* visit, Visit* parent) except -1:
    """Work out a node's appearances. The walk must hold its parent and what it links to."""
    cdef int test
    visit.original, visit.passed_on = parent.original, 0
    if visit.node.part == SHADOW and visit.node.kind == RANGE:
        return 0
    if parent.passed_on:
        spend(walk, parent.passed_on)
    if visit.node.kind == STAND_IN or not visit.node.kind:
        visit.passed_on = parent.passed_on
        return append(&visit.copies, parent.copies.data, parent.passed_on * sizeof(Appearance))
    if walk.test_count:
        walk.notes.size = 0
        if visit.node.details:
            walk.reader.fields(visit.node.position, &walk.notes)
        for test in range(walk.test_count):
            (<Test>walk.tests[test]).of_node(
                &visit.node, &walk.notes, &walk.own[test], &walk.labelled[test]
            )
    descend(walk, &visit.node, &visit.original, False)
    visit.is_selected = not visit.original.unmet
    if parent.passed_on or visit.node.has_links and walk.test_count:
        make_copies(walk, visit, parent)
        visit.is_selected = appears(visit, walk.test_count)
    return 0
