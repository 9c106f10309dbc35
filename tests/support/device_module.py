"""A stand-in for a device extension's module, such as `torch.npu`, on the host's clock."""

import time

running = True
_device, _busy_until = 0, [0.0, 0.0]


def launch(ms):
    _busy_until[_device] = max(_busy_until[_device], time.perf_counter()) + ms / 1000


class Event:
    def __init__(self, enable_timing=False):
        assert running and enable_timing

    def record(self):
        self.at = max(_busy_until[_device], time.perf_counter())

    def query(self):
        return self.at <= time.perf_counter()

    def synchronize(self):
        time.sleep(max(self.at - time.perf_counter(), 0))

    def elapsed_time(self, end):
        assert self.query() and end.query()
        return (end.at - self.at) * 1000


def synchronize():
    time.sleep(max(_busy_until[_device] - time.perf_counter(), 0))


def set_device(device):
    global _device
    _device = device


def current_device():
    assert running
    return _device


def device_count():
    return 2


def get_device_name(device):
    return "Toy 9"


def is_available():
    return True


def is_initialized():
    return running
