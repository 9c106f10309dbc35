"""What `sys.remote_exec` does, for Python 3.11 to 3.13: having another process run a script.

This writes a call of `PyRun_SimpleString(text)` into the interpreter's queue of pending calls,
through /proc/PID/mem. The target must run the same binary as this process, so that its addresses
differ from ours only by where the binary was loaded.

The target is not stopped, and we cannot take the queue's lock. So:

- The call goes at the front of the queue, into the slot that the target would fill last.
- If the target uses the queue itself, we leave it alone. On 3.12 and 3.13 we use a queue that no
  public function reaches.
- Each word that the target may be reading is changed by a single write, and the call becomes
  visible only once it is complete. So this command can be killed safely at any point.
"""

from __future__ import annotations

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from profstubs._core import pending
from profstubs.recorder import procfs

_CALL = struct.Struct("PP")  # A function and its argument.

# The text runs in `__main__`, where it must neither bind a name nor rely on one. If an exception
# escaped from it, Python would print it and drop it. So after an exception the script runs a second
# time, to pass that exception on to the program.
_TEXT = """\
try: __import__('builtins').exec({run!r}, {{}})
except:
 try: __import__('builtins').exec({run!r}, {{'INTERRUPTED': 1}})
 except: pass
\0"""
_RUN = "with open({path!a}, 'rb') as file: exec(compile(file.read(), file.name, 'exec'))"


@cache
def _own_places() -> tuple[dict[str, int], procfs.Region] | None:
    """This process's addresses, and the code region by which to find the binary in another one."""
    if places := pending.places():
        for region in procfs.code_regions("self"):
            if region.start <= places["run_text"] < region.end:
                return places, region
    return None


class _Interpreter:
    """The main interpreter of another process."""

    def __init__(self, memory: int, places: dict[str, int], shift: int) -> None:
        self._memory, self._places, self._shift = memory, places, shift

    def _address(self, place: str) -> int:
        return self._places[place] + self._shift

    def _read(self, place: str, size: int) -> bytes:
        if len(data := os.pread(self._memory, size, self._address(place))) < size:
            raise ProcessLookupError
        return data

    def _number(self, place: str, kind: str = "i") -> int:
        if not self._places[place]:
            return 0
        return int(struct.unpack(kind, self._read(place, struct.calcsize(kind)))[0])

    def _write(self, place: str, data: bytes, offset: int = 0) -> None:
        if self._places[place]:
            os.pwrite(self._memory, data, self._address(place) + offset)

    def is_running(self) -> bool:
        """False before the interpreter has started, and once it is finalising."""
        is_in_place = self._number("main_interpreter", "P") == self._address("interpreter")
        return is_in_place and self._number("initialized") == 1

    def has_only_our_calls(self) -> bool:
        """Whether the queue holds no calls but ours.

        Python 3.11 does not clear a slot after use, so there any past call counts too.
        """
        size = self._places["slot_bytes"]
        calls = self._read("calls", size * self._places["slots"])
        functions = {_CALL.unpack_from(calls, at)[0] for at in range(0, len(calls), size)}
        return functions <= {0, self._address("run_text"), self._address("is_true")}

    def queue(self, text: bytes) -> bool:
        """Queue the call.

        False if that is not possible now, or an earlier call is still waiting.
        """
        if len(text) > self._places["spare_bytes"]:
            return False
        if self._number("busy") or not self.has_only_our_calls():
            return False
        end, slots = self._number("end"), self._places["slots"]
        has_count = self._places["count"]
        is_empty = self._number("count") == 0 if has_count else self._number("first") == end
        if is_empty:
            before = self._read("spare", len(text))
            if not 0 <= end < slots or (any(before) and not before.startswith(text[:16])):
                return False
            slot, size = (end - 1) % slots, self._places["slot_bytes"]
            call = _CALL.pack(self._address("run_text"), self._address("spare"))
            self._write("spare", text)
            self._write("calls", call.ljust(size, b"\0"), slot * size)
            if self._number("end") != end or not self.is_running():
                return False
            self._write("first", struct.pack("i", slot))
            self._write("count", b"\1")
        # Set the eval breaker first, because Python 3.11 clears it only when it finds a request.
        self._write("breaker", bytes([self._places["breaker_bits"]]))
        self._write("requested", b"\1")
        return is_empty


@contextmanager
def _interpreter_of(pid: int) -> Iterator[_Interpreter | None]:
    # Open the memory first. If the process then calls exec, writes cannot reach the new program.
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        if own := _own_places():
            places, ours = own
            same = [region for region in procfs.code_regions(pid) if region.source == ours.source]
            if len(same) == 1:
                found = _Interpreter(memory.fileno(), places, same[0].start - ours.start)
                fcntl.flock(memory, fcntl.LOCK_EX)  # Keeps out a second `profstubs attach`.
                yield found if found.is_running() else None
                return
        yield None


def can_reach(pid: int) -> bool:
    """Whether `run` could work, found without writing. Raises OSError if access is refused."""
    with _interpreter_of(pid) as interpreter:
        return interpreter is not None and interpreter.has_only_our_calls()


def run(pid: int, script: str) -> bool:
    """Make the process run the script at its next Python code.

    Returns whether a call was queued.
    """
    text = _TEXT.format(run=_RUN.format(path=script)).encode()
    with _interpreter_of(pid) as interpreter:
        return interpreter is not None and interpreter.queue(text)
