"""For a real card, with a CUDA build of PyTorch and CuPy. `.ci/gpu` runs these."""

import multiprocessing
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import pytest

import profstubs as ps
import profstubs_cuda
from profstubs.testing import Conformance
from support import Recorded, python, recording

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no NVIDIA card")
    work(torch)
    torch.cuda.synchronize()
    return torch


def work(torch):
    torch.cuda._sleep(500_000_000)  # Cycles: at least 150 ms on any card.


def timed_by_both(torch):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with recording(backends=["cuda"]) as run:
        work(torch)  # Keeps the stream busy, so that neither pair of events sees the host's delays.
        with ps.annotate("step"):
            start.record(), work(torch), end.record()
    return run["step"], start.elapsed_time(end) * 1000


class TestOnACard(Conformance):
    make_stubs = profstubs_cuda.CudaStubs

    def queue_work(self, stubs):
        work(pytest.importorskip("torch"))


def test_device_time_is_within_two_percent_of_pytorchs(torch):
    step, expected_us = timed_by_both(torch)
    assert step.device_us == pytest.approx(expected_us, rel=0.02)
    assert step.duration_ns / 1000 < expected_us / 10


def test_a_side_stream(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        step, expected_us = timed_by_both(torch)
    assert step.device_us == pytest.approx(expected_us, rel=0.02)


def test_cupy():
    pytest.importorskip("cupy")
    done = python("""
        import cupy
        with cupy.cuda.Stream(non_blocking=True), ps.profile("run", backends=["cuda"]):
            x, start, end = cupy.ones((8192, 8192)), cupy.cuda.Event(), cupy.cuda.Event()
            x @ x
            with ps.annotate("step"):
                start.record(), [x @ x for _ in range(5)], end.record()
        print(cupy.cuda.get_elapsed_time(start, end) * 1000)
    """)
    assert Recorded("run")["step"].device_us == pytest.approx(float(done.stdout), rel=0.02)


def test_a_loop_that_runs_far_ahead_of_the_card_keeps_all_its_times(torch):
    with recording(backends=["cuda"]) as run:
        for _ in range(2000):
            with ps.annotate("step"):
                torch.cuda._sleep(1_000_000)
    assert all(r.device_us > 300 for r in run.ranges) and len(run.ranges) == 2000


def test_a_graph_capture_survives(torch):
    x, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with recording(backends=["cuda"]) as run:
        with ps.annotate("before"):
            x.add_(1)
        with torch.cuda.graph(graph), ps.annotate("captured"):
            x.add_(1)
        with ps.annotate("replay"):
            graph.replay()
    assert x.tolist() == [2] * 8
    assert [r.device_us is not None for r in run.ranges] == [True, False, True]


def test_synchronize_spares_a_graph_capture_on_another_thread(torch):
    x, graph, stream = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    x.add_(1)

    def step():
        with torch.cuda.stream(stream), ps.Synchronize(), ps.annotate("step"):
            work(torch)

    with recording(backends=["cuda"]) as run, ThreadPoolExecutor(1) as other:
        other.submit(step).result()
        with torch.cuda.graph(graph):
            x.add_(1)
            other.submit(step).result()
        graph.replay()
    assert x.tolist() == [2] * 8
    assert [r.duration_ns / 1000 > 0.9 * r.device_us > 50_000 for r in run.ranges] == [True] * 2


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_each_modules_backward_has_its_own_device_time(torch, on_side_stream):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    class SlowBackward(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            start.record(), work(torch), end.record()
            return gradient

    class Slow(torch.nn.Module):
        def forward(self, x):
            return SlowBackward.apply(x)

    stream = torch.cuda.Stream() if on_side_stream else torch.cuda.current_stream()
    with torch.cuda.stream(stream):
        layers = OrderedDict(first=torch.nn.Linear(8, 8), slow=Slow(), last=torch.nn.Linear(8, 8))
        model, x = torch.nn.Sequential(layers).to("cuda"), torch.ones(4, 8, device="cuda")
        for _ in range(2):  # Loads the kernels, also those that add to a gradient.
            model(x).sum().backward()
        torch.cuda.synchronize()
        with recording(backends=["cuda"], sources=["torch"]) as run:
            model(x).sum().backward()
    expected_us = start.elapsed_time(end) * 1000
    slow = run["slow (backward)"]
    assert slow.device_us == pytest.approx(expected_us, rel=0.05)
    assert slow.duration_ns / 1000 < expected_us / 5
    for name in ("slow", "first (backward)", "last (backward)"):
        assert run[name].device_us < expected_us / 5


def test_a_forked_child_records_without_device_time():
    with recording(backends=["cuda"]) as run:
        child = multiprocessing.get_context("fork").Process(
            target=ps.annotate("child")(lambda: None)
        )
        child.start(), child.join()
    assert child.exitcode == 0 and run["child"].device_us is None


def test_a_child_can_start_cuda_after_its_parent_has_profiled():
    python("""
        import os, torch
        with ps.profile("run", backends=["cuda"]):
            with ps.annotate("parent"):
                pass
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
            else:
                assert torch.ones(1, device="cuda").item() == 1
    """)


def test_nvml_names_the_card_and_samples_it(torch):
    [card] = [line for line in ps.cuda_stubs().list_devices() if line.endswith("cuda:0")]
    assert str(torch.cuda.get_device_properties(0).uuid) in card
    with recording(backends=["cuda"]) as run:
        time.sleep(1)
    free, total = torch.cuda.mem_get_info()
    sampled = {c.name: c.value for c in run.trace.counters()}["cuda:0 memory MiB"]
    assert sampled == pytest.approx((total - free) / 2**20, abs=100)
