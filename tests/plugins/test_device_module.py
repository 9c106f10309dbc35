import json
import os
import sys
import time
import types
from pathlib import Path

import pytest

import profstubs as ps
from profstubs.testing import Conformance, listening
from profstubs_privateuse1 import DeviceModuleStubs
from support import ROOT, Recorded, cli, device_module, recording, script


class TestDeviceModule(Conformance):
    def make_stubs(self):
        return DeviceModuleStubs(device_module)

    def queue_work(self, stubs):
        device_module.launch(120)


def test_the_device_is_not_started_for_the_program(monkeypatch):
    monkeypatch.setattr(device_module, "running", False)
    with (
        listening(DeviceModuleStubs(device_module)),
        recording() as run,
        ps.Synchronize(),
        ps.annotate("x"),
    ):
        pass
    assert run["x"].device_us is None


def test_a_module_without_events_says_what_it_lacks():
    stubs = DeviceModuleStubs(types.ModuleType("torch.npu"))
    assert not stubs.enabled() and stubs.disabled_reason().startswith("The npu module lacks Event")


def test_mps_is_refused_with_what_to_do_instead():
    reason = DeviceModuleStubs(pytest.importorskip("torch").mps).disabled_reason()
    assert "torch.mps.synchronize()" in reason and "upgrade" not in reason


def test_npus_queue_of_launches_is_emptied_a_few_times_a_second_and_not_at_each_range():
    with listening(DeviceModuleStubs(device_module, "npu")), recording() as run:
        before, start = device_module.drains, time.monotonic()
        for _ in range(500):
            with ps.annotate("step"):
                time.sleep(0.0003)
        assert device_module.drains - before <= 1 + 4 * (time.monotonic() - start)
    assert None not in [r.device_us for r in run.ranges]


def test_synchronize_waits_for_the_stream_and_not_for_the_device():
    before = device_module.device_waits
    with listening(DeviceModuleStubs(device_module)), recording() as run:
        with ps.Synchronize(), ps.annotate("step"):
            device_module.launch(20)
    assert run["step"].duration_ns >= 20e6 and device_module.device_waits == before


def test_a_busy_stream_does_not_delay_the_times_of_another(monkeypatch):
    with listening(DeviceModuleStubs(device_module)), ps.profile("run"):
        for stream_id, ms in [(1, 500), (2, 0)]:
            monkeypatch.setattr(device_module, "streams", [device_module.Stream(stream_id)] * 2)
            time.sleep(0.002)
            with ps.annotate("step"):
                device_module.launch(ms)
        assert [r.device_us is not None for r in ps.load("run").ranges()] == [False, True]


def test_the_check_imports_pytorch_for_its_extension_and_fills_a_tensor_on_each_device():
    Path("toy-1.dist-info").mkdir()
    Path("toy-1.dist-info/METADATA").write_text("Name: toy\nVersion: 1\n")
    Path("toy-1.dist-info/entry_points.txt").write_text("[torch.backends]\ntoy = toy:load\n")
    script(
        f"""
        import sys, types
        npu = sys.modules["npu"] = types.ModuleType("npu")
        exec(open({device_module.__file__!r}).read(), vars(npu))
        npu.running, __version__ = False, "9.9"
        _C = types.SimpleNamespace(_get_privateuse1_backend_name=lambda: "npu")

        def empty(size, device):
            assert device == f"npu:{{npu.current_device()}}"
            return types.SimpleNamespace(fill_=lambda value: npu.launch(10))
        """,
        "torch.py",
    )
    [found] = json.loads(cli("doctor", "--check", "privateuse1", "--json").stdout)["backends"]
    assert [each["device"] for each in found["timings"]] == ["npu:0 (Toy 9)", "npu:1 (Toy 9)"]
    assert found["versions"]["torch"] == "9.9"


def test_pytorchs_privateuse1_device_is_picked_up_by_itself():
    pytest.importorskip("torch")
    program = script("""
        with ps.annotate("imports"):
            import torch
            from support import device_module
            torch.utils.rename_privateuse1_backend("npu")
            torch._register_device_module("npu", device_module)
        torch.npu.launch(200)
        with ps.annotate("kernel"):
            torch.npu.launch(30)
    """)
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    done = cli("run", "-o", "run", "--backend", "PrivateUse1", program, env={"PYTHONPATH": path})
    assert Recorded("run")["kernel"].device_us == pytest.approx(30_000)
    assert "Device time is on npu:0 (Toy 9)." in done.stderr
