"""The one place where the Python layers are plugged into the compiled core, at import."""

from __future__ import annotations

import os
import sys

from profstubs._core import hot
from profstubs.annotating import torchcompile, values
from profstubs.backend import autoload, registry, routing
from profstubs.context import carrying, modes, scopes
from profstubs.sources import registry as sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _on_first_call(module: str, name: str) -> Callable[..., Any]:
    """A hook that imports its module on first use. Such modules are slow and often not needed."""

    def load_and_call(*args: Any, **kwargs: Any) -> Any:
        __import__(module)
        function = getattr(sys.modules[module], name)
        setattr(hot.hooks, name, function)
        return function(*args, **kwargs)

    return load_and_call


def connect() -> None:
    """Install the core's hooks, then join any recording and start the requested sources."""
    hooks = hot.hooks
    hooks.route = routing.route
    hooks.check_keys = routing.check_keys
    hooks.describe = values.describe
    hooks.locate = scopes.locate
    hooks.unused_mode_hook = modes.Mode.on_end
    hooks.wrap = carrying.wrap_any
    hooks.decorate = _on_first_call("profstubs.annotating.decorators", "decorate")
    hooks.call_hidden = _on_first_call("profstubs.annotating.wrappers", "call_hidden")
    hooks.unstarted_in = _on_first_call("profstubs.annotating.wrappers", "unstarted_in")
    hooks.monitor = _on_first_call("profstubs.annotating.monitoring", "monitor")
    hooks.follow = _on_first_call("profstubs.annotating.monitoring", "follow")
    hooks.reduce_state = _on_first_call("profstubs.recorder.pickling", "reduce_state")
    hooks.answer = _on_first_call("profstubs.recorder.session", "answer")
    hooks.fail_source = sources.set_aside
    hooks.replace_functions = sources.replace

    registry.on_change.append(routing.refresh)
    routing.refresh()
    torchcompile.prepare()
    autoload.prepare()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=carrying.start_workers_empty)

    # Read the environment first: once the source `functions` runs, it would trace these calls.
    recording = os.getenv("PROFSTUBS_RECORDING")
    wanted, chosen = os.getenv("PROFSTUBS_SOURCES", ""), os.getenv("PROFSTUBS_FUNCTIONS", "")
    if recording:
        from profstubs.recorder.session import join

        join(recording)
    _accept_invitations()
    sources.request("environment", sources.split(wanted), sources.split(chosen, lower=False))


def _accept_invitations() -> None:
    """Let `profstubs attach` find this process, and accept an invitation that is waiting."""
    hot.hang_doorbell()
    kin = (os.getpid(), os.getppid(), os.getpgrp()) if sys.platform == "linux" else ()
    if any(os.path.islink(f"{hot.NOTE_PREFIX}{pid}") for pid in kin):
        from profstubs.recorder import ringing, session

        if invitation := ringing.find_note():
            session.join(*invitation)
