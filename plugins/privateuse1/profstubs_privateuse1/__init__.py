"""Custom devices: OpenCL queues, and PyTorch-style device modules."""

import sys
from importlib import import_module

import profstubs
from profstubs_privateuse1.device_module import DeviceModuleStubs
from profstubs_privateuse1.opencl import OpenCLStubs, queue_on_each_device

__all__ = ["DeviceModuleStubs", "OpenCLStubs"]


@profstubs.hookimpl
def profstubs_register_backends() -> str | None:
    """Register PyTorch's PrivateUse1 device, once the program has imported its extension."""
    torch = sys.modules.get("torch")
    get_name = getattr(getattr(torch, "_C", None), "_get_privateuse1_backend_name", None)
    module = get_name and vars(torch).get(get_name())
    if get_name is None or module is None:
        return (
            "It has no device yet: import PyTorch with a PrivateUse1 extension, or call "
            "register_privateuse1_methods() with OpenCLStubs or DeviceModuleStubs."
        )
    profstubs.register_privateuse1_methods(DeviceModuleStubs(module, get_name()))
    return None


@profstubs.hookimpl
def profstubs_prepare_check() -> None:
    """Do what a program would: import PyTorch's device extension, or else open OpenCL's devices."""
    from importlib.metadata import entry_points

    if entry_points(group="torch.backends"):  # PyTorch imports these by itself.
        import_module("torch")
    if profstubs_register_backends() is not None and (queues := queue_on_each_device()):
        profstubs.register_privateuse1_methods(OpenCLStubs(*queues))
