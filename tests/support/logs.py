"""Writes logs from docs/log-format*.md alone, so that tests can choose every time in them.

`Log1` and `Log2` have the same methods, but for waits and skipped ranges.
Those that write a node return a handle for it.
"""

import random
import struct
import zlib
from dataclasses import dataclass, field
from enum import IntEnum
from functools import reduce
from operator import xor
from pathlib import Path

import pytest

Kind = IntEnum(
    "Kind",
    "TEXT MORE RANGE SCOPE MARK COUNTER STAND_IN LABEL THREAD PROCESS INFO "
    "FIELD ERROR BUSY DEVICE LINK LOCATION END ORIGIN BEGAN "
    "BLOCKED RESUMED QUEUED SKIPPED",
)
OPEN, CONTINUED, ENDED, COPIED = range(4)
NONE, BOOL, INT, FLOAT, TEXT = range(5)


def fold16(word):
    return (word ^ word >> 16 ^ word >> 32 ^ word >> 48) & 0xFFFF


def sealed(value):
    return value << 8 | reduce(xor, struct.pack("<Q", value))


def bits_of(number):
    return int.from_bytes(struct.pack("<d", number), "little")


class _Log:
    def typed(self, value):
        if isinstance(value, str):
            return TEXT, self.text(value)
        if isinstance(value, float):
            return FLOAT, bits_of(value)
        return (NONE, 0) if value is None else (BOOL if type(value) is bool else INT, value % 2**64)

    def scope(self, name, parent=0):
        return self.node(Kind.SCOPE, name, 0, 0, parent)

    def mark(self, name, time, parent=0, **info):
        return self.node(Kind.MARK, name, time, 0, parent, info)

    def counter(self, name, time, value):
        return self.node(Kind.COUNTER, name, time, bits_of(value))

    def chain(self, info):
        place = 0
        for key, value in (info or {}).items():
            place = self.note(Kind.INFO, key, value, place)
        return place


class Log1(_Log):
    def __init__(self, pid=100, token=1 << 40, host="host", offset_ns=0, version=1):
        self.identity = struct.pack("<8sIIQQq", b"PSTUBLOG", version, pid, token, 7, offset_ns)
        self.token, self.slots, self._labels, self.dropped = token, [], {}, 0
        self.note(Kind.PROCESS, "host", host)
        self.thread = self.note(Kind.THREAD, "main", pid)

    def put(self, kind, flags=0, ref=0, a=0, b=0, c=0, d=0):
        slot, head = len(self.slots) + 2, kind | flags << 8 | ref << 32
        check = fold16(head ^ a ^ (0 if kind == Kind.RANGE else b) ^ c ^ d ^ slot)
        self.slots.append(struct.pack("<5Q", head | check << 16, a, b, c, d))
        return slot

    def text(self, text):
        data, first = text.encode(), len(self.slots) + 2
        for at in range(0, max(len(data), 1), 32):
            words = struct.unpack("<4Q", data[at : at + 32].ljust(32, b"\0"))
            self.put(Kind.MORE if at else Kind.TEXT, 0, len(data), *words)
        return first

    def note(self, kind, key, value, owner=0):
        value_type, bits = self.typed(value)
        return self.put(kind, value_type, self.text(key) if key else 0, bits, 0, owner)

    def node(self, kind, name, start, b=0, parent=0, info=None, suspendable=False):
        if name not in self._labels:
            self._labels[name] = self.note(Kind.LABEL, name, "default")
        context, place = parent | self.chain(info) << 32, self.thread | 1 << 32
        return self.put(kind, suspendable, self._labels[name], start, b, context, place)

    def range(self, name, start, duration, parent=0, suspendable=False, **info):
        b = 0 if duration is None else sealed(duration + 1)
        return self.node(Kind.RANGE, name, start, b, parent, info, suspendable)

    def link(self, node, scope, **info):
        self.put(Kind.LINK, INT, a=scope | self.chain(info) << 32, c=node)

    def foreign(self, other, node):
        """A handle here for a range of another log."""
        return self.put(Kind.STAND_IN, a=other.token, d=node << 32)

    def save(self, folder):
        Path(folder).mkdir(exist_ok=True)
        counts = sealed(len(self.slots) + 2), sealed(self.dropped), 0, 0
        tallies = struct.pack("<5Q", zlib.crc32(self.identity), *counts)
        Path(folder, f"{self.token}.pslog").write_bytes(
            self.identity + tallies + b"".join(self.slots)
        )
        return folder


@dataclass
class Segment:
    serial: int
    opened_ns: int
    until_ns: int
    state: int = ENDED
    horizon_ns: int | None = None
    dropped: dict = field(default_factory=dict)
    slots: list = field(default_factory=list)
    has: dict = field(default_factory=dict)


