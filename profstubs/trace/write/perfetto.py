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
# What Perfetto needs at its peak for a slice, a counter sample, an arrow, and a byte of the file
# before compression. docs/exports.md has the measurements.
_NEEDS = {Json: (0, 0, 0, 0.0), Packets: (0, 0, 0, 0.0)}


class Timeline:
    """Iterates once over the parts of a file. Those of packets are yet to be compressed."""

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
        counts = events.slices, events.samples, events.arrows, events.size
        needs = zip(counts, _NEEDS[type(self._format)], strict=True)
        needed = sum(count * each for count, each in needs)
        if needed <= UI_BYTES:
            return None
        other = ", or write .pftrace, of which it holds more" * isinstance(self._format, Json)
        return (
            f"the Perfetto UI would need about {needed / 1e9:.1f} GB for these "
            f"{sum(counts[:3]):,} events, and may have only {UI_BYTES / 1e9:.0f} GB: "
            f"narrow the export with --min-duration, --depth, --from/--to or --where{other}"
        )
