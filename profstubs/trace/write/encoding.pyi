from collections.abc import Iterator

from profstubs.trace.analyse.passes import Block, Walk
from profstubs.trace.read.reading import Reader
from profstubs.trace.write.perfetto import Tracks

REMEMBERED_LANES: int

class Events(Iterator[bytes]):
    origin_ns: int
    def __init__(self, walk: Walk, tracks: Tracks) -> None: ...
    def __next__(self) -> bytes: ...

class Columns:
    def __init__(self, reader: Reader) -> None: ...
    def encode(self, block: Block) -> dict[str, list[bytes | None]]: ...
