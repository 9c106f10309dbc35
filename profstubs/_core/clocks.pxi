# The clocks, for the recorder's Python code.

def monotonic_ns():
    """The clock that times ranges. Libraries that mock `time` in tests do not affect it."""
    return now_ns()


def wall_offset_ns():
    """Wall-clock time minus the clock that times ranges, from the tightest of five tries."""
    tries = [(now_ns(), wall_ns(), now_ns()) for _ in range(5)]
    return min([(after - before, wall - (before + after) // 2) for before, wall, after in tries])[1]
