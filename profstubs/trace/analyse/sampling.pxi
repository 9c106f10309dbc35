# Scaling up the ranges that Sample kept, so that they stand for those that it skipped.
#
# A first walk sums both kinds for each path, group and outcome of the conditions. The ratio of all
# to kept is the weight of each range that was kept there, and of everything inside it.

cdef struct Sampled:
    double kept, kept_ns, skipped, skipped_ns


cdef inline uint64_t sample_key(Appearance* appearance) noexcept:
    return scatter(appearance.unmet, 64) ^ <uint64_t>appearance.group << 32 ^ appearance.path


cdef int find_weights(Walk walk) except -1:
    walk.samples.size = 0
    clear(&walk.sample_numbers)
    walk.restart()
    walk.is_weighing = True
    while take_step(walk, False):
        pass
    walk.is_weighing, walk.is_weighed = False, True
    return 0


cdef int count_for_weights(Walk walk, Visit* visit) except -1:
    cdef Node* node = &visit.node
    if not (skipped_count(node) if node.kind == SKIPPED else node.duration_ns >= 0):
        return 0
    if node.part == SHADOW:
        return 0
    cdef int64_t number = get(&walk.sample_numbers, sample_key(&visit.original))
    if number < 0:
        number = walk.sample_numbers.size
        put(&walk.sample_numbers, sample_key(&visit.original), number)
    cdef Sampled* sums = <Sampled*>item_at(&walk.samples, number, sizeof(Sampled))
    if node.kind == SKIPPED:
        sums.skipped += skipped_count(node)
        sums.skipped_ns += skipped_ns(node)
    else:
        sums.kept, sums.kept_ns = sums.kept + 1, sums.kept_ns + node.duration_ns
    return 0


cdef void weigh(Walk walk, Visit* visit, Visit* parent) noexcept:
    """Set a visit's weight. For a SKIPPED, `is_sampled` means that kept ranges stand for it."""
    cdef int64_t number = get(&walk.sample_numbers, sample_key(&visit.original))
    visit.is_sampled, visit.is_inside_sample = False, parent.is_sampled or parent.is_inside_sample
    if number < 0 or visit.node.kind != RANGE and visit.node.kind != SKIPPED:
        return
    cdef Sampled* sums = <Sampled*>walk.samples.data + number
    if sums.skipped and sums.kept_ns and visit.node.part != SHADOW:
        visit.is_sampled = True
        visit.weight.calls *= 1 + sums.skipped / sums.kept
        visit.weight.time *= 1 + sums.skipped_ns / sums.kept_ns