@dataclass(eq=False)
class Handle:
    token: int
    address: int
    kind: int
    name: str
    parent: "Handle | int"
    info: dict | None
    suspendable: bool
    open_since: int | None = None
    fields: dict = field(default_factory=dict)


class Log2(_Log):
    """One lane. It goes on in a new segment after `every` nodes, and where a time does not fit."""

    def __init__(
        self, pid=100, token=1 << 40, host="host", offset_ns=0, version=2, every=None, lane=0
    ):
        self.pid, self.token, self.host, self.offset_ns = pid, token, host, offset_ns
        self.version, self.every, self.lane = version, every, lane
        self.clock, self.thread, self.first_serial = zlib.crc32(host.encode()), 1, 1
        self.segments, self._nodes = [], 0
        self.roll(0)

    def roll(self, time, carry=()):
        if self.segments:
            self.last.state, self.last.until_ns = CONTINUED, max(self.last.until_ns, time)
        serial = (self.first_serial + len(self.segments)) * 16 + self.lane
        self.last, self._nodes = Segment(serial, time, time), 0
        self.segments.append(self.last)
        self.note(Kind.PROCESS, "host", self.host)
        for node in carry:
            self.place_of(node)

    def put(self, kind, x=0, y=0, a=0, b=0):
        place, head = len(self.last.slots) + 8, kind | x << 24 | y << 44
        check = fold16(head ^ a ^ (b & 0xFFFFFF if kind == Kind.RANGE else b) ^ place)
        self.last.slots.append(struct.pack("<3Q", head | check << 8, a, b))
        return place

    def text(self, text):
        if text not in self.last.has:
            data, self.last.has[text] = text.encode(), len(self.last.slots) + 8
            for at in range(0, max(len(data), 1), 16):
                words = struct.unpack("<2Q", data[at : at + 16].ljust(16, b"\0"))
                self.put(Kind.MORE if at else Kind.TEXT, len(data), 0, *words)
        return self.last.has[text]

    def note(self, kind, key, value, owner=0):
        if isinstance(owner, Handle):
            owner.fields |= {key: value} if kind == Kind.FIELD else {}
            owner = owner.address
        return self.put(kind, self.text(key) if key else 0, *self.typed(value), owner)

    def _label(self, name, suspendable):
        has, key = self.last.has, (name, suspendable, self.thread)
        if key not in has:
            thread = self.note(Kind.THREAD, "main", self.pid, self.thread)
            has[key] = self.put(Kind.LABEL, self.text(name), self.text("default"), thread, key[1])
        return has[key]

    def place_of(self, node):
        """Where the open segment has it, after repeating it and its ancestors if need be."""
        missing, has = [], self.last.has
        while node and node not in has:
            missing.append(node)
            node = node.parent
        place = has[node] if node else 0
        for node in reversed(missing):
            label, info = self._label(node.name, node.suspendable), self.chain(node.info)
            if node.open_since is not None and node.token == self.token:
                self.put(Kind.BEGAN, a=node.open_since)
            if node.kind == Kind.RANGE:
                self.put(Kind.ORIGIN, a=node.token, b=node.address)
            kind = Kind.STAND_IN if node.kind == Kind.RANGE else Kind.SCOPE
            place = has[node] = self.put(kind, label, place, info << 44, 1)
            for key, value in node.fields.items():
                self.note(Kind.FIELD, key, value, self.last.serial << 20 | place)
        return place

    def node(self, kind, name, start, b=0, parent=0, info=None, suspendable=False):
        time = 0
        if kind != Kind.SCOPE:
            if self._nodes == self.every or not 0 <= start - self.last.opened_ns < 2**44:
                self.roll(start)
            time, self.last.until_ns = start - self.last.opened_ns, max(self.last.until_ns, start)
            self._nodes += 1
        x, y = self._label(name, suspendable), self.place_of(parent)
        place = self.put(kind, x, y, time | self.chain(info) << 44, b | (kind <= Kind.SCOPE))
        node = Handle(
            self.token, self.last.serial << 20 | place, kind, name, parent, info, suspendable
        )
        self.last.has[node] = place
        return node

    def range(self, name, start, duration, parent=0, suspendable=False, **info):
        fits = duration is not None and duration + 1 < 2**32
        b = sealed(duration + 1) << 24 if fits else 0
        node = self.node(Kind.RANGE, name, start, b, parent, info, suspendable)
        if duration is None:
            node.open_since = start
        elif not fits:
            self.end(node, duration)
        return node

    def wait(self, kind, name, start, end, parent=0, **info):
        return self.node(kind, name, end, end - start, parent, info)

    def skipped(self, name, time, count, total, parent=0, **info):
        return self.node(Kind.SKIPPED, name, time, count | total << 16, parent, info)

    def end(self, node, duration):
        node.open_since = None
        self.note(Kind.END, None, duration, node)

    def link(self, node, scope, **info):
        self.put(Kind.LINK, 0, INT, self.place_of(scope) | self.chain(info) << 32, node.address)

    def foreign(self, other, node):
        return node

    def path(self, folder, sequence):
        return Path(folder, f"{self.token}-{self.lane}-{sequence}.pslog")

    def save(self, folder, without=()):
        """`without` has the sequence numbers of segments to leave out."""
        Path(folder).mkdir(exist_ok=True)
        for sequence, segment in enumerate(self.segments):
            fixed = struct.pack(
                "<8sIIQQqQQIIq",
                *(b"PSTUBLOG", self.version, self.pid, self.token, 7, self.offset_ns, self.clock),
                *(segment.serial, self.lane, sequence, segment.opened_ns),
            )
            horizon, until = segment.horizon_ns, segment.until_ns - segment.opened_ns
            words = [
                *(len(segment.slots) + 8, segment.state, min(until, 2**56 - 1)),
                *(0 if horizon is None else 2**55 + horizon - segment.opened_ns, 0, 0),
                *(segment.dropped.get(cause, 0) for cause in range(8)),
            ]
            header = fixed + struct.pack("<15Q", zlib.crc32(fixed), *map(sealed, words))
            if sequence not in without:
                self.path(folder, sequence).write_bytes(header + b"".join(segment.slots))
        return folder


