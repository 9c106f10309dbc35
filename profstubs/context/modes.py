"""How is it treated? A stack of modes that see each live range, innermost first."""

from __future__ import annotations

from profstubs._core import hot
from profstubs._core.text import describe_error
from profstubs.context.guard import Guard
from profstubs.errors import warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Final, Literal, Self, TypeAlias

    DisabledState: TypeAlias = Literal["enabled", "subclasses disabled", "all disabled"]
    ModeState: TypeAlias = tuple[tuple["Mode", ...], DisabledState]

__all__ = [
    "ALL_DISABLED",
    "ENABLED",
    "SUBCLASSES_DISABLED",
    "Mode",
    "all_disabled",
    "disabled",
    "get_disabled_state",
    "get_state",
    "mode_enabled",
    "pop",
    "push",
    "set_disabled_state",
    "set_state",
    "stack_at",
    "stack_len",
]

ENABLED: Final = "enabled"
SUBCLASSES_DISABLED: Final = "subclasses disabled"
ALL_DISABLED: Final = "all disabled"


class Mode:
    """Subclass it, and use an instance in a `with`. While a hook runs, only outer modes apply."""

    _failed = False

    def on_start(self, span: hot.Span) -> bool | None:
        """Return False to drop the range with its subtree. May add to `span.fields`."""
        return None

    def on_end(self, span: hot.Span) -> None:
        """Called just before the end is timed, for each range that this mode let start."""

    def __enter__(self) -> Self:
        if not hot.compiling():
            push(self)
        return self

    def __exit__(self, *_: object) -> None:
        if hot.compiling():
            return
        # Not pop(): a suspended generator's mode may lie on top of this one.
        stack, state = get_state()
        for i in reversed(range(len(stack))):
            if stack[i] is self:
                return set_state((stack[:i] + stack[i + 1 :], state))


def get_state() -> ModeState:
    """The stack, outermost first, and the disabled state."""
    return hot.get_state().modes


def set_state(state: ModeState) -> None:
    stack, disabled_state = tuple(state[0]), state[1]
    for mode in stack:
        if not isinstance(mode, Mode):
            raise TypeError(f"a mode must be an instance of Mode, not {mode!r}")
    if disabled_state not in (ENABLED, SUBCLASSES_DISABLED, ALL_DISABLED):
        raise ValueError(f"{disabled_state!r} is not ENABLED, SUBCLASSES_DISABLED or ALL_DISABLED")
    plain = not stack and disabled_state == ENABLED
    hot.update(modes=hot.EMPTY.modes if plain else (stack, disabled_state))


def push(mode: Mode) -> None:
    stack, state = get_state()
    set_state(((*stack, mode), state))


def pop() -> Mode:
    stack, state = get_state()
    if not stack:
        raise IndexError("cannot pop: the mode stack is empty")
    set_state((stack[:-1], state))
    return stack[-1]


def stack_at(index: int) -> Mode:
    """The mode at that place, where 0 is the outermost."""
    if not 0 <= index < stack_len():
        raise IndexError(f"no mode at index {index}: the stack holds {stack_len()}")
    return get_state()[0][index]


def stack_len() -> int:
    return len(get_state()[0])


def get_disabled_state() -> DisabledState:
    return get_state()[1]


def set_disabled_state(state: DisabledState) -> None:
    set_state((get_state()[0], state))


def all_disabled() -> bool:
    return get_disabled_state() == ALL_DISABLED


def mode_enabled() -> bool:
    """Whether a range opened now would be shown to a mode."""
    return stack_len() > 0 and not all_disabled()


class _Disabled(Guard):
    def __init__(self, state: DisabledState) -> None:
        self._state = state

    def _apply(self) -> DisabledState:
        before = get_disabled_state()
        set_disabled_state(self._state)
        return before

    def _undo(self, saved: DisabledState) -> None:
        set_disabled_state(saved)


def disabled(state: DisabledState = ALL_DISABLED) -> Guard:
    """Set the disabled state for a block."""
    return _Disabled(state)


def _call(span: hot.Span, index: int, hook: str) -> object:
    stack, disabled_state = span.mode_state
    mode, before = stack[index], hot.get_state()
    if mode._failed:
        return None
    hot.update(modes=(stack[:index], disabled_state))
    try:
        return getattr(mode, hook)(span)
    except Exception as error:
        object.__setattr__(mode, "_failed", True)  # It may be a frozen dataclass.
        warn_once(f"mode {type(mode).__name__} failed and was set aside: {describe_error(error)}")
        return None
    finally:
        hot.set_state(before)


def _start(span: hot.Span) -> bool:
    stack, disabled_state = span.mode_state
    if disabled_state != ALL_DISABLED:
        for index in reversed(range(len(stack))):
            if _call(span, index, "on_start") is False:
                return False
            span.modes = stack[index:]
    return True


def _end(span: hot.Span) -> None:
    depth = len(span.mode_state[0])
    for index in reversed(range(depth - len(span.modes or ()), depth)):
        _call(span, index, "on_end")


hot.hooks.start_modes = _start
hot.hooks.end_modes = _end
