"""For a real card, with no framework. Each test has a process of its own, which it may reset."""

import json
import textwrap

import pytest

import profstubs as ps
from support import Recorded, cli, python

pytestmark = pytest.mark.gpu

PROGRAM = """
import ctypes, threading, time
from concurrent.futures import ThreadPoolExecutor
from cuda.bindings import driver
from profstubs_cuda import use_stream

def cu(name, *arguments):
    result, *values = getattr(driver, "cu" + name)(*arguments)
    assert not result, (name, result)
    return values[0] if values else None

def start_cuda():
    global context, memory
    cu("Init", 0)
    context = cu("DevicePrimaryCtxRetain", 0)
    cu("CtxSetCurrent", context)
    memory = cu("MemAlloc", 2**30)

def new_stream():
    return int(cu("StreamCreate", 1))

def work(stream=0, fills=200):
    '''200 GiB of writes: at least 20 ms on any card.'''
    for _ in range(fills):
        cu("MemsetD32Async", memory, 0x01020304, 2**28, stream)

def stall(stream):
    '''Stop the stream for two seconds, with one entry in its queue.'''
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
    assert not launch(ctypes.c_void_p(stream), ctypes.CDLL(None).sleep, ctypes.c_void_p(2))

start_cuda()
"""


@pytest.fixture(autouse=True)
def _card():
    if reason := ps.cuda_stubs().untimed_reason():
        pytest.skip(reason)


def on_a_card(source):
    done = python(PROGRAM + textwrap.dedent(source))
    assert "set aside" not in done.stderr
    return done


def test_the_check_passes():
    [cuda] = json.loads(cli("doctor", "--check", "cuda", "--json").stdout)["backends"]
    assert cuda["timings"][0]["work"] == "work" and cuda["counters"]["cuda:0 memory MiB"] > 0


def test_synchronize_spares_a_capture_on_another_thread():
    on_a_card("""
        captured, stream = new_stream(), new_stream()

        def step():
            cu("CtxSetCurrent", context)
            with use_stream(stream), ps.Synchronize(), ps.annotate("step"):
                work(stream)

        work(stream, 1)
        with ps.profile("run", backends=["cuda"]), ThreadPoolExecutor(1) as other:
            mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
            cu("StreamBeginCapture", captured, mode)
            other.submit(step).result()
            cu("StreamEndCapture", captured)
    """)
    step = Recorded("run")["step"]
    assert step.duration_ns / 1000 > 0.9 * step.device_us > 10_000


def test_ranges_are_timed_again_after_a_reset():
    on_a_card("""
        with ps.profile("run", backends=["cuda"]):
            for _ in range(20):
                with ps.annotate("before"):
                    time.sleep(0.002)
            with ps.annotate("across"):
                with ps.annotate("outstanding"):
                    work()
                cu("DevicePrimaryCtxReset", 0)
                with ps.annotate("between"):
                    pass
                start_cuda()
            with ps.annotate("after"):
                work()
    """)
    run = Recorded("run")
    assert [run[name].device_us for name in ("across", "outstanding", "between")] == [None] * 3
    assert run.all("before")[0].device_us > 0 and run["after"].device_us > 10_000


def test_ranges_do_not_fill_the_queue_of_a_slow_stream():
    """A full queue would hold the program up until the stream moved on."""
    on_a_card("""
        slow, idle = new_stream(), new_stream()
        with ps.profile("run", backends=["cuda"]):
            stall(slow)
            for name, stream in [("slow", slow), ("idle", idle)]:
                with use_stream(stream):
                    for _ in range(2000):
                        with ps.annotate(name):
                            pass
            assert driver.cuStreamQuery(slow)[0].name == "CUDA_ERROR_NOT_READY"
    """)
    timed = {row.name: row.device_calls for row in ps.load("run").rows()}
    assert 0 < timed["slow"] < 2000 == timed["idle"]


def test_other_threads_run_while_it_waits():
    done = on_a_card("""
        ticks = []

        def tick():
            while True:
                time.sleep(0.001)
                ticks.append(1)

        threading.Thread(target=tick, daemon=True).start()
        work()
        before = len(ticks)
        ps.cuda_stubs().synchronize()
        print(len(ticks) - before)
    """)
    assert int(done.stdout) >= 5
