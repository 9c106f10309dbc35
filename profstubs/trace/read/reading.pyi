from collections.abc import Callable, Iterable
from typing import NamedTuple

from profstubs._core.text import Value
from profstubs.trace.read.recording import Recording
from profstubs.trace.read.segments import Segment

DAMAGED: str

def with_domain(name: str, domain: str | None) -> str: ...

class Origin(NamedTuple):
    """Of a range that a source has made. The last three are a function's."""

    source: str
    module: str | None
    line: str | None
    is_own: bool

class Index:
    has_functions: bool
    has_skips: bool
    first_ns: int | None
    retired: set[int]
    costs_ns: dict[str, int]
    ranges: int
    nodes: int
    def __init__(self, segments: Iterable[Segment]) -> None: ...
    def place_in_time(self, horizon_ns: int | None, gaps: Iterable[Iterable[int]]) -> None: ...

class Scan:
    def __init__(self, index: Index, recording: Recording) -> None: ...
    def run(self, progress: Callable[[int, int], object]) -> list[str]: ...

class Reader:
    names: list[str]
    origins: dict[int, Origin]
    domains: dict[int, str]
    def __init__(self, index: Index) -> None: ...
    def label(self, title: int) -> str: ...
    def scope(self, position: int, longest: float) -> str: ...
    def info_of(self, position: int) -> dict[str, Value]: ...
