"""CUDA events and NVML, through the real bindings on the stand-in driver."""

import contextvars
import ctypes
import os
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from cuda.bindings import driver

import profstubs as ps
import profstubs_cuda
from profstubs.testing import Conformance
from support import Recorded, python, recording

standin = ctypes.CDLL("libcuda.so.1")
standin.standin_create_context.restype = ctypes.c_void_p


def count(name):
    return ctypes.c_int.in_dll(standin, f"standin_{name}")


def use_device(ordinal):
    driver.cuInit(0)
    context = driver.cuDevicePrimaryCtxRetain(ordinal)[1]
    driver.cuCtxSetCurrent(context)
    return int(context)


def new_stream(blocking=False):
    """PyTorch's streams do not block."""
    return int(driver.cuStreamCreate(int(not blocking))[1])


@contextmanager
def capture(stream):
    driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    try:
        yield
    finally:
        result = driver.cuStreamEndCapture(stream)[0]
    assert result.name == "CUDA_SUCCESS"


def launch(ms, stream=0):
    standin.standin_launch(ctypes.c_void_p(stream), ms)


@pytest.fixture(autouse=True)
def _on_device_0():
    for ordinal in (1, 0):
        use_device(ordinal)
        driver.cuCtxSynchronize()
    for name in ("waits", "waits_with_gil", "spoiled", "undefined"):
        count(name).value = 0
    yield
    assert (count("spoiled").value, count("undefined").value) == (0, 0)


class TestCuda(Conformance):
    make_stubs = profstubs_cuda.CudaStubs

    def queue_work(self, stubs):
        launch(120)


def test_ranges_are_timed_without_waiting():
    with recording(backends=["cuda"]) as run:
        launch(1500)
        for _ in range(300):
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


@pytest.mark.parametrize("source", ["torch", "torch's raw stream", "cupy", "protocol", "handle"])
def test_the_current_stream_is_the_one_that_is_timed(source, monkeypatch):
    side = new_stream()
    made = types.SimpleNamespace
    torch_cuda = made(is_initialized=lambda: True, current_device=lambda: 0)
    if source == "torch":
        torch_cuda.current_stream = lambda device=None: made(cuda_stream=side)
        monkeypatch.setitem(sys.modules, "torch", made(cuda=torch_cuda))
    elif source == "torch's raw stream":
        private = made(_cuda_getDevice=lambda: 0, _cuda_getCurrentRawStream=[side].__getitem__)
        monkeypatch.setitem(sys.modules, "torch", made(cuda=torch_cuda, _C=private))
    elif source == "cupy":
        cupy_cuda = made(get_current_stream=lambda: made(ptr=side))
        monkeypatch.setitem(sys.modules, "cupy", made(cuda=cupy_cuda))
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


@pytest.mark.parametrize("blocking", [False, True])
def test_a_graph_capture_survives(blocking):
    captured, other = new_stream(blocking), new_stream()
    with recording(backends=["cuda"]) as run:
        with ps.annotate("before"):
            launch(5)
        with capture(captured):
            with ps.annotate("default stream"), profstubs_cuda.use_stream(captured):
                with ps.Synchronize(), ps.annotate("captured"):
                    time.sleep(0.01)
            with profstubs_cuda.use_stream(other), ps.annotate("beside"):
                pass
    assert [r.device_us is not None for r in run.ranges] == [True, not blocking, False, True]


@pytest.mark.parametrize("on_default_stream", [False, True])
def test_synchronize_waits_for_its_stream_and_spares_another_threads_capture(on_default_stream):
    stream = 0 if on_default_stream else new_stream()

    def work():
        use_device(0)
        with profstubs_cuda.use_stream(stream), ps.Synchronize(), ps.annotate("step"):
            launch(30, stream)

    with recording(backends=["cuda"]) as run, capture(new_stream()), ThreadPoolExecutor() as other:
        other.submit(work).result()
    assert run["step"].duration_ns >= 30e6 and run["step"].device_us >= 30e3


def test_the_stubs_own_synchronize_waits_for_every_stream():
    launch(30, new_stream())
    ps.cuda_stubs().synchronize()
    assert count("waits").value == 1


@pytest.mark.parametrize("restarts", [False, True])
def test_a_reset_loses_only_the_times_that_were_outstanding(restarts):
    with recording(backends=["cuda"]) as run:
        for _ in range(3):  # These leave events in the pool.
            time.sleep(0.002)
            with ps.annotate("before"):
                pass
        with ps.annotate("across"):
            with ps.annotate("outstanding"):
                launch(60_000)
            driver.cuDevicePrimaryCtxReset(0)
            made = count("contexts_made").value
            with ps.Synchronize(), ps.annotate("between"):
                pass
            if restarts:
                use_device(0)
        with ps.annotate("after"):
            pass
    timed = [r.name for r in run.ranges if r.device_us is not None]
    assert timed == ["before"] * 3 + ["after"] * restarts
    assert count("contexts_made").value == made + restarts


