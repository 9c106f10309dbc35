"""The files of one lane: beginning a segment, growing it, and going on to the next."""

from __future__ import annotations

import errno
import multiprocessing.process
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs._core.logformat import SLOT_BYTES, Cause
from profstubs._core.text import Value, describe_error
from profstubs.errors import raise_if_signalled, warn_once
from profstubs.recorder import files, identity
from profstubs.recorder.control import Recording
from profstubs.recorder.space import NoRoomError, Space

_LEAST_STEP_BYTES = 16 * 1024
_MOST_STEP_BYTES = 1024 * 1024
_MOST_CARRIED_BYTES = fmt.SEGMENT_BYTES // 4
_SPARE_AT_EXIT_SLOTS = 128
_FEW_SLOTS = 500
_ZEROS = bytes(2 * _MOST_STEP_BYTES)  # It is never written to, so it takes no real memory.
_CAUSES = {
    errno.EMFILE: Cause.NO_DESCRIPTORS,
    errno.ENFILE: Cause.NO_DESCRIPTORS,
    errno.ENOSPC: Cause.DISK_FULL,
    errno.EDQUOT: Cause.DISK_FULL,
}
_FINAL_CAUSES = (Cause.MAX_BYTES, Cause.DEFAULT_LIMIT, Cause.FAULTED)


@contextmanager
def _ignoring_failure() -> Iterator[None]:
    """For a step that the recording can do without."""
    try:
        yield
    except Exception as error:
        raise_if_signalled(error)