def control_file(folder, stopped, dropped=(0,) * 8, version=2):
    """That of every `Log2`."""
    path = Path(folder, "7.control")
    words = struct.pack("<8s17q", b"PSTUBCTL", version, stopped, 1, 7, 0, 0, 0, 0, 0, *dropped)
    path.write_bytes(words + b"{}")
    return path


def _small_segments(**options):
    return Log2(every=2, **options)


each_format = pytest.mark.parametrize(
    "make_log", [Log1, Log2, _small_segments], ids=["format 1", "format 2", "small segments"]
)


def random_recording(seed, make_log, folder, size=None, waits=False):
    """Processes with scopes, links, fields and debug info. A seed gives the same in each format.

    With `waits`, it also has those and skipped ranges, which only format 2 has.
    """
    chance = random.Random(seed)
    logs = [make_log(pid=100 + i, token=i + 1 << 40) for i in range(chance.randint(1, 3))]
    made, time = [], 0

    def any_scope(log):
        home, node = chance.choice([(log, 0), *made[-chance.choice([2, 8, 1000]) :]])
        return node if home is log else log.foreign(home, node)

    def some(*keys):
        return {key: chance.choice([0, 1, 2, "1", "x"]) for key in keys if chance.random() < 0.25}

    for rank, log in enumerate(logs):
        log.note(Kind.PROCESS, "rank", rank)
    for _ in range(size or chance.choice([5, 30, 60, 600])):
        log, name, what = chance.choice(logs), chance.choice("abc"), chance.random()
        time += chance.randint(1, 9)
        parent, info = any_scope(log), some("request", "tenant")
        if waits and chance.random() < 0.2:
            kind = Kind(chance.randint(Kind.BLOCKED, Kind.SKIPPED))
            amount = chance.randrange(50)
            amount = amount << 16 | chance.randrange(3) if kind == Kind.SKIPPED else amount
            log.node(kind, name, time, amount, parent, info)
        elif what < 0.05:
            log.counter(name, time, chance.random())
        elif what < 0.1:
            log.mark(name, time, parent, **info)
        else:
            duration = None if what < 0.15 else chance.randrange(chance.choice([5, 50, 500]))
            parent = log.scope("s", parent) if what > 0.9 else parent
            node = log.range(name, time, duration, parent, chance.random() < 0.2, **info)
            for _ in range(chance.choice([0, 0, 0, 0, 1, 3])):
                log.link(node, any_scope(log), **some("request", "tenant"))
            made.append((log, node))
            log, node = chance.choice(made[-20:])
            for key, value in some("request", "size").items():
                log.note(Kind.FIELD, key, value, node)
            for kind, key, value in (
                (Kind.BUSY, None, chance.randrange(30)),
                (Kind.ERROR, None, "Error"),
                (Kind.DEVICE, "toy", chance.randrange(80) / 1024),
            ):
                if chance.random() < 0.1:
                    log.note(kind, key, value, node)
    for log in logs:
        log.save(folder)
    return folder
