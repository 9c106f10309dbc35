"""Having another process run summons.py, by whichever means its Python has."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "summons.py")


def _sees_script(pid: int) -> bool:
    return os.path.exists(f"/proc/{pid}/root{_SCRIPT}")


if sys.version_info >= (3, 14):

    def summon(pid: int) -> bool:
        """Returns whether a summons was delivered."""
        if _sees_script(pid):
            with suppress(RuntimeError, OSError):
                sys.remote_exec(pid, _SCRIPT)
                return True
        return False

    def prepare(pid: int, has_sources: bool) -> bool:
        """Whether a process without profstubs can be reached. Only trying tells."""
        return summon(pid)

else:

    def summon(pid: int) -> bool:
        from profstubs.recorder import pendingcalls

        with suppress(OSError):
            return _sees_script(pid) and pendingcalls.run(pid, _SCRIPT)
        return False

    def prepare(pid: int, has_sources: bool) -> bool:
        """A process without profstubs has no ranges but a source's, so only then is it touched."""
        from profstubs.recorder import pendingcalls

        with suppress(OSError):
            return has_sources and _sees_script(pid) and pendingcalls.can_reach(pid)
        return False
