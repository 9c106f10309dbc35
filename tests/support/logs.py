"""Writes logs from docs/log-format.md alone, so that tests can choose every time in them."""

import struct
import zlib
from functools import reduce
from operator import xor
from pathlib import Path


def fold16(word):
    return reduce(xor, struct.unpack("<4H", struct.pack("<Q", word)))


def sealed(value):
    return value << 8 | reduce(xor, struct.pack("<Q", value))


class Log:
    def __init__(self, pid=100, token=1 << 40, host="host", offset_ns=0, version=1):
        self.identity = struct.pack("<8sIIQQq", b"PSTUBLOG", version, pid, token, 7, offset_ns)
        self.token, self.slots, self._labels = token, [], {}
        self.note(10, "host", host)
        self.thread = self.note(9, "main", pid)

    def put(self, kind, flags=0, ref=0, a=0, b=0, c=0, d=0):
        slot, head = len(self.slots) + 2, kind | flags << 8 | ref << 32
        check = fold16(head ^ a ^ (0 if kind == 3 else b) ^ c ^ d ^ slot)
        self.slots.append(struct.pack("<5Q", head | check << 16, a, b, c, d))
        return slot

    def text(self, text):
        data, first = text.encode(), len(self.slots) + 2
        for at in range(0, max(len(data), 1), 32):
            words = struct.unpack("<4Q", data[at : at + 32].ljust(32, b"\0"))
            self.put(2 if at else 1, 0, len(data), *words)
        return first

    def note(self, kind, key, value, owner=0):
        value_type, bits = (4, self.text(value)) if isinstance(value, str) else (2, value)
        return self.put(kind, value_type, self.text(key), bits, 0, owner)

    def node(self, kind, name, start, end=0, parent=0):
        if name not in self._labels:
            self._labels[name] = self.note(8, name, "default")
        return self.put(kind, 0, self._labels[name], start, end, parent, self.thread | 1 << 32)

    def range(self, name, start, duration, parent=0):
        return self.node(3, name, start, 0 if duration is None else sealed(duration + 1), parent)

    def mark(self, name, time):
        return self.node(5, name, time)

    def remote(self, token, slot):
        return self.put(7, a=token, d=slot << 32)

    def save(self, folder):
        Path(folder).mkdir(exist_ok=True)
        tallies = struct.pack(
            "<5Q", zlib.crc32(self.identity), sealed(len(self.slots) + 2), 0, 0, 0
        )
        Path(folder, f"{self.token}.pslog").write_bytes(
            self.identity + tallies + b"".join(self.slots)
        )
        return folder
