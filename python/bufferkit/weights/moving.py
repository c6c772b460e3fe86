"""Takes a module's weights out of its text, and puts them back under the same names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bufferkit.weights.arrays import bytes_of
from bufferkit.weights.gather import Weights, gather_weights, resource_uses
from bufferkit.weights.resources import dense_resource
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir, new_context


def text_without_blobs(module: ir.Module, **options: Any) -> str:
    """Each resource keeps its name and its type."""
    elide = {"large_resource_limit": 0} if NEWER_UPSTREAM else {"use_local_scope": True}
    return module.operation.get_asm(**elide, **options)


def with_weights(load: Callable[[ir.Context], ir.Module], weights: Weights) -> ir.Module:
    """The module that `load` gives, with data for every resource.

    A name that the parser has seen cannot be given data afterwards. So the resources are made
    first, in a second context, and the module is loaded again beside them.
    """
    first, second = new_context(), new_context()
    first.allow_unregistered_dialects = second.allow_unregistered_dialects = True
    uses = resource_uses(draft := load(first))
    arrays = gather_weights(uses, weights)
    filled = []
    for name, each in uses.items():
        made: dict[str, ir.Attribute] = {}
        for tensor in (str(use.attribute.type) for use in each):
            if tensor not in made:
                data = bytes_of(arrays[name]).data
                made[tensor] = dense_resource(data, name, tensor, context=second)
        filled.append(made)
    del uses, draft
    module = load(second)
    for made, each in zip(filled, resource_uses(module).values(), strict=True):
        for use in each:
            use.op.attributes[use.key] = made[str(use.attribute.type)]
    return module
