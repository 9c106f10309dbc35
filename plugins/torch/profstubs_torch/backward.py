"""A range for each module's part of a backward pass."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from torch.compiler import is_compiling

import profstubs
from profstubs_torch import internals, labels, timeline
from profstubs_torch.compiling import compiler_callback, never_compiled
from profstubs_torch.internals import backward_id
from profstubs_torch.timeline import Call

_NO_CHANGE = profstubs.debug_info()
_running: dict[int, _Pass] = {}


def _hook(node: timeline.Node, hook: Callable[[Any], None]) -> Callable[[], None]:
    remove: Callable[[], None] = node.register_prehook(hook).remove
    return remove


class _Pass:
    """One call of `backward` or `grad`. Its hooks run on whichever thread executes each node."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.states = [profstubs.capture()]  # The caller's state, then that in each open call.
        self._calls: list[Call] = [None]
        # The blocks entered for each open call.
        self._blocks: list[list[profstubs.Annotation]] = []
        self._id: int | None = None
        self._has_left_thread = self._is_over = False
        self._lock = threading.RLock()
        self._removers: list[Callable[[], None]] = []
        self._graph_maker: timeline.Timeline | None = None
        # With create_graph, a Call for each of `_calls`, which gives the new nodes their
        # double-backward range.
        self._doubles: list[Call] | None = None

    def add_hooks(self, outputs: Any, options: tuple[Any, ...]) -> None:
        makes_graph, inputs = options[internals.CREATE_GRAPH], options[internals.INPUTS]
        self._doubles = [None] if makes_graph else None
        with internals.without_torch_function():
            roots = [out.grad_fn if isinstance(out, Tensor) else out.node for out in outputs]
        points = timeline.turning_points(
            [root for root in roots if root is not None], all_run=not inputs, keep_tags=makes_graph
        )
        is_last_pass = not (inputs or options[internals.RETAIN_GRAPH])
        add_hook = internals.hook_lightly if is_last_pass else _hook
        for node, call in points:
            self._removers.append(add_hook(node, partial(self._before_node, call)))

    def _before_node(self, call: Call, _gradients: object) -> None:
        try:
            with self._lock:
                if self._id is None:
                    self._id = backward_id()
                    _running[self._id] = self
                    # Queued ahead of DDP's callback, so that its wait is not the first layer's
                    # time.
                    internals.after_last_node(self._after_last_node)
                # Another pass may go through the same node.
                if call is not self._calls[-1] and backward_id() == self._id and not self._is_over:
                    self._move_to(call)
        except Exception as error:
            labels.fail(error)

    def _after_last_node(self) -> None:
        self.end_ranges(None)

    def _move_to(self, call: Call, error: BaseException | None = None) -> None:
        calls, entering = self._calls, []
        while call is not None and call not in calls:
            entering.append(call)
            call = call[2]
        while calls[-1] != call:
            del calls[-1], self.states[-1]
            for block in self._blocks.pop():
                block.__exit__(None, error, None)
        if self._doubles is not None:
            self._note_new_nodes(self._doubles, entering)
        if threading.get_ident() != self.thread:
            self._has_left_thread = True
        for call in reversed(entering):
            # Make new blocks each time. If one were shared, an exit on another thread could not
            # tell which of its entries to end.
            blocks: list[profstubs.Annotation] = []
            if self._has_left_thread:
                blocks.append(profstubs.restore(self.states[-1]).__enter__())
            if found := labels.backward_ranges.get(call[1]):
                blocks.insert(0, found[0].annotate(found[1]).__enter__())
            calls.append(call)
            self._blocks.append(blocks)
            self.states.append(profstubs.capture())

    def _note_new_nodes(self, doubles: list[Call], entering: list[tuple[int, int, Call]]) -> None:
        del doubles[len(self._calls) :]
        for call in reversed(entering):
            number = call[1] | labels.DOUBLE_BACKWARD
            doubles.append((internals.next_sequence_nr(), number, doubles[-1]))
        timeline.local.timeline.switch_to(doubles[-1])
        if entering:
            self._graph_maker = timeline.local.timeline

    def end_ranges(self, error: BaseException | None) -> None:
        try:
            with self._lock:
                if not self._is_over:
                    self._is_over = True
                    self._move_to(None, error)
        except Exception as own_error:
            labels.fail(own_error)

    def finish(self, gradients: object) -> None:
        self.end_ranges(None)
        try:
            if self._id is not None:
                del _running[self._id]
            while self._removers:
                self._removers.pop()()
            if self._graph_maker is not None:
                self._graph_maker.tag(gradients)
        except Exception as error:
            labels.fail(error)


def context_of_pass() -> profstubs.Annotation:
    """A block that gives one of autograd's worker threads the context of the running pass.

    It changes nothing on the thread that called `backward`, or on one that has a scope already.
    """
    running = _running.get(backward_id())
    if running is None or running.thread == threading.get_ident() or profstubs.current_scope():
        return _NO_CHANGE
    return profstubs.restore(running.states[-1])


@never_compiled(nor_callees=False)
def run_backward(outputs: Any, /, *args: Any, **kwargs: Any) -> Any:
    plain = internals.run_backward.plain
    if is_compiling() or compiler_callback() is not None:
        return plain(outputs, *args, **kwargs)
    with context_of_pass():
        if not labels.any_enabled() or internals.is_autograd_compiled():
            return plain(outputs, *args, **kwargs)
        calls, this, gradients = timeline.local.timeline, _Pass(), None
        outer = calls.call  # A forward may call `grad`.
        try:
            calls.switch_to(None)
            try:
                this.add_hooks(outputs, args)
            except Exception as error:
                labels.fail(error)
            gradients = plain(outputs, *args, **kwargs)
            return gradients
        except BaseException as error:
            this.end_ranges(error)
            raise
        finally:
            this.finish(gradients)
            calls.switch_to(outer)
