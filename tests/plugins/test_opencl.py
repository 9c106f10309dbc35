"""A real asynchronous device: OpenCL on PoCL."""

import json
import os

import pytest

import profstubs as ps
from profstubs.testing import Conformance, listening
from profstubs_privateuse1 import OpenCLStubs
from support import Recorded, cli, recording, script

os.environ.setdefault("POCL_DEVICES", "pthread pthread")
cl = pytest.importorskip("pyopencl")
try:
    DEVICES = next(p for p in cl.get_platforms() if "Portable" in p.name).get_devices()
except (cl.Error, StopIteration):
    pytest.skip("PoCL is not installed: run `make tools`", allow_module_level=True)

SPIN = """kernel void spin(global float *out) {
    float x = out[0];
    for (int i = 0; i < 200000000; i++) x = x * 1.0000001f + 0.5f;
    out[0] = x;
}"""
PROFILING = cl.command_queue_properties.PROFILING_ENABLE


@pytest.fixture(scope="module")
def spin():
    context = cl.Context(DEVICES)
    queues = [cl.CommandQueue(context, device, PROFILING) for device in DEVICES]
    kernel, out = (
        cl.Program(context, SPIN).build().spin,
        cl.Buffer(context, cl.mem_flags.READ_WRITE, 4),
    )

    def launch(device=0):
        return kernel(queues[device], (1,), None, out)

    launch(0).wait(), launch(1).wait()
    launch.queues = queues
    return launch


class TestOpenCL(Conformance):
    @pytest.fixture(autouse=True)
    def _device(self, spin):
        self.spin = spin

    def make_stubs(self):
        return OpenCLStubs(*self.spin.queues)

    def queue_work(self, stubs):
        self.spin()


@pytest.mark.parametrize("device", [0, 1])
def test_device_time_is_opencls_own_while_the_host_does_not_wait(spin, device):
    with (
        listening(OpenCLStubs(*spin.queues)) as stubs,
        recording() as run,
        stubs.use(spin.queues[device]),
        ps.annotate("kernel"),
    ):
        event = spin(device)
    kernel, own_us = run["kernel"], (event.profile.end - event.profile.start) / 1000
    assert kernel.device_us == pytest.approx(own_us, rel=0.05)
    assert kernel.duration_ns / 1000 < own_us / 5
    assert kernel.device == f"{DEVICES[device].name.strip()} (queue {device})"
    assert DEVICES[device].name.split()[0] in run.trace.summary(width=200)


def test_a_queue_that_cannot_be_timed_is_refused(spin):
    with pytest.raises(ValueError, match="PROFILING_ENABLE"):
        OpenCLStubs(cl.CommandQueue(spin.queues[0].context))


def test_run_can_name_a_backend_that_the_program_registers_later():
    program = script("""
        import pyopencl as cl, profstubs_privateuse1
        with ps.annotate("before"):
            context = cl.Context(cl.get_platforms()[0].get_devices())
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            queue = cl.CommandQueue(context, properties=profiling)
            ps.register_privateuse1_methods(profstubs_privateuse1.OpenCLStubs(queue))
        with ps.annotate("after"):
            pass
    """)
    assert (
        "no range reached"
        not in cli("run", "-o", "run", "--backend", "privateuse1", program).stderr
    )
    assert [r.device_us is not None for r in Recorded("run").ranges] == [False, True]
    never = cli("run", "--backend", "privateuse1", script("ps.mark('m')"))
    assert never.stderr.count("no range reached backend 'privateuse1'") == 1


def test_the_check_times_work_on_each_device():
    [found] = json.loads(cli("doctor", "--check", "privateuse1", "--json").stdout)["backends"]
    assert found["versions"]["pyopencl"] == cl.VERSION_TEXT
    ours = [each for each in found["timings"] if DEVICES[0].name.strip() in each["device"]]
    assert [each["work"] for each in ours] == ["work"] * len(DEVICES)


def test_the_check_says_so_if_there_is_no_platform(tmp_path):
    done = cli("doctor", "--check", "privateuse1", env={"OCL_ICD_VENDORS": tmp_path}, status=1)
    assert "It has no device yet" in done.stdout
