"""What torch.compile traces in place of each annotation. Imported only after `torch._dynamo`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from profstubs._core import hot
from profstubs.annotating.torchcompile import variables

_BLOCK = hot.scope("compiled away")


def _annotate(domain: Any, name: Any = "", /, **fields: Any) -> Any:
    # Under Dynamo, this returns the block if `name` is a string. If `name` is a function to
    # decorate, it returns that function unchanged. See `variables._Annotation`.
    return _BLOCK(name)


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


_DOMAIN_METHODS: dict[str, Callable[..., Any]] = {
    "annotate": _annotate,
    "enabled": _no,
    **dict.fromkeys(["mark", "counter", "set_fields"], _nothing),
    **dict.fromkeys(["range_push", "range_pop", "range_start", "range_end"], _nothing),
}
_SUBSTITUTES: dict[Callable[..., Any], list[Any]] = {
    _block: [
        *(hot.scope, hot.debug_info, hot.include_keys, hot.exclude_keys, hot.new_context),
        *(hot.restore, hot.one_info_block, hot.chain_block, hot.disabled_block),
    ],
    _nothing: [hot.begin_call, hot.capture, hot.enter_mode, hot.exit_mode, hot.set_fields],
    _same: [hot.wrap],
    _second: [hot.drive],
    _no: [hot.is_listening],
}


def register() -> None:
    substitute_in_graph = import_module("torch.compiler").substitute_in_graph
    for substitute, originals in _SUBSTITUTES.items():
        for original in originals:
            substitute_in_graph(original, skip_signature_check=True)(substitute)
    variables.register(_DOMAIN_METHODS)
    hot.hooks.set_compiler = variables.set_compiler
