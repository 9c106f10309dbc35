"""The four states against a plain model."""

import copy
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import profstubs as ps
from profstubs.context import debug_info, keys, modes, scopes
from profstubs.testing import capturing

KINDS = ["a", "b"]
KEYS = ["domain:loud", "domain:quiet", "record"]
DOMAINS = {"loud": ps.Domain("loud"), "quiet": ps.Domain("quiet", default=False)}
STATES = [modes.ENABLED, modes.SUBCLASSES_DISABLED, modes.ALL_DISABLED]


class Tag(ps.Mode):
    def on_start(self, span):
        span.fields["tags"] = span.fields.get("tags", 0) + 1


@dataclass
class Model:
    chain: list = field(default_factory=list)
    path: list = field(default_factory=list)
    included: set = field(default_factory=set)
    excluded: set = field(default_factory=set)
    stack: list = field(default_factory=list)
    disabled: str = modes.ENABLED

    def clone(self):
        return Model(**{name: copy.copy(value) for name, value in vars(self).items()})


class Context(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.model, self.blocks, self.children, self.saved = Model(), [], {}, []
        self.enter(ps.restore(ps.context.EMPTY), lambda: None)
        scopes.reset_scopes()
        listener = capturing()
        self.seen = listener.__enter__()
        self.blocks.append((listener, lambda: None))

    def teardown(self):
        while self.blocks:
            self.blocks.pop()[0].__exit__(None, None, None)

    def enter(self, guard, undo):
        guard.__enter__()
        self.blocks.append((guard, undo))

    def put_back(self, part):
        before = copy.copy(getattr(self.model, part))
        return lambda: setattr(self.model, part, before)

    def descend(self, name):
        parent = self.model.path[-1] if self.model.path else None
        self.children[parent] = self.children.get(parent, 0) + 1
        self.model.path.append((f"{name}.{self.children[parent]}", object()))

    @precondition(lambda self: len(self.blocks) > 2)
    @rule()
    def leave(self):
        guard, undo = self.blocks.pop()
        guard.__exit__(None, None, None)
        undo()

    @rule(kind=st.sampled_from(KINDS), value=st.none() | st.integers(0, 3))
    def guard_info(self, kind, value):
        undo = (lambda: None) if value is None else self.put_back("chain")
        self.enter(debug_info.DebugInfoGuard(kind, value), undo)
        self.model.chain += [] if value is None else [(kind, value)]

    @rule(kind=st.sampled_from(KINDS), value=st.integers(0, 3))
    def push_info(self, kind, value):
        debug_info.push(kind, value)
        self.model.chain.append((kind, value))

    @rule(kind=st.sampled_from(KINDS))
    def pop_info(self, kind):
        if self.model.chain and self.model.chain[-1][0] == kind:
            assert debug_info.peek(kind) == debug_info.pop(kind) == self.model.chain.pop()[1]
        else:
            with pytest.raises(RuntimeError):
                debug_info.pop(kind)

    @rule()
    def save(self):
        self.saved.append((ps.capture(), debug_info.current(), self.model.clone()))

    @precondition(lambda self: self.saved)
    @rule(index=st.integers(0, 9), how=st.sampled_from(["restore", "guard", "force"]))
    def bring_back(self, index, how):
        state, chain, model = self.saved[index % len(self.saved)]
        if how == "restore":
            before, self.model = self.model, model.clone()
            self.enter(ps.restore(state), lambda: setattr(self, "model", before))
        elif how == "force":
            debug_info.force_current(chain)
            self.model.chain = list(model.chain)
        else:
            self.enter(
                debug_info.ChainGuard(chain), self.put_back("chain") if chain else lambda: None
            )
            self.model.chain = list(model.chain or self.model.chain)

    @rule()
    def enter_scope(self):
        self.enter(ps.scope("s"), self.put_back("path"))
        self.descend("s")

    @rule()
    def reset(self):
        if self.model.path:
            with pytest.raises(RuntimeError):
                scopes.reset_scopes()
        else:
            scopes.reset_scopes()
            self.children[None] = 0

    @rule(domain=st.sampled_from(sorted(DOMAINS)))
    def enter_range(self, domain):
        model, count, key = self.model, len(self.seen.ranges), f"domain:{domain}"
        live = (domain == "loud" or key in model.included) and key not in model.excluded
        self.enter(DOMAINS[domain].annotate("r"), self.put_back("path"))
        assert len(self.seen.ranges) == count + live
        if live:
            self.descend("r")
            tags = 0 if model.disabled == modes.ALL_DISABLED else len(model.stack)
            assert self.seen.ranges[-1].fields.get("tags", 0) == tags
            assert self.seen.ranges[-1].info == dict(model.chain)

    @rule(key=st.sampled_from(KEYS), side=st.sampled_from(["included", "excluded"]))
    def guard_key(self, key, side):
        changed = key not in getattr(self.model, side)
        guard = ps.include(key) if side == "included" else ps.exclude(key)
        self.enter(guard, lambda: changed and getattr(self.model, side).discard(key))
        getattr(self.model, side).add(key)

    @rule(
        key=st.sampled_from(KEYS), side=st.sampled_from(["included", "excluded"]), on=st.booleans()
    )
    def set_key(self, key, side, on):
        getattr(keys, f"set_{side}")(key, on)
        (set.add if on else set.discard)(getattr(self.model, side), key)

    @rule()
    def push_mode(self):
        self.model.stack.append(Tag())
        modes.push(self.model.stack[-1])

    @rule()
    def pop_mode(self):
        if self.model.stack:
            assert modes.pop() is self.model.stack.pop()
        else:
            with pytest.raises(IndexError):
                modes.pop()

    @rule(state=st.sampled_from(STATES))
    def disable(self, state):
        modes.set_disabled_state(state)
        self.model.disabled = state

    @invariant()
    def agrees(self):
        model = self.model
        assert [ps.get_debug_info(kind) for kind in KINDS] == list(
            map(dict(model.chain).get, KINDS)
        )
        assert ps.current_scope() == "/".join(part for part, _ in model.path)
        assert set(filter(keys.is_included, KEYS)) == model.included
        assert set(filter(keys.is_excluded, KEYS)) == model.excluded
        assert modes.get_state() == (tuple(model.stack), model.disabled)
        assert [modes.stack_at(i) for i in range(modes.stack_len())] == model.stack
        assert modes.all_disabled() == (model.disabled == modes.ALL_DISABLED)
        assert modes.mode_enabled() == (bool(model.stack) and not modes.all_disabled())


TestContext = Context.TestCase
TestContext.settings = settings(max_examples=150, stateful_step_count=40)
