"""A stand-in for a device extension's module, such as `torch.npu`, on the host's clock.

As in torch_npu, launches go through a queue on the host. `drains` counts the times that a call has
waited for that to empty, which these do: waiting for an event or a stream, reading the time between
two events, and hashing a stream.
"""

import time

running, drains, device_waits = True, 0, 0
_device, _is_queue_empty = 0, True


def _drain():
    global drains, _is_queue_empty
    drains += not _is_queue_empty
    _is_queue_empty = True


def _wait_until(moment):
    _drain()
    time.sleep(max(moment - time.perf_counter(), 0))


class Stream:
    def __init__(self, stream_id):
        self.stream_id, self.busy_until = stream_id, 0.0

    def __hash__(self):
        _drain()
        return self.stream_id

    def enqueue(self, seconds):
        global _is_queue_empty
        _is_queue_empty = False
        self.busy_until = max(self.busy_until, time.perf_counter()) + seconds
        return self.busy_until

    def synchronize(self):
        _wait_until(self.busy_until)


streams = [Stream(0), Stream(0)]  # The current one of each device.


def launch(ms):
    current_stream().enqueue(ms / 1000)


class Event:
    def __init__(self, enable_timing=False):
        assert running and enable_timing

    def record(self):
        self.at = current_stream().enqueue(0)

    def query(self):
        return self.at <= time.perf_counter()

    def synchronize(self):
        _wait_until(self.at)

    def elapsed_time(self, end):
        assert self.query() and end.query()
        _drain()
        return (end.at - self.at) * 1000


def init():
    global running
    running = True


def synchronize():
    global device_waits
    device_waits += 1
    current_stream().synchronize()


def set_device(device):
    global _device
    _device = device


def current_device():
    assert running
    return _device


def current_stream():
    return streams[current_device()]


def device_count():
    return 2


def get_device_name(device):
    return "Toy 9"


def is_available():
    return True


def is_initialized():
    return running
