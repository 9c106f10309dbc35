"""The context against a plain model.

Each step acts at the end of a route: a chain of actors and calls, each running the next.
"""

import contextvars
import gc
import inspect
import random
import tempfile
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial, wraps
from itertools import product, takewhile
from operator import call

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import profstubs as ps
from profstubs.context import debug_info, keys, modes, scopes
from profstubs.testing import capturing
from support import Recorded
from support.actors import BODIES, LEAVE, Actor, Caught, Fatal, send, task
from support.context_model import Model, Owner, State

KINDS = ["a", "b"]
KEYS = [
    (side, key)
    for side in ("included", "excluded")
    for key in ("domain:loud", "domain:quiet", "record")
]
DOMAINS = {"plain": ps, "loud": ps.Domain("loud"), "quiet": ps.Domain("quiet", default=False)}
STATES = [modes.ENABLED, modes.SUBCLASSES_DISABLED, modes.ALL_DISABLED]
BLOCKS = ["range", "range", "scope", "info", "chain", "key", "mode", "disabled", "restore", "new"]

# Each argument of a step is one of a list of choices.
dice = random.Random(0)
flags, picks = [False, True], range(12)
blocks = list(product([*BLOCKS, "nothing", "again", "again", "again"], picks))
hops = list(product(["actor"] * 6 + ["decorated", "wrapped"], picks, flags))
routes = [dice.choices(hops, k=length % 5) for length in range(500)]
STEPS = []


def pick(items, index):
    return items[-1 - index % len(items)] if items else None


class Tag(ps.Mode):
    def __init__(self, name):
        self.name = name

    def on_start(self, span):
        span.fields["tags"] = span.fields.get("tags", "") + self.name


@contextmanager
def managed(block):
    with block:
        yield


@asynccontextmanager
async def async_managed(block):
    with block:
        yield


class AsyncManaged:
    def __init__(self, block):
        self.manager = async_managed(block)

    def __enter__(self):
        send(self.manager.__aenter__())

    def __exit__(self, *error):
        send(self.manager.__aexit__(*error))


MANAGERS = {"contextmanager": managed, "asynccontextmanager": AsyncManaged}


def frame_depth():
    frame, depth = inspect.currentframe(), 0
    while frame := frame.f_back:
        depth += 1
    return depth


def step(weight, **choices):
    """List some calls of the method. The weight says how often it is to be drawn."""

    def register(method):
        for _ in range(weight * 50):
            STEPS.append((method.__name__, {name: dice.choice(c) for name, c in choices.items()}))
        return method

    return register


def on_route(method):
    """Act at the end of the route, and check what is in force there."""

    @wraps(method)
    def travel(self, **arguments):
        self.follow([self.root, *self.route], partial(method, self, **arguments))

    return travel


