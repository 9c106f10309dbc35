# Asking the program's framework which stream is current.

cdef dict modules = sys.modules
cdef object chosen = streams.chosen
cdef dict started = {}  # PyTorch and its two calls, once it has begun to use CUDA.
cdef Handle default_stream = STREAM_PER_THREAD if streams.default_is_per_thread() else 0


cdef Handle find_stream(Handle* context) except? 0:
    """Return the current stream. `context` starts as this thread's, and ends as the stream's.

    A framework is not asked for its stream before there is a context, as asking would make one.
    """
    cdef Handle stream = default_stream
    cdef tuple calls = None
    if (choice := get_value(chosen)) is not None:
        if (given := choice.handle) is None:
            raise EventUnavailableError("use_stream() has ended, and its stream may be gone")
        stream = given or default_stream
        if stream <= STREAM_PER_THREAD and choice.device >= 0:
            context[0] = primary_address(choice.device, known_at(context[0]))
        return stream
    if (torch := modules.get("torch")) is not None:
        if (calls := started.get("torch")) is None or calls[0] is not torch:
            found = streams.torch_calls(torch)
            calls = started["torch"] = found and (torch, *found)
        if calls is not None:
            device = calls[1]()
            context[0] = primary_address(device, known_at(context[0]))
            stream = calls[2](device) if context[0] else 0
    if stream <= STREAM_PER_THREAD and context[0] and (cupy := modules.get("cupy")) is not None:
        if (cupy_cuda := getattr(cupy, "cuda", None)) is not None:
            return cupy_cuda.get_current_stream().ptr
    if calls is None and context[0]:
        refuse_hidden_streams()
    return stream


cdef int refuse_hidden_streams() except -1:
    """Events on the default stream would time none of these frameworks' work."""
    for name in ("jax", "tensorflow"):
        if name in modules:
            warn_once(f"ranges have no device time, as {name} does not say which stream it uses")
            raise EventUnavailableError(f"{name} keeps its streams to itself")
    return 0
