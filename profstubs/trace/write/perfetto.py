"""The two files for Perfetto, and whether its UI can hold one. `events.pxi` fills them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from profstubs.trace.analyse.keys import Condition
from profstubs.trace.analyse.passes import Walk
from profstubs.trace.read.recording import Recording
from profstubs.trace.write.encoding import Events, Json, Packets
from profstubs.trace.write.strictjson import dumps
from profstubs.trace.write.tracks import Tracks

UI_BYTES = 2 * 10**9
# The memory that Perfetto needs for each of these. docs/exports.md has the measurements.
_SLICE_BYTES, _SAMPLE_BYTES, _ARROW_BYTES = 320, 150, 250
_TIMES_FILE_SIZE = 1.5  # Before compression.


class Timeline:
    """Iterates once over the parts of a file. The caller compresses those of a .pftrace."""

    def __init__(
        self, recording: Recording, conditions: Sequence[Condition], format: type[Json | Packets]
    ) -> None:
        walk = Walk(recording, conditions)
        self._format = format(walk.reader)
        self._events = Events(walk, self._format, Tracks(recording, self._format))
        self._about = {"start_unix_ns": str(self._events.origin_ns), **recording.about()}

    def __iter__(self) -> Iterator[bytes]:
        if isinstance(self._format, Packets):
            facts = {name: dumps(value) for name, value in self._about.items()}
            self._format.add_facts(max(self._events.origin_ns, 0), facts)
            yield from self._events
            return
        yield f'{{"otherData":{dumps(self._about)},"displayTimeUnit":"ns","traceEvents":['.encode()
        yield next(self._events, b"")[1:]
        yield from self._events
        yield b"\n]}\n"

    def too_large(self) -> str | None:
        """What to tell the user afterwards, if the UI is likely to run out of memory."""
        events = self._events
        needed = (
            events.slices * _SLICE_BYTES
            + events.samples * _SAMPLE_BYTES
            + events.arrows * _ARROW_BYTES
            + events.size * _TIMES_FILE_SIZE
        )
        if needed <= UI_BYTES:
            return None
        count = events.slices + events.samples + events.arrows
        other = "; .pftrace needs somewhat less" if isinstance(self._format, Json) else ""
        return (
            f"the Perfetto UI would need about {needed / 1e9:.1f} GB for these "
            f"{count:,} events, and may have only {UI_BYTES / 1e9:.0f} GB: "
            f"narrow the export with --min-duration, --depth, --from/--to or --where{other}"
        )
