"""How Dynamo, torch.compile's tracer, represents our objects. PyTorch has no public API for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from importlib import import_module
from types import BuiltinMethodType
from typing import Any

from profstubs._core import hot
from profstubs.annotating.decorators import AnnotatedCallable
from profstubs.context.modes import Mode

_dynamo: Any = import_module("torch._dynamo")
_variables: Any = import_module("torch._dynamo.variables")
_Builder: Any = import_module("torch._dynamo.variables.builder").VariableBuilder
_NullContext: Any = import_module("torch._dynamo.variables.ctx_manager").NullContextVariable

set_compiler = import_module("torch._C._dynamo.eval_frame").set_eval_frame


def _is_name(variable: Any) -> bool:
    """Whether a Dynamo variable holds a string, found without reading the string.

    Reading it would add a guard, and each layer with a different name would be compiled again.
    """
    if issubclass(type(variable), _variables.LazyVariableTracker) and not variable.is_realized():
        return issubclass(variable.peek_type(), str)
    try:
        return issubclass(variable.python_type(), str)
    except NotImplementedError:  # Old versions of PyTorch have no type for a nested function.
        return False


class _Annotation(_NullContext):  # type: ignore[misc]
    """Dynamo traces this as a `nullcontext`, which can stay open across a graph break."""

    def call_function(self, tx: Any, args: list[Any], kwargs: Any) -> Any:
        return self if _is_name(args[0]) else args[0]


def _attribute(builder: Any, value: object, name: str) -> Any:
    source = _dynamo.source.AttrSource(builder.source, name)
    return _Builder(builder.tx, source)(getattr(value, name))


def _with_subclasses(kind: type[object]) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))


def register(domain_methods: Mapping[str, Callable[..., Any]]) -> None:
    """Teach Dynamo about the domains, blocks and modes that were made outside the compiled call."""

    class Domain(_variables.UserDefinedObjectVariable):  # type: ignore[misc]
        def call_method(self, tx: Any, name: str, args: list[Any], kwargs: Any) -> Any:
            if name not in domain_methods:
                return super().call_method(tx, name, args, kwargs)
            substitute = _variables.UserFunctionVariable(domain_methods[name])
            return substitute.call_function(tx, [self, *args], kwargs)

    annotations = {hot.Block, *_with_subclasses(Mode)}
    build_plainly = _Builder._wrap

    @wraps(build_plainly)
    def build(builder: Any, value: Any) -> Any:
        kind = type(value)
        if kind is BuiltinMethodType and type(value.__self__) is hot.Domain:
            name = _attribute(builder, value, "__name__").as_python_constant()
            return _variables.GetAttrVariable(_attribute(builder, value, "__self__"), name)
        if kind is AnnotatedCallable:
            return _attribute(builder, value, "__wrapped__")
        if kind is not hot.Domain and kind not in annotations:
            return build_plainly(builder, value)
        builder.install_guards(_dynamo.guards.GuardBuilder.TYPE_MATCH)
        if kind is hot.Domain:
            return Domain(value, source=builder.source)
        return _Annotation(source=builder.source)

    _Builder._wrap = build
