"""Writes small recordings with every kind of slot, to keep as samples of a format version.

python make_recording.py FOLDER [FOLDER_OF_A_FLIGHT_RECORDING]
"""

import contextlib
import platform
import sys
from concurrent.futures import ProcessPoolExecutor

import profstubs as ps
from profstubs.testing import CapturingStubs


class Toy(CapturingStubs):
    def untimed_reason(self):
        return None

    def elapsed(self, start, end):
        return 1500


@ps.annotate("job")
def job():
    ps.counter("depth", 2.5)


# The test of the sample knows the number of the next line.


@ps.annotate("rows")
def rows():
    yield from range(3)


if __name__ == "__main__":
    platform.node = lambda: "sample"
    ps.register_methods("toy", Toy())
    fields = {"int": -3, "big": 2**70, "real": 0.5, "text": "x" * 70, "yes": True, "none": None}
    with ps.profile(sys.argv[1], frames=True):
        with ps.debug_info(request=17), ps.annotate("request", **fields):
            with ps.scope("layer"):
                list(rows())
            with ProcessPoolExecutor(1) as pool:
                pool.submit(job).result()
            state = ps.capture()
        batch = ps.Domain("library").annotate("batch 🔥", links=[state])
        with contextlib.suppress(ValueError), ps.include("toy"), batch:
            ps.mark("checkpoint", step=7)
            raise ValueError("boom")
        ps.range_push("open")
    if sys.argv[2:]:
        with ps.profile(sys.argv[2], keep_last=20_000), ps.debug_info(tenant="a"):
            with ps.annotate("serve", port=80):
                for i in range(1000):
                    with ps.annotate("handle", i=i):
                        pass
