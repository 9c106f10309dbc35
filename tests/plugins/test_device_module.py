import types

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
    done = cli(
        "run", "-o", "run", "--backend", "PrivateUse1", program, env={"PYTHONPATH": ROOT / "tests"}
    )
    assert Recorded("run")["kernel"].device_us == pytest.approx(30_000)
    assert "Device time is on npu:0 (Toy 9)." in done.stderr
