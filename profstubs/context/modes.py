"""Modes: objects on a stack that see each live range start and end, innermost mode first."""

from __future__ import annotations

from profstubs._core import hot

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

_STATES: Final = (ENABLED, SUBCLASSES_DISABLED, ALL_DISABLED)  # In the order of the core's enum.


class Mode:
    """A hook on ranges. Subclass it, and use an instance in a `with` statement.

    While one of its methods runs, only the modes outside this one apply.
    """

    _failed = False

    def on_start(self, span: hot.Span) -> bool | None:
        """Called as a range starts. Return False to drop it and all that is inside it.

        The hook may add to `span.fields`.
        """
        return None

    def on_end(self, span: hot.Span) -> None:
        """Called just before the end is timed, for each range that this mode let start."""

    def __enter__(self) -> Self:
        hot.enter_mode(self)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        hot.exit_mode(self, error)


def _checked(mode: Mode) -> Mode:
    if not isinstance(mode, Mode):
        raise TypeError(f"a mode must be an instance of Mode, not {mode!r}")
    return mode


def _number(state: DisabledState) -> int:
    if state not in _STATES:
        raise ValueError(f"{state!r} is not ENABLED, SUBCLASSES_DISABLED or ALL_DISABLED")
    return _STATES.index(state)


def get_state() -> ModeState:
    """The stack of modes, outermost first, and the disabled state."""
    state = hot.capture()
    return state.modes, _STATES[state.disabled]


def set_state(state: ModeState) -> None:
    """Replace the stack of modes and the disabled state with a result of `get_state()`."""
    stack, number = tuple(map(_checked, state[0])), _number(state[1])
    hot.set_modes(stack)
    hot.set_disabled(number)


def push(mode: Mode) -> None:
    """Make this the innermost mode, until `pop()` removes it."""
    hot.push_mode(_checked(mode))


def pop() -> Mode:
    """Remove and return the innermost mode."""
    stack = hot.capture().modes
    if not stack:
        raise IndexError("cannot pop: the mode stack is empty")
    hot.pop_mode(stack[:-1])
    return stack[-1]


def stack_at(index: int) -> Mode:
    """The mode at that index of the stack, where 0 is the outermost."""
    if not 0 <= index < stack_len():
        raise IndexError(f"no mode at index {index}: the stack holds {stack_len()}")
    return get_state()[0][index]


def stack_len() -> int:
    return len(get_state()[0])


def get_disabled_state() -> DisabledState:
    return get_state()[1]


def set_disabled_state(state: DisabledState) -> None:
    hot.set_disabled(_number(state))


def all_disabled() -> bool:
    return get_disabled_state() == ALL_DISABLED


def mode_enabled() -> bool:
    """Whether a range opened now would be shown to a mode."""
    return stack_len() > 0 and not all_disabled()


def disabled(state: DisabledState = ALL_DISABLED) -> hot.Block:
    """Set the disabled state for a block."""
    return hot.disabled_block(_number(state))
