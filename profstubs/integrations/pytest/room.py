"""Growing the log between tests. Inside one, the recorder would call what the test has mocked."""

from __future__ import annotations

import os
import shutil

from profstubs.recorder.session import Session

_SLOTS = 32_768


def _file_functions() -> tuple[object, ...]:
    return open, os, os.open, os.stat, os.scandir, os.getpid, shutil.disk_usage


_REAL = _file_functions()


def make_room(session: Session) -> None:
    """It waits while a fixture that tests share has mocked the file system."""
    if _file_functions() == _REAL:
        for segments, lane in zip(session.segments, session.lanes, strict=True):
            if lane.segments or not lane.number:
                segments.reserve(_SLOTS)