def test_a_context_of_the_programs_own_is_timed_and_not_touched_once_destroyed():
    with recording(backends=["cuda"]) as run:
        context = standin.standin_create_context(1)
        time.sleep(0.002)
        with ps.annotate("read"):
            pass
        with ps.annotate("outstanding"):
            launch(60_000)
        driver.cuCtxDestroy(context)
        time.sleep(0.002)
        with ps.annotate("primary"):
            pass
    assert [r.device for r in run.ranges] == ["cuda:1", None, "cuda:0"]


def test_a_stuck_stream_neither_stalls_the_program_nor_costs_another_its_times():
    stuck, idle = new_stream(), new_stream()
    with pytest.warns(ps.ProfstubsWarning, match="behind"), recording(backends=["cuda"]) as run:
        launch(2500, stuck)
        for name, stream in [("stuck", stuck), ("idle", idle), ("after", stuck)]:
            if name == "after":
                assert count("waits").value == 0
                driver.cuStreamSynchronize(stuck)
            with profstubs_cuda.use_stream(stream):
                for _ in range(2000):
                    with ps.annotate(name):
                        pass
    timed = {row.name: row.device_calls for row in run.trace.rows()}
    assert timed == {"stuck": 384, "idle": 2000, "after": 2000}


def test_a_stream_that_is_behind_but_moving_loses_no_times():
    with recording(backends=["cuda"]) as run:
        for _ in range(1000):
            with ps.annotate("step"):
                launch(1)
        assert count("waits").value == 0
    assert None not in [r.device_us for r in run.ranges]


@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_a_framework_with_hidden_streams_gets_no_time_unless_one_is_chosen(framework, monkeypatch):
    monkeypatch.setitem(sys.modules, framework, types.ModuleType(framework))
    with pytest.warns(ps.ProfstubsWarning, match=framework), recording(backends=["cuda"]) as run:
        with ps.annotate("hidden"):
            pass
        with profstubs_cuda.use_stream(0), ps.annotate("chosen"):
            pass
    assert [r.device for r in run.ranges] == [None, "cuda:0"]


def test_other_threads_run_while_it_waits():
    stubs = ps.cuda_stubs()
    start = stubs.record()
    launch(50)
    stubs.elapsed(start, stubs.record())
    launch(50)
    stubs.synchronize()
    with ps.include("cuda"), ps.Synchronize(), ps.annotate("step"):
        launch(50)
    assert (count("waits").value, count("waits_with_gil").value) == (3, 0)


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


def test_a_mig_instance_has_its_own_memory_and_says_what_it_lacks(monkeypatch):
    monkeypatch.setenv("STANDIN_MIG", "1")
    card, instance, *_ = ps.cuda_stubs().list_devices()
    assert "cuda:" not in card
    assert instance.startswith("Stand-in c, MIG-cccccccc") and instance.endswith("cuda:1")
    with pytest.warns(ps.ProfstubsWarning, match="cuda:1 is a MIG instance.* utilisation"):
        values = ps.cuda_stubs().read_counters()
    assert {name: value for name, value in values.items() if name.startswith("cuda:1")} == {
        "cuda:1 memory MiB": 2,
        "cuda:1 whole card's power W": 70.5,
        "cuda:1 whole card's SM clock MHz": 1400,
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
    for _ in range(100_000):
        step("step")
    standin.standin_launch(None, 300)
    for _ in range(100):
        step("behind")
    assert not count("waits").value
"""
    )
    timed = {row.name: row.device_calls for row in ps.load("run").rows()}
    assert timed == {"step": 100_000, "behind": 32}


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


def test_missing_counters_are_explained_once():
    done = python(
        PROGRAM + "start_cuda()\nfor _ in range(3): assert not ps.cuda_stubs().read_counters()",
        env={"STANDIN_NO_NVML": 1, "PYTHONWARNINGS": "always"},
    )
    assert done.stderr.count("cuda:1 has no counters") == 1


def test_a_chosen_default_stream_is_that_of_its_own_device():
    stream = types.SimpleNamespace(cuda_stream=0, device_index=1)
    with recording(backends=["cuda"]) as run, profstubs_cuda.use_stream(stream), ps.annotate("x"):
        use_device(1), launch(30), use_device(0)
    assert run["x"].device == "cuda:1" and run["x"].device_us >= 30_000


def test_a_context_that_outlives_use_stream_does_not_touch_the_stream():
    with recording(backends=["cuda"]) as run:
        with profstubs_cuda.use_stream(stream := new_stream()):
            context = contextvars.copy_context()
        driver.cuStreamDestroy(stream)
        context.run(ps.annotate("later")(lambda: None))
    assert run["later"].device_us is None
