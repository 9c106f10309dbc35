"""What torch.compile traces in place of each annotation. Imported only after its tracer is."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from profstubs._core import hot
from profstubs.annotating import ranges
from profstubs.annotating.decorators import AnnotatedCallable
from profstubs.context.modes import Mode

_BLOCK = hot.scope("compiled away")


def _annotate(name: Any = "", /, **fields: Any) -> Any:
    return _BLOCK if isinstance(name, str) else name


def _domain_annotate(domain: Any, name: Any = "", /, **fields: Any) -> Any:
    return _annotate(name)


def _block(*args: Any, **kwargs: Any) -> Any:
    return _BLOCK


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _same(function: Any) -> Any:
    return function


def _second(first: Any, second: Any) -> Any:
    return second


def _no(*args: Any) -> bool:
    return False


def _both(*names: str) -> list[Any]:
    """Those functions of the default domain, and the same methods of any other."""
    return [getattr(owner, name) for owner in (ranges, hot.Domain) for name in names]


_SUBSTITUTES: dict[Callable[..., Any], list[Any]] = {
    _annotate: [ranges.annotate],
    _domain_annotate: [hot.Domain.annotate],
    _block: [
        *(hot.scope, hot.debug_info, hot.include_keys, hot.exclude_keys, hot.new_context),
        *(hot.restore, hot.one_info_block, hot.chain_block, hot.disabled_block),
    ],
    _nothing: [
        *(hot.begin_call, hot.capture, hot.enter_mode, hot.exit_mode),
        *(hot.set_fields, hot.Domain.set_fields),
        *_both("mark", "counter", "range_push", "range_pop", "range_start", "range_end"),
    ],
    _same: [hot.wrap],
    _second: [hot.drive],
    _no: [hot.is_listening, *_both("enabled")],
}


def register() -> None:
    substitute_in_graph = import_module("torch.compiler").substitute_in_graph
    for substitute, originals in _SUBSTITUTES.items():
        for original in originals:
            substitute_in_graph(original, skip_signature_check=True)(substitute)
    _register_context_managers()
    hot.hooks.set_compiler = import_module("torch._C._dynamo.eval_frame").set_eval_frame


def _with_subclasses(kind: type[object]) -> list[type]:
    return [kind, *(found for sub in kind.__subclasses__() for found in _with_subclasses(sub))]


def _register_context_managers() -> None:
    """Trace ours as nullcontext is traced, which alone survives a graph break.

    No public call does this. It also covers those that were made before the compiled call.
    """
    dynamo = import_module("torch._dynamo")
    null_context: Any = import_module("torch._dynamo.variables.ctx_manager").NullContextVariable

    class AnnotationVariable(null_context):  # type: ignore[misc]
        def call_function(self, tx: Any, args: list[Any], kwargs: Any) -> Any:
            return args[0]

    def build(builder: Any, value: object) -> Any:
        builder.install_guards(dynamo.guards.GuardBuilder.TYPE_MATCH)
        return AnnotationVariable(source=builder.source)

    def build_undecorated(builder: Any, value: AnnotatedCallable) -> Any:
        source = dynamo.source.AttrSource(builder.source, "__wrapped__")
        return type(builder)(builder.tx, source)(value.__wrapped__)

    builders: dict[type, Any] = dict.fromkeys([hot.Block, *_with_subclasses(Mode)], build)
    builders[AnnotatedCallable] = build_undecorated
    for setting in (False, True):  # It keeps a table for each.
        with dynamo.config.patch(trace_numpy=setting):
            dynamo.variables.builder.VariableBuilder._type_dispatch().update(builders)
