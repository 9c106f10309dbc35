# The callbacks of the source `gc`.
#
# Python discards any exception that a gc callback raises. A callback written in Python would run
# the handler of a pending Ctrl-C at its first instruction, and lose it. So these are compiled.

cdef Domain gc_domain = Domain("gc")
cdef list collection_blocks = [gc_domain.annotation("gc", ("generation", i)) for i in range(3)]
# The entry of the running collection. There is only one, even with no GIL.
cdef object collection = None


def begin_collection(str phase, dict info, /):
    if phase == "start":
        switch_collection(collection_blocks[info["generation"]])
        # Opening the range may have stopped the recording, and with it this source.
        if "gc" not in sources_started:
            switch_collection(None)


def end_collection(str phase, _info, /):
    if phase == "stop":
        switch_collection(None)


cdef int switch_collection(Block block) except -1:
    """End the running collection's range, if any. Then begin `block`, unless it is None."""
    global collection
    with cython.critical_section(shared_lock):
        entry, collection = collection, None
    compiler = swap_compiler(None)
    try:
        if entry is not None:
            end_call(entry)
        if block is not None:
            collection = begin_call(block)
    except BaseException as error:
        pass_on(error)
    finally:
        swap_compiler(compiler)
    return 0


cdef int pass_on(error) except -1:
    """Pass a signal handler's error to the program. An error of ours stops the source `gc`."""
    if is_the_programs(error):
        raise_later(error)
    else:
        _hooks.fail_source("gc", error)
    return 0
