# Receiving another process's invitation to a recording. recorder/ringing.py is the sending side.
#
# The inviter "rings" by writing into the `doorbell` struct through /proc/PID/mem. It leaves a
# message, and changes two words that every range reads anyway: `listening` and `routes_version`.
# The next range then looks up a new route, and finds the message. On Python 3.12 and newer, a
# decorated function that is off runs none of our code. So it has a "tripwire", through which the
# inviter turns on its start event.

cdef enum:
    LONGEST_VISIT_NS = 1_000_000_000

DOORBELL_MAGIC = b"profstubs doorbell 1, format %d" % FORMAT_VERSION
# With a pid added, the path of the link that invites a process that has no doorbell yet.
NOTE_PREFIX = "/dev/shm/profstubs-"


def doorbell_layout():
    """The offset and size of each part of the doorbell, and of a tripwire."""
    cdef Tripwire wire
    cdef char* bell = <char*>&doorbell
    return {
        "self": (<char*>&doorbell.self - bell, sizeof(void*)),
        "listening": (<char*>&doorbell.listening - bell, 8),
        "routes_version": (<char*>&doorbell.routes_version - bell, 8),
        "rung": (<char*>&doorbell.rung - bell, 8),
        "visited": (<char*>&doorbell.visited - bell, 8),
        "tool_bit": (<char*>&doorbell.tool_bit - bell, 8),
        "tripwires": (<char*>&doorbell.tripwires - bell, sizeof(void*)),
        "message": (doorbell.message - bell, sizeof(doorbell.message)),
        "refusal": (doorbell.refusal - bell, sizeof(doorbell.refusal)),
        "next": (<char*>&wire.next - <char*>&wire, sizeof(void*)),
        "tools": (<char*>&wire.tools - <char*>&wire, sizeof(void*)),
        "version": (<char*>&wire.version - <char*>&wire, sizeof(void*)),
    }


def hang_doorbell():
    doorbell.self = &doorbell
    put_text(doorbell.magic, sizeof(doorbell.magic), DOORBELL_MAGIC)


cdef void put_text(char* target, size_t size, bytes text) noexcept:
    memset(target, 0, size)
    memcpy(target, <char*>text, min(<size_t>len(text), size - 1))


cdef inline int answer_doorbell() except -1:
    return answer() if load_word(&doorbell.rung) else 0


cdef int answer() except -1:
    cdef bytes message
    with cython.critical_section(shared_lock):
        if not doorbell.rung:
            return 0
        full_fence()
        message = doorbell.message[:sizeof(doorbell.message)]
        doorbell.rung = 0
    try:
        refusal = _hooks.answer(message.partition(b"\0")[0])
    except BaseException as error:
        if is_the_programs(error):
            ring_again()
            raise
        refusal = f"cannot join: {describe_error(error)}"
    put_text(doorbell.refusal, sizeof(doorbell.refusal), (refusal or "").encode(errors="replace"))
    if doorbell.tripwires != NULL:
        _hooks.monitor()  # Turn off the events that the inviter turned on, if we do not want them.
    return 0


cdef void ring_again() noexcept:
    global listening, routes_version
    doorbell.rung = listening = True
    routes_version += 1


cdef void lay_tripwire(Tripwire* wire, code, int tool) noexcept:
    wire.tools, wire.version = start_event_tools(code), instrumentation_version(code)
    if wire.tools != NULL:
        doorbell.tool_bit = 1 << tool
        wire.next, wire.from_ = doorbell.tripwires, &doorbell.tripwires
        if wire.next != NULL:
            wire.next.from_ = &wire.next
        full_fence()
        doorbell.tripwires = wire


cdef void lift_tripwire(Tripwire* wire) noexcept:
    """Unlink a tripwire whose code is about to be freed, and wait for any inviter to finish."""
    if wire.from_ == NULL:
        return
    wire.from_[0] = wire.next
    if wire.next != NULL:
        wire.next.from_ = wire.from_
    full_fence()
    cdef int64_t give_up_ns = now_ns() + LONGEST_VISIT_NS
    while load_word(&doorbell.visited):
        if now_ns() > give_up_ns:  # The inviter must have died.
            doorbell.visited = 0
