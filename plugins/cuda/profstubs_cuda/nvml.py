"""The cards, and their gauges. NVML orders cards its own way, so they are matched by UUID."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from profstubs_cuda import driver

_GAUGES: dict[str, Callable[[Any], float]] = {
    "utilisation %": lambda card: pynvml.nvmlDeviceGetUtilizationRates(card).gpu,
    "memory MiB": lambda card: pynvml.nvmlDeviceGetMemoryInfo(card).used / 2**20,
    "power W": lambda card: pynvml.nvmlDeviceGetPowerUsage(card) / 1000,
    "SM clock MHz": lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM),
    "memory clock MHz": lambda card: pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_MEM),
}


@cache
def _started_in(pid: int) -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


def list_devices() -> list[str]:
    if not _started_in(os.getpid()):
        return []
    ordinals = {driver.device_uuid(i): i for i in driver.ordinals()}
    lines = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            name, uuid = pynvml.nvmlDeviceGetName(card), pynvml.nvmlDeviceGetUUID(card)
            lines.append(
                f"{name}, {uuid}" + (f", cuda:{ordinals[uuid]}" if uuid in ordinals else "")
            )
        except pynvml.NVMLError as error:
            lines.append(f"NVML's card {index} does not answer: {error}")
    return lines


def read_counters(ordinals: Iterable[int]) -> dict[str, float]:
    counters = {}
    for ordinal in ordinals if _started_in(os.getpid()) else ():
        with suppress(pynvml.NVMLError):
            card = pynvml.nvmlDeviceGetHandleByUUID(driver.device_uuid(ordinal))
            for name, read in _GAUGES.items():
                with suppress(pynvml.NVMLError):  # Not every card has every gauge.
                    counters[f"cuda:{ordinal} {name}"] = float(read(card))
    return counters
