"""A plain model of the context: lists of entries, applied in turn for each question."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from profstubs.context.modes import ALL_DISABLED, ENABLED


class State(NamedTuple):
    scope: "Scope | None" = None
    info: tuple = ()  # Pairs of kind and value, oldest first.
    keys: frozenset = frozenset()  # Pairs of "included" or "excluded", and a key.
    modes: tuple = ()
    disabled: str = ENABLED


def nearest(info):
    return tuple(pair for i, pair in enumerate(info) if pair[0] not in dict(info[i + 1 :]))


@dataclass(eq=False)
class Scope:
    path: str
    parent: "Scope | None"
    info: dict
    fields: dict
    timed: bool
    later_fields: dict = field(default_factory=dict)
    finished: bool = False


@dataclass(eq=False)
class Owner:
    """A generator or, if it has an inherited state, a context."""

    inherited: State | None = None
    entries: list = field(default_factory=list)


@dataclass(eq=False)
class Entry:
    kind: str
    value: object
    role: str  # "setter", "push", or for a block what leaves it: "hand", "with" or "call".
    owner: Owner
    block: object = None
    scope: Scope | None = None
    changed: bool = False
    in_force: bool = True

    def apply(self, state):
        value = self.value
        match self.kind:
            case "scope" | "range" if self.scope and self.in_force:
                return state._replace(scope=self.scope)
            case "info":
                return state._replace(info=state.info + value)
            case "chain":
                return state._replace(info=value)
            case "key":
                return state._replace(keys=state.keys | {value})
            case "no key":
                return state._replace(keys=state.keys - {value})
            case "mode":
                return state._replace(modes=(*state.modes, value))
            case "stack":
                return state._replace(modes=value)
            case "disabled":
                return state._replace(disabled=value)
            case "new":
                return state._replace(scope=None, info=())
            case "restore":
                return value
            case "work":
                return State(
                    value.scope or state.scope,
                    state.info + (() if value.info is state.info else nearest(value.info))
                    if state.info
                    else value.info,
                    state.keys | value.keys,
                    tuple(mode for mode in state.modes if mode not in value.modes) + value.modes,
                    state.disabled if value.disabled == ENABLED else value.disabled,
                )
        return state

    def above(self):
        return self.owner.entries[self.owner.entries.index(self) + 1 :]

    def takes_along(self, setter):
        """Whether leaving this block removes a setter above it."""
        match self.kind:
            case "info" | "chain" | "new":
                return setter.kind in ("info", "chain")
            case "key":
                return self.changed and setter.value == self.value
            case "disabled":
                return setter.kind == "disabled"
        return self.kind in ("restore", "work")


class Model:
    def __init__(self):
        self.running = []  # The present context, and the generators running in it.
        self.thread = None
        self.open = []  # The entries of all owners.
        self.roots, self.children = Counter(), Counter()
        self.heard = self.recorded = None  # While each is on, the list of its ranges.

    def entries(self):
        return [entry for owner in self.running for entry in owner.entries]

    def state(self):
        state = self.running[0].inherited
        for entry in self.entries():
            state = entry.apply(state)
        return state

    def listeners(self, domain):
        """The lists to which a range in that domain would go."""
        keys, key = self.state().keys, f"domain:{domain}"
        if ("excluded", key) in keys or (domain == "quiet" and ("included", key) not in keys):
            return []
        recorded = None if ("excluded", "record") in keys else self.recorded
        return [ranges for ranges in (self.heard, recorded) if ranges is not None]

    def enter(self, kind, value, role, block=None):
        state, entry = self.state(), Entry(kind, value, role, self.running[-1], block)
        entry.changed = kind == "key" and value not in state.keys
        listeners = self.listeners(value) if kind == "range" else []
        if listeners or kind == "scope":
            parent = state.scope
            counts, key = (self.children, parent) if parent else (self.roots, self.thread)
            counts[key] += 1
            path = f"{parent.path + '/' if parent else ''}{kind}.{counts[key]}"
            tags = "".join(mode.name for mode in reversed(state.modes))
            fields = {"tags": tags} if tags and state.disabled != ALL_DISABLED else {}
            entry.scope = Scope(path, parent, dict(state.info), fields, kind == "range")
            for ranges in listeners:
                ranges.append(entry.scope)
        entry.owner.entries.append(entry)
        self.open.append(entry)
        return entry

    def remove(self, entry):
        entry.owner.entries.remove(entry)
        self.open.remove(entry)
        if entry.scope:
            entry.scope.finished = True

    def leave(self, entry, failing):
        for other in entry.above():
            if other.role == "setter" and entry.takes_along(other):
                self.remove(other)
            elif other.role == "push" and failing:
                other.kind = "ended"  # It stays, to absorb a pop.
                if other.scope:
                    other.scope.finished = True
            elif other.role == "push" and entry.kind in ("restore", "new", "work"):
                other.in_force = False
        self.remove(entry)

    def own_push(self, part):
        """The present owner's push from which the top of "info" or "modes" came, if any."""
        push, replace = ("info", ("chain", "new")) if part == "info" else ("mode", ("stack",))
        for entry in reversed(self.running[-1].entries):
            if entry.kind == push:
                return entry if entry.role == "setter" else None
            if entry.kind in ("restore", *replace):
                return None
            if entry.kind == "work" and getattr(entry.value, part):
                return None
        return None
