"""Growing the log between tests.

To grow it inside a test, the recorder would call file functions that the test may have mocked. The
test would see those calls, and its ranges would be dropped.
"""

from __future__ import annotations

import os
import shutil

from profstubs.recorder.session import Session

_SLOTS = 32_768


def _file_functions() -> tuple[object, ...]:
    return open, os, os.stat, os.scandir, os.getpid, shutil.disk_usage


_REAL = _file_functions()


def make_room(session: Session) -> None:
    """Does nothing while a shared fixture still has the file functions mocked."""
    if _file_functions() == _REAL:
        for segments, lane in zip(session.segments, session.lanes, strict=True):
            if lane.segments or not lane.number:
                segments.reserve(_SLOTS)
