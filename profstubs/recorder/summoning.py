"""Making another process run summons.py, by whichever means its version of Python has."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "summons.py")
_MOST_DELIVERIES = 20

if sys.version_info >= (3, 14):
    _PAUSE_SECONDS = 1.0  # A second script would run in the middle of the first one's imports.

    def _deliver(pid: int) -> bool:
        sys.remote_exec(pid, _SCRIPT)
        return True

    def _is_our_python(pid: int) -> bool:
        return os.path.samefile(f"/proc/{pid}/exe", "/proc/self/exe")

else:
    from profstubs.recorder import pendingcalls

    _PAUSE_SECONDS = 0.0
    _is_our_python = pendingcalls.can_reach

    def _deliver(pid: int) -> bool:
        return pendingcalls.run(pid, _SCRIPT)


class Summons:
    """Sends the script to one process, repeatedly if need be.

    The script does nothing if it runs at a bad moment, or if profstubs cannot be imported there.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._next_time = 0.0
        self.deliveries = 0

    def _sees_script(self) -> bool:
        return os.path.exists(f"/proc/{self._pid}/root{_SCRIPT}")

    def is_possible(self, has_sources: bool) -> bool:
        """Whether the process can be made to import profstubs. May send the script to find out."""
        with suppress(OSError):
            if has_sources and self._sees_script() and _is_our_python(self._pid):
                return True
        # sys.remote_exec also reaches other builds of this version.
        if sys.version_info >= (3, 14):
            self.send()
        return self.deliveries > 0

    def send(self) -> None:
        """Send the script, if it is time to. Call this until the process has answered."""
        is_due = self.deliveries < _MOST_DELIVERIES and time.monotonic() >= self._next_time
        with suppress(RuntimeError, OSError):
            if is_due and self._sees_script() and _deliver(self._pid):
                self.deliveries += 1
                self._next_time = time.monotonic() + _PAUSE_SECONDS
