"""CUDA events and NVML, through the real bindings on the stand-in driver."""

import ctypes
import os
import sys
import threading
import time
import types

import pytest
from cuda.bindings import driver

import profstubs as ps
import profstubs_cuda
from profstubs.testing import Conformance
from support import Recorded, python, recording

standin = ctypes.CDLL("libcuda.so.1")


def count(name):
    return ctypes.c_int.in_dll(standin, f"standin_{name}")


def use_device(ordinal):
    driver.cuInit(0)
    context = driver.cuDevicePrimaryCtxRetain(ordinal)[1]
    driver.cuCtxSetCurrent(context)
    return int(context)


def new_stream():
    return int(driver.cuStreamCreate(0)[1])


def launch(ms, stream=0):
    standin.standin_launch(ctypes.c_void_p(stream), ms)


@pytest.fixture(autouse=True)
def _on_device_0():
    use_device(1), use_device(0)
    driver.cuCtxSynchronize()
    count("waits").value = 0


class TestCuda(Conformance):
    make_stubs = profstubs_cuda.CudaStubs

    def queue_work(self, stubs):
        launch(120)


def test_ranges_are_timed_without_waiting():
    with recording(backends=["cuda"]) as run:
        launch(1500)
        for _ in range(1000):
            with ps.annotate("step"):
                launch(1)
        assert count("waits").value == 0
    assert {(round(r.device_us), r.device) for r in run.ranges} == {(1000, "cuda:0")}


def test_each_device_has_its_own_events_and_a_switch_of_stream_has_no_time():
    with recording(backends=["cuda"]) as run:
        for ordinal in (0, 1, 0):
            use_device(ordinal)
            with ps.annotate("stays"):
                launch(1)
        with ps.annotate("switches"):
            use_device(1)
    assert [r.device for r in run.ranges] == ["cuda:0", "cuda:1", "cuda:0", None]


@pytest.mark.parametrize("source", ["torch", "cupy", "protocol", "handle"])
def test_the_current_stream_is_the_one_that_is_timed(source, monkeypatch):
    side = new_stream()
    frameworks = {
        "torch": {
            "is_initialized": lambda: True,
            "current_device": lambda: 0,
            "current_stream": lambda: types.SimpleNamespace(cuda_stream=side),
        },
        "cupy": {"get_current_stream": lambda: types.SimpleNamespace(ptr=side)},
    }
    if source in frameworks:
        cuda = types.SimpleNamespace(**frameworks[source])
        monkeypatch.setitem(sys.modules, source, types.SimpleNamespace(cuda=cuda))
    given = {"protocol": types.SimpleNamespace(__cuda_stream__=lambda: (0, side)), "handle": side}

    @ps.annotate("step")
    def step():
        launch(50, side)

    with recording(backends=["cuda"]) as run:
        launch(100, side)
        if source in given:
            with profstubs_cuda.use_stream(given[source]):
                step()
        elif source == "torch":  # A new thread has no current context.
            thread = threading.Thread(target=step)
            thread.start(), thread.join()
        else:
            step()
    assert run["step"].device_us == pytest.approx(50_000, rel=0.001)


def test_a_graph_capture_survives():
    captured, other = new_stream(), new_stream()
    with recording(backends=["cuda"]) as run:
        with ps.annotate("before"):
            launch(5)
        standin.standin_capture(ctypes.c_void_p(captured), 1)
        with ps.annotate("default stream"), profstubs_cuda.use_stream(captured), ps.Synchronize():
            with ps.annotate("captured"):
                time.sleep(0.01)
        with profstubs_cuda.use_stream(other), ps.annotate("beside"):
            pass
        standin.standin_capture(ctypes.c_void_p(captured), 0)
    assert count("spoiled").value == 0
    assert [r.device_us is not None for r in run.ranges] == [True, False, False, True]


def test_nvml_is_matched_by_uuid_past_a_failed_card():
    second, failed, first = ps.cuda_stubs().list_devices()
    assert first.startswith("Stand-in a, GPU-aaaaaaaa") and first.endswith("cuda:0")
    assert second.endswith("cuda:1") and "does not answer" in failed
    with ps.profile("run", backends=["cuda"]):
        while len(ps.load("run").counters()) < 16:
            time.sleep(0.05)
    values = {c.name: c.value for c in ps.load("run").counters()}
    assert values.pop("cuda:1 utilisation %") == 50
    assert {name: value for name, value in values.items() if name.startswith("cuda:0")} == {
        "cuda:0 utilisation %": 52,
        "cuda:0 memory MiB": 3,
        "cuda:0 power W": 70.5,
        "cuda:0 SM clock MHz": 1400,
    }


PROGRAM = """
import ctypes, os
from cuda.bindings import driver
standin = ctypes.CDLL("libcuda.so.1")
count = lambda name: ctypes.c_int.in_dll(standin, f"standin_{name}")

def start_cuda():
    driver.cuInit(0)
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(1)[1])

def step(name):
    with ps.annotate(name):
        pass
"""


def test_nothing_is_initialised_or_created_for_the_program():
    python(
        PROGRAM
        + """
def use_everything(name):
    stubs, visited = ps.cuda_stubs(), []
    stubs.enabled(), stubs.synchronize(), stubs.list_devices(), stubs.read_counters()
    stubs.on_each_device(visited.append)
    step(name)
    return visited, count("inits").value, count("contexts_made").value

with ps.profile("run", backends=["cuda"]):
    assert use_everything("before") == ([], 0, 0)
    driver.cuInit(0)
    assert use_everything("no context") == ([], 1, 0)
    start_cuda()
    assert use_everything("after") == ([1], 2, 1)
"""
    )
    assert [r.device for r in Recorded("run").ranges] == [None, None, "cuda:1"]


def test_sixty_four_events_are_recycled():
    python(
        PROGRAM
        + """
start_cuda()
count("most_events").value = 64
with ps.profile("run", backends=["cuda"]):
    standin.standin_launch(None, 100)
    for _ in range(100_000):
        step("step")
"""
    )
    assert ps.load("run").rows()[0].device_calls == 100_000


def test_a_forked_child_leaves_the_parents_events_alone():
    done = python(
        PROGRAM
        + """
start_cuda()
with ps.profile("run", backends=["cuda"]), ps.annotate("around"):
    standin.standin_launch(None, 100)
    step("waiting")
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        step("child")
""",
        env={"PYTHONWARNINGS": "ignore::DeprecationWarning"},
    )
    assert [r.device for r in Recorded("run").ranges] == [
        "cuda:1",
        "cuda:1",
        None,
    ] and not done.stderr


def test_an_attached_tool_alone_never_times():
    python(
        PROGRAM
        + "start_cuda()\nwith ps.profile('run'): step('step')\nassert not count('events').value",
        env={"NVTX_INJECTION64_PATH": os.devnull},
    )
    assert Recorded("run")["step"].device_us is None
