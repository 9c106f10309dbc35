"""Telling the other ranks of this job from an earlier run that used the same folder."""

from __future__ import annotations

import os
import sys
import zlib
from typing import Any, NamedTuple

from profstubs.recorder import identity

_TORCH_RANKS = ("RANK", "LOCAL_RANK")
_RANKS = (*_TORCH_RANKS, "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK")
_MEMBER = (*_RANKS, "NODE_RANK")
_JOB = (
    "TORCHELASTIC_RUN_ID",
    "MASTER_ADDR",
    "MASTER_PORT",
    "WORLD_SIZE",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "PMIX_NAMESPACE",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
)


class Job(NamedTuple):
    key: str
    member: str
    is_unique: bool
    """Whether `key` is certain to differ from that of any other run."""
    attempt: int = 0
    """How often its launcher has restarted the job."""


def this_job() -> Job | None:
    """The job that this process is part of.

    None unless it is a rank or a multiprocessing worker.
    """
    processes: Any = sys.modules.get("multiprocessing.process")
    is_worker = processes is not None and processes.current_process().name != "MainProcess"
    if any(map(os.getenv, _TORCH_RANKS if is_worker else _RANKS)):
        key, member = (repr([os.getenv(name) for name in names]) for names in (_JOB, _MEMBER))
        restarts = os.getenv("TORCHELASTIC_RESTART_COUNT", "")
        attempt = int(restarts) if restarts.isdecimal() else 0
        return Job(_digest(key.encode(errors="replace")), member, False, attempt)
    if is_worker:  # A program and all its workers share one random authkey.
        family = _digest(processes.current_process().authkey)
        return Job(family, f"{identity.clock_id()} {os.getpid()}", True)
    return None


def _digest(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"