class Context(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        # Nothing older is to be closed in the middle of this run, or to slow its collections.
        contextvars.Context().run(gc.collect)
        gc.freeze()
        self.model, self.actors, self.route, self.saved = Model(), [], [], []
        self.tags, self.managed, self.push_depths = [Tag(name) for name in "xyz"], [], {}
        self.listener, self.recording = ExitStack(), None
        self.watchful = self.in_step = False
        self.root = contextvars.Context().run(Actor, "context")
        self.root.owner = Owner(State())
        scopes.reset_scopes()

    @initialize(setters=st.booleans(), listening=st.booleans(), recording=st.booleans())
    def start(self, setters, listening, recording):
        # Setters other than pushes are specified only without generators and with exits in order.
        self.setters = setters
        self.save()
        if listening:
            self.toggle_listener()
        if recording:
            self.toggle_recording()

    def teardown(self):
        with ExitStack() as cleanup:
            for actor in self.actors:
                cleanup.callback(self.root.run, actor.abandon)
            cleanup.enter_context(self.listener)
            if self.recording and self.in_step:
                self.recording.stop()  # A step has failed, and a second failure would hide why.
            elif self.recording:
                self.toggle_recording()
        for entry in reversed(self.model.open):
            if entry.role == "hand":
                self.root.run(partial(entry.block.__exit__, None, None, None))

    def check(self):
        model, state = self.model, self.model.state()
        assert list(map(ps.get_debug_info, KINDS)) == list(map(dict(state.info).get, KINDS))
        assert ps.current_scope() == (state.scope.path if state.scope else "")
        assert {(side, key) for side, key in KEYS if getattr(keys, f"is_{side}")(key)} == state.keys
        assert modes.get_state() == (state.modes, state.disabled)
        assert tuple(map(modes.stack_at, range(modes.stack_len()))) == state.modes
        assert modes.all_disabled() == (state.disabled == modes.ALL_DISABLED)
        assert modes.mode_enabled() == (bool(state.modes) and not modes.all_disabled())
        for name, domain in DOMAINS.items():
            assert domain.enabled() == bool(model.listeners(name))
        if model.heard is not None:
            # Sets, since a backend sees a range again when one beneath it ends first.
            found = {(r.scope, r.fields.get("tags"), *sorted(r.info.items())) for r in self.seen}
            assert found == {
                (s.path, s.fields.get("tags"), *sorted(s.info.items())) for s in model.heard
            }

    # Listeners.

    @step(1)
    def toggle_listener(self):
        if self.model.heard is None:
            self.seen, self.model.heard = self.listener.enter_context(capturing()).ranges, []
        else:
            self.listener.close()
            self.model.heard = None

    @step(1)
    def toggle_recording(self):
        if not self.recording:
            self.recording = ps.profile(f"{tempfile.mkdtemp(dir='.')}/run").start()
            self.model.recorded = []
            self.model.roots.clear()
            return
        recording, expected = self.recording, self.model.recorded
        self.recording = self.model.recorded = None
        recording.stop()
        run = Recorded(recording.path)
        assert [r.scope for r in run.ranges] == [s.path for s in expected]
        recorded = dict(zip(expected, run.ranges, strict=True))
        for scope, r in recorded.items():
            parent = scope.parent
            while parent and parent not in recorded:
                parent = parent.parent
            assert run.parent(r) is recorded.get(parent)
            assert (r.info, r.fields) == (scope.info, scope.fields | scope.later_fields)
            assert (r.duration_ns is not None) == scope.finished, r

    # Routes.

    @step(12, route=routes, watchful=flags)
    def move(self, route, watchful):
        # A check could bring a stale state up to date, so only some routes check along the way.
        self.route, self.watchful = [], watchful
        for kind, index, failing in route:
            if kind == "actor":
                self.route += filter(None, [pick(self.idle_actors(), index)])
            elif kind == "decorated":
                self.route.append((ps.annotate("range")(call), "range", "plain", failing))
            else:
                saved = pick(self.saved, index)
                self.route.append((saved["call"], "work", saved["model"], failing))

    def idle_actors(self):
        in_loop = any(actor.loop for actor in self.actors if actor in self.route)
        return [a for a in self.actors if a not in self.route and not (in_loop and a.loop)]

    def follow(self, route, action):
        if route and self.model.running and self.watchful:
            self.check()
        if not route:
            action()
        elif isinstance(route[0], Actor):
            self.resume(route[0], partial(self.follow, route[1:], action))
        else:
            function, *entry = route[0]
            with suppress(Caught):
                function(partial(self.within, *entry, partial(self.follow, route[1:], action)))
        if not route or (self.model.running and self.watchful):
            self.check()

    def within(self, kind, value, failing, job):
        entry = self.model.enter(kind, value, "call")
        job()
        self.model.leave(entry, failing)
        if failing:
            raise Caught

    def resume(self, actor, *jobs):
        model, owner = self.model, actor.owner
        if actor.kind == "pool" and (self.recording or self.model.heard is not None):
            jobs = [partial(self.within, "work", model.state(), False, job) for job in jobs]
        before = model.running, model.thread
        model.running = [owner] if owner.inherited else [*model.running, owner]
        if actor.kind in ("thread", "pool"):
            model.thread = actor
        if actor.kind in BODIES and not actor.held:
            actor.held = [model.enter(*entry) for entry in actor.first_entries]
        try:
            actor.run(*jobs)
        finally:
            model.running, model.thread = before

    # Actors.

    @step(
        8,
        kind=[*BODIES, *BODIES, "generator", "context", "thread", "pool"],
        form=["bare", "decorated", "wrapped"],
        index=picks,
        block=blocks,
        go=flags,
    )
    @on_route
    def spawn(self, kind, form, index, block, go):
        if "generator" in kind and self.setters:
            return
        body, outer = BODIES.get(kind), []
        if body and form == "decorated":
            body, outer = ps.annotate("range")(body), [("range", "plain", "with")]
        elif kind == "task" and form == "wrapped":
            saved = pick(self.saved, index)
            body, outer = saved["task"], [("work", saved["model"], "with")]
        actor = Actor(kind, body)
        inherited = self.model.state() if kind in ("task", "context") else State()
        actor.owner = Owner(None if "generator" in kind else inherited)
        *entry, actor.block = self.make(*block)
        actor.first_entries, actor.held = [*outer, (*entry, "with", actor.block)], []
        self.actors.append(actor)
        if go and actor in self.idle_actors() and len(self.route) < 4:
            self.route.append(actor)

    @step(5, index=picks, block=blocks, failing=flags)
    @on_route
    def change_with_block(self, index, block, failing):
        actor = pick([a for a in self.idle_actors() if a.held and self.in_order(a.held[-1])], index)
        if not actor:
            return
        *entry, actor.block = self.make(*block)

        def leave():
            self.model.leave(actor.held.pop(), failing)
            if failing:
                raise Caught
            return LEAVE

        def entered():
            actor.held.append(self.model.enter(*entry, "with", actor.block))

        self.resume(actor, leave, entered, self.check)

    @step(3, index=picks, how=["return", "raise", "abandon"])
    @on_route
    def end_actor(self, index, how):
        if not (actor := pick(self.idle_actors(), index)):
            return

        def end():
            actor.block = None
            if how == "raise":
                raise Fatal
            return LEAVE

        if actor.kind in BODIES and how != "abandon":
            with suppress(Fatal):
                self.resume(actor, end)
        self.actors.remove(actor)
        actor.abandon()
        for entry in reversed(actor.held):
            foreign = how == "abandon" and actor.kind == "task"
            unseen = foreign and entry.kind == "range" and not entry.scope
            self.model.leave(entry, how != "return" and not unseen)

    # Blocks.

    def make(self, kind, index):
        """The kind and value of an entry, and a block that makes it."""
        saved = pick(self.saved, index)
        match kind:
            case "again":
                shared = [e for e in self.model.open if e.block and e not in self.managed]
                entry = pick(shared, index)
                return (entry.kind, entry.value, entry.block) if entry else self.make("range", 0)
            case "range":
                domain = pick([*DOMAINS, "plain"], index)
                return kind, domain, DOMAINS[domain].annotate("range")
            case "scope":
                return kind, None, ps.scope("scope")
            case "info" if index % 3:
                pair = pick(KINDS, index), index
                return kind, (pair,), debug_info.DebugInfoGuard(*pair)
            case "info":
                return kind, (("a", index), ("b", index)), ps.debug_info(a=index, b=index)
            case "chain" if saved["chain"]:
                return kind, saved["model"].info, debug_info.ChainGuard(saved["chain"])
            case "chain":
                return "nothing", None, debug_info.ChainGuard(None)
            case "key":
                side, key = pick(KEYS, index)
                return kind, (side, key), (ps.include if side == "included" else ps.exclude)(key)
            case "mode":
                return kind, pick(self.tags, index), pick(self.tags, index)
            case "disabled":
                return kind, pick(STATES, index), modes.disabled(pick(STATES, index))
            case "restore":
                return kind, saved["model"], ps.restore(saved["state"])
            case "new":
                return kind, None, ps.new_context()
        return kind, None, debug_info.DebugInfoGuard("a", None)

    def in_order(self, entry):
        return not self.setters or all(e.role in ("setter", "push") for e in entry.above())

    def can_leave(self, entry):
        """Whether an exit from here is sure to mean this entry."""
        same = [other for other in self.model.open if other.block is entry.block]
        own = [other for other in same if other.owner is self.model.running[-1]]
        if entry in self.managed and entry.owner is not self.model.running[-1] and entry.above():
            return False  # Its entry would move here first, away from what was done inside it.
        return entry.role == "hand" and [entry] in (same, own[-1:]) and self.in_order(entry)

    @step(14, block=blocks, manager=[None, None, *MANAGERS])
    @on_route
    def enter(self, block, manager):
        kind, value, real = self.make(*block)
        own = self.model.running[-1].entries
        if any(e.role == "with" and e.block is real for e in own):
            return  # The end of the `with` would take this entry.
        if self.setters and any(e.role == "call" for e in own):
            return  # The call would end out of order.
        wrapped = manager and block[0] not in ("again", "mode")
        real = MANAGERS[manager](real) if wrapped else real
        real.__enter__()
        entry = self.model.enter(kind, value, "hand", real)
        self.managed += [entry] if wrapped else []

    @step(11, index=picks, failing=flags)
    @on_route
    def leave(self, index, failing):
        if entry := pick(list(filter(self.can_leave, self.model.open)), index):
            # A range that goes nowhere has no entry, so only where it began can it find pushes.
            failing &= bool(entry.kind != "range" or entry.scope)
            self.model.leave(entry, failing)
            with suppress(Caught), ExitStack() as stack:
                stack.push(entry.block)
                if failing:
                    raise Caught

    @step(3)
    @on_route
    def save(self):
        self.saved.append(
            {
                "model": self.model.state(),
                "state": ps.capture(),
                "chain": debug_info.current(),
                "call": ps.wrap(call),
                "task": ps.wrap(task),
            }
        )

    # Ranges and scopes.

    @step(10, domain=["plain", "plain", "loud"], pushing=flags)
    @on_route
    def push_or_pop_range(self, domain, pushing):
        if pushing:
            DOMAINS[domain].range_push("range")
            self.push_depths[self.model.enter("range", domain, "push")] = frame_depth()
            return
        near = takewhile(lambda e: e.kind != "restore", reversed(self.model.entries()))
        push = next((e for e in near if (e.role, e.value) == ("push", domain)), None)
        if push and push.kind == "ended" and self.push_depths[push] != frame_depth():
            return  # Only a pop at its own depth is sure to be absorbed.
        if not push and any(e.role == "push" and not e.owner.inherited for e in self.model.open):
            return  # It might take a push that a generator left for its consumer.
        DOMAINS[domain].range_pop()
        if push:
            self.model.remove(push)

    @step(2, value=picks)
    @on_route
    def set_fields(self, value):
        scope = self.model.state().scope
        last = pick([e for e in self.model.entries() if e.kind in ("range", "scope")], 0)
        if scope and scope.timed and last and last.scope is scope:
            scope.later_fields["later"] = value
        elif scope or last:
            return  # Which range is the innermost open one is not plain.
        ps.set_fields(later=value)

    @step(1)
    @on_route
    def reset_scopes(self):
        if self.model.state().scope:
            with pytest.raises(RuntimeError):
                scopes.reset_scopes()
        else:
            scopes.reset_scopes()
            self.model.roots[self.model.thread] = 0

    # Setters.

    @step(4, kind=KINDS, value=[None, None, None, 1, 2, 3])
    @on_route
    def push_or_pop_info(self, kind, value):
        info, push = self.model.state().info, self.model.own_push("info")
        if value is not None:
            debug_info.push(kind, value)
            self.model.enter("info", ((kind, value),), "setter")
        elif not info or info[-1][0] != kind:
            with pytest.raises(RuntimeError):
                debug_info.pop(kind)
        elif push or self.setters:
            assert debug_info.peek(kind) == debug_info.pop(kind) == info[-1][1]
            self.model.remove(push) if push else self.model.enter("chain", info[:-1], "setter")

    @step(3, pushing=flags, index=picks)
    @on_route
    def push_or_pop_mode(self, pushing, index):
        stack, push = self.model.state().modes, self.model.own_push("modes")
        # Setting the stack inside a mode's block would keep that mode after the block.
        in_block = any(e.kind == "mode" and e.role != "setter" for e in self.model.entries())
        if pushing:
            tag = Tag(str(index))
            modes.push(tag)
            self.model.enter("mode", tag, "setter")
        elif not stack:
            with pytest.raises(IndexError):
                modes.pop()
        elif push or (self.setters and not in_block):
            assert modes.pop() is stack[-1]
            self.model.remove(push) if push else self.model.enter("stack", stack[:-1], "setter")

    @step(5, part=["chain", "key", "key", "no key", "no key", "disabled"], index=picks)
    @on_route
    def overwrite(self, part, index):
        if not self.setters:
            return
        if part == "chain":
            debug_info.force_current(pick(self.saved, index)["chain"])
            value = pick(self.saved, index)["model"].info
        elif part == "disabled":
            modes.set_disabled_state(value := pick(STATES, index))
        else:
            side, key = value = pick(KEYS, index)
            getattr(keys, f"set_{side}")(key, part == "key")
        self.model.enter(part, value, "setter")

    @rule(step=st.sampled_from(STEPS))
    def take(self, step):
        self.in_step = True
        getattr(self, step[0])(**step[1])
        self.in_step = False


@pytest.fixture(autouse=True)
def _thaw():
    yield
    gc.unfreeze()
    contextvars.Context().run(gc.collect)


def failure_of(start, steps):
    machine = Context()
    try:
        try:
            machine.start(**start)
            for step in steps:
                machine.take(step)
        finally:
            machine.teardown()
    except (Exception, pytest.fail.Exception) as error:
        return error


@pytest.mark.filterwarnings("ignore:profstubs. range_pop")
class TestContext:
    def test_state_machine(self):
        budget = settings(max_examples=30, stateful_step_count=60)
        run_state_machine_as_test(Context, settings=budget)

    def test_random_walks(self):
        """Hypothesis spends most of its time on drawing, and repeats itself. These go further."""
        for seed in range(300):
            start = {"setters": seed % 3 == 0, "listening": seed % 4 > 0, "recording": seed % 5 < 2}
            steps = random.Random(seed).choices(STEPS, k=100)
            if failure := failure_of(start, steps):
                for i in [*reversed(range(len(steps)))] * 2:
                    if error := failure_of(start, fewer := steps[:i] + steps[i + 1 :]):
                        steps, failure = fewer, error
                failure.add_note("\n".join(map(str, [start, *steps])))
                raise failure
