"""The types of backlog.pyx."""

from typing import final

from profstubs._core.hot import Log
from profstubs.backend.registry import Backend
from profstubs.backend.stubs import Event

MAX_WAITING: int

@final
class Backlog:
    is_closed: bool
    def __init__(self, backend: Backend, log: Log) -> None: ...
    def read_done(self) -> None: ...
    def drain(self, patience_seconds: float | None = None) -> None: ...

@final
class Timer:
    def __init__(self, backlogs: list[Backlog]) -> None: ...
    def start(self) -> list[Event | None]: ...
    def stop(self, events: list[Event | None], address: int, /) -> None: ...