class Segments:
    """A file is made at the first write, so a process that records nothing leaves none.

    The methods run inside the program's ranges, where a test may have mocked any function that they
    call. So no exception leaves them, except one that a signal handler has raised.

    A signal handler or a finalizer may call a method while another is running. So only the lane
    knows which segment is open, and it refuses a change that was meant for an earlier one.
    """

    def __init__(
        self, log: hot.Log, lane: hot.Lane, control: Recording, on_use: Callable[[], None]
    ) -> None:
        self._log, self._lane, self._control, self._on_use = log, lane, control, on_use
        self._space = Space(control)
        self._stem = os.path.join(control.folder, f"{os.getpid()}-{log.token:016x}-{lane.number}")
        self._lock = threading.RLock()
        self._facts: dict[str, tuple[int | None, Value]] = {}
        self._carried_slots = 0
        lane.files, lane.carries = self, self._space.is_ring

    def _path(self, serial: int) -> str:
        # It calls nothing that could be mocked: `open` would take a mock for descriptor 1.
        return f"{self._stem}-{serial}{fmt.SEGMENT_SUFFIX}"

    @contextmanager
    def _dropping_on_failure(self) -> Iterator[None]:
        """If the block fails, the lane counts records instead of writing them."""
        try:
            yield
        except NoRoomError as error:
            self.give_up(error.cause)
        except BaseException as error:
            self._space.doubt_total()
            if not isinstance(error, Exception):
                raise
            raise_if_signalled(error)
            if isinstance(error, OSError) and isinstance(error.errno, int):
                self.give_up(_CAUSES.get(error.errno, Cause.REFUSED), error.errno)
            else:
                self.give_up(Cause.REFUSED, detail=f" ({describe_error(error)})")

    def give_up(self, cause: int, error_number: int = 0, detail: str = "") -> None:
        self._lane.set_cause(cause, error_number if cause == Cause.REFUSED else 0)
        with _ignoring_failure():  # To show a warning, Python reads a source file.
            warn_once(
                f"recording to {self._control.folder} stopped"
                f"{'' if cause in _FINAL_CAUSES else ' for now'}, as "
                f"{fmt.explain(cause, error_number)}{detail}. What is dropped is counted."
            )

    def retry(self) -> None:
        lane = self._lane
        with _ignoring_failure():
            if lane.cause not in _FINAL_CAUSES and os.path.exists(self._control.path):
                # It goes on in a new segment, so that a segment's drops follow its last range.
                lane.roll_at = 0
                lane.set_cause(-1)

    def roll(self) -> None:
        """Close the open segment, if there is one, and begin the next."""
        lane = self._lane
        with _ignoring_failure():
            self._on_use()
        with self._lock, self._dropping_on_failure():
            sequence, last = lane.segments, lane.serial
            if self._log.closed or lane.count < lane.roll_at:
                return
            size = lane.wanted_slots * SLOT_BYTES
            # A lane that has filled one segment is likely to fill the next.
            step = min(lane.count * SLOT_BYTES, self._space.segment_bytes, _MOST_STEP_BYTES)
            try:
                size = self._space.grant(size, size + step, lane)
            except NoRoomError:
                # A flight recorder can delete only closed segments, so it closes a large one even
                # when the folder is full.
                if not (self._space.is_ring and lane.count * SLOT_BYTES > 2 * size):
                    raise
            if (last_count := self._begin(sequence, size)) is None:
                return
            self._trim(last, last_count)
        most_slots = min(self._space.limit_bytes // 16, _MOST_CARRIED_BYTES) // SLOT_BYTES
        lane.carry_over(most_slots)
        self._carried_slots = min(lane.count, most_slots)
        self._plan()
        self.write_facts()

    def _roll_at(self) -> int:
        """The count of slots that ends a segment. The copies of open ranges fill at most half."""
        return max(self._space.segment_bytes // SLOT_BYTES, 2 * self._carried_slots)

    def _plan(self) -> None:
        if self._lane.serial is not None:
            self._lane.roll_at = self._roll_at()

    def _begin(self, sequence: int, size: int) -> int | None:
        """Make a segment and switch to it. Returns the last one's count, or None if refused."""
        log, lane = self._log, self._lane
        serial = lane.new_serial()
        header = fmt.Header(
            os.getpid(),
            log.token,
            log.recording,
            hot.wall_offset_ns(),
            identity.clock_id(),
            serial,
            lane.number,
            sequence,
            hot.monotonic_ns(),
        )
        last_count, least = None, fmt.HEADER_BYTES // SLOT_BYTES
        try:
            with open(self._path(serial), "x+b", opener=files.owner_only) as file:
                memory = files.hold(file, fmt.SEGMENT_BYTES)
                file.write(fmt.pack_header(header))
                file.write(memoryview(_ZEROS)[: size - fmt.HEADER_BYTES])
            last_count = lane.switch(sequence, memory, self._capacity(size, least), self._roll_at())
            self._space.add(0 if last_count is None else size)
        finally:
            if last_count is None and lane.serial != serial:
                with suppress(FileNotFoundError):
                    os.remove(self._path(serial))
        return last_count

    def grow(self, slots: int) -> None:
        """Make room for that many more slots, or else start dropping records."""
        lane = self._lane
        with self._lock, self._dropping_on_failure():
            serial, capacity = lane.serial, lane.capacity
            if serial is None or lane.count + slots <= capacity:
                return
            try:
                size = self._extend(self._path(serial), capacity, lane.count + slots)
            except (NoRoomError, FileNotFoundError):
                if (lane.serial, lane.capacity) != (serial, capacity):
                    return  # The error is about a segment that has since been closed or grown.
                raise
            lane.resize(serial, self._capacity(size, lane.count + slots))
        if self._space.is_ring:
            self._plan()
        self.write_facts()

    def reserve(self, slots: int) -> None:
        """Grow or roll now, so that this many slots can be written without touching a file."""
        lane = self._lane
        if self._log.closed or lane.cause >= 0:
            return
        if lane.count + slots >= lane.roll_at:
            lane.roll_at = 0
            self.roll()
        if lane.count + slots > lane.capacity:
            self.grow(slots)

    def _extend(self, path: str, present_slots: int, least_slots: int) -> int:
        """Append zeros until the file holds at least `least_slots`. Returns its size in bytes."""
        with FileIO(path, "a", opener=files.existing_only) as file:
            if file.tell() < present_slots * SLOT_BYTES:
                raise NoRoomError(Cause.FAULTED)
            if (least := least_slots * SLOT_BYTES - file.tell()) > 0:
                # Real zeros, not a hole: a store into a hole faults if the disk is full.
                step = self._space.grant(least, max(self._step(file.tell()), least), self._lane)
                self._space.add(file.write(memoryview(_ZEROS)[:step]))
            return min(file.tell(), fmt.SEGMENT_BYTES)

    def _capacity(self, size: int, least_slots: int) -> int:
        """How many of a file's slots the lane may use.

        A spawned worker has no name until it has imported the main module. Until then it gets few
        slots, so that `grow` is soon called again and writes the name.
        """
        importing = hasattr(multiprocessing.process.current_process(), "_inheriting")
        most = least_slots if importing and least_slots < _FEW_SLOTS else size // SLOT_BYTES
        return min(size // SLOT_BYTES, most)

    def _step(self, size: int) -> int:
        lane = self._lane
        step = _MOST_STEP_BYTES if lane.segments > 1 else max(size // 4, _LEAST_STEP_BYTES)
        rest = (lane.roll_at + lane.wanted_slots) * SLOT_BYTES - size
        most = self._space.segment_bytes
        return min(step, _MOST_STEP_BYTES, rest if rest > 0 else most // 4, most)

    def write_facts(self) -> None:
        """It is repeated at each growth, as a worker learns its name only after it has begun."""
        facts: dict[str, Value] = {}
        with _ignoring_failure():
            facts = identity.process_facts()
        key = f"not carried in lane {self._lane.number}"
        if self._lane.not_carried or key in self._facts:
            facts[key] = self._lane.not_carried
        for key, value in facts.items():
            fact = self._lane.serial, value
            if fact[0] is not None and self._facts.get(key) != fact:
                self._facts[key] = fact
                with _ignoring_failure():
                    self._lane.write_fact(key, value)
        self._lane.write_retired()

    def _trim(self, serial: int | None, slots: int | None) -> None:
        """Give back the unused end of a file."""
        if serial is not None and slots:
            with _ignoring_failure():
                path = self._path(serial)
                if (unused := os.stat(path).st_size - slots * SLOT_BYTES) > 0:
                    os.truncate(path, slots * SLOT_BYTES)
                    self._space.add(-unused)

    def flush(self) -> None:
        """The process is ending. Finalizers may record a little more."""
        self.write_facts()
        lane = self._lane
        with self._lock:
            if (serial := lane.serial) is not None:
                capacity = min(lane.capacity, lane.count + _SPARE_AT_EXIT_SLOTS)
                self._trim(serial, lane.resize(serial, capacity))

    def close(self) -> None:
        with self._lock:
            serial = self._lane.serial
            self._trim(serial, self._lane.close())
