"""The cards, and their gauges. NVML orders cards its own way, so they are matched by UUID."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from profstubs_cuda import driver
from profstubs_cuda.warning import warn_once

_Gauges = dict[str, Callable[[Any], float]]

_UTILISATION: _Gauges = {
    "utilisation %": lambda card: pynvml.nvmlDeviceGetUtilizationRates(card).gpu,
}
_MEMORY: _Gauges = {
    # The first version of this call counts what the driver has reserved for itself too.
    "memory MiB": lambda it: pynvml.nvmlDeviceGetMemoryInfo(it, pynvml.nvmlMemory_v2).used / 2**20,
}
_SHARED_BY_INSTANCES: _Gauges = {
    "power W": lambda card: pynvml.nvmlDeviceGetPowerUsage(card) / 1000,
    "SM clock MHz": lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
    "memory clock MHz": lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
}


@cache
def _failure_to_start(pid: int) -> str | None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return str(error)
    return None


def driver_version() -> str | None:
    return None if _failure_to_start(os.getpid()) else str(pynvml.nvmlSystemGetDriverVersion())


def _with_instances(card: Any) -> Iterator[Any]:
    yield card
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
            with suppress(pynvml.NVMLError):  # Not every place is taken.
                yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)


def list_devices() -> list[str]:
    if _failure_to_start(os.getpid()):
        return []
    ordinals = {driver.device_uuid(i): f", cuda:{i}" for i in driver.ordinals()}
    lines = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            for device in _with_instances(pynvml.nvmlDeviceGetHandleByIndex(index)):
                name, uuid = pynvml.nvmlDeviceGetName(device), pynvml.nvmlDeviceGetUUID(device)
                lines.append(f"{name}, {uuid}{ordinals.get(uuid.partition('-')[2], '')}")
        except pynvml.NVMLError as error:
            lines.append(f"NVML's card {index} does not answer: {error}")
    return lines


def _read(gauges: _Gauges, device: Any, prefix: str) -> dict[str, float]:
    values = {}
    for name, read in gauges.items():
        with suppress(pynvml.NVMLError):  # Not every card has every gauge.
            values[f"{prefix} {name}"] = float(read(device))
    return values


def _read_device(label: str, uuid: str) -> dict[str, float]:
    with suppress(pynvml.NVMLError):
        card = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        return _read(_UTILISATION | _MEMORY | _SHARED_BY_INSTANCES, card, label)
    instance = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
    warn_once(f"{label} is a MIG instance, for which NVML has no utilisation")
    values = _read(_MEMORY, instance, label)
    with suppress(pynvml.NVMLError):
        card = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance)
        values |= _read(_SHARED_BY_INSTANCES, card, f"{label} whole card's")
    return values


def read_counters(ordinals: Iterable[int]) -> dict[str, float]:
    counters: dict[str, float] = {}
    for ordinal in ordinals:
        label, values, failure = f"cuda:{ordinal}", {}, _failure_to_start(os.getpid())
        try:
            values = {} if failure else _read_device(label, driver.device_uuid(ordinal))
        except pynvml.NVMLError as error:
            failure = str(error)
        if not values:
            warn_once(f"{label} has no counters. NVML says: {failure or 'Not Supported'}")
        counters |= values
    return counters
