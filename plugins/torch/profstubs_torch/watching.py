"""Keeping the wrappers of forward and backward installed while any labeller is active."""

from __future__ import annotations

import os
import threading

from profstubs_torch import backward, forward, internals, labels, timeline
from profstubs_torch.labels import Labeller

_lock = threading.RLock()


def add(labeller: Labeller, *, overrides_others: bool) -> None:
    with _lock:
        others = labels.labellers
        labels.set_labellers(*((labeller, *others) if overrides_others else (*others, labeller)))
        internals.module_call.apply(forward.call_module)
        internals.run_backward.apply(backward.run_backward)


def remove(labeller: Labeller) -> None:
    with _lock:
        labels.set_labellers(*(other for other in labels.labellers if other is not labeller))
        labeller.drop_labels()
        if not labels.labellers:
            internals.module_call.undo()
            internals.run_backward.undo()
            timeline.forget_all()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
