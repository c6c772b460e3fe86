"""Finds the resources that a module uses, and the data for each, before anything is compiled."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from bufferkit.weights.arrays import as_array, is_plain, plain_copy
from bufferkit.weights.dtypes import Array, describe, dtype_of, holds
from bufferkit.weights.files import Loaders, open_weights
from bufferkit.weights.resources import is_resource, resource_bytes, resource_name, typed_blob
from bufferkit.weights.synthetic import random_array
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import error_at
from bufferkit_passes.traversal import all_ops

Weights = Mapping[str, object] | str | os.PathLike[str] | None

_VALUE_ATTRIBUTES = ("value", "initial_value", "values")


class Use(NamedTuple):
    op: ir.Operation
    key: str  # the name of the op's attribute
    attribute: ir.Attribute


def resource_uses(module: ir.Module) -> dict[str, list[Use]]:
    """The constants and globals that hold each resource, by its name."""
    uses: dict[str, list[Use]] = {}
    for op in all_ops(module.operation):
        if op.name.endswith(("constant", "const", "global", "literal")):
            for key in _VALUE_ATTRIBUTES:
                if key in op.attributes and is_resource(attribute := op.attributes[key]):
                    uses.setdefault(resource_name(attribute), []).append(Use(op, key, attribute))
    return uses


def _loaders(weights: Weights) -> Loaders:
    if isinstance(weights, str | os.PathLike):
        return open_weights(weights)
    if weights is not None and not isinstance(weights, Mapping):
        raise Error(f"weights must be a dict or a file name, not a {type(weights).__name__}")
    return {name: partial(weights.__getitem__, name) for name in weights} if weights else {}


def _checked(name: str, array: Array, uses: list[Use]) -> Array:
    """A resource may be read in several shapes, so the array need match only one of them."""
    types = [use.attribute.type for use in uses]
    dtype = dtype_of(types[0].element_type)
    if array.dtype.name == f"void{dtype.itemsize * 8}":  # how NumPy saves the small floats
        array = array.view(dtype)
    if not any(
        holds(array.dtype, str(each.element_type)) and list(array.shape) == each.shape
        for each in types
    ):
        raise error_at(uses[0].op, f"weight '{name}' is {describe(array)}, but must be {types[0]}")
    return array if is_plain(array) else plain_copy(array)


def _missing(names: list[str], uses: dict[str, list[Use]], offered: list[str]) -> Error:
    name, use = names[0], uses[names[0]][0]
    others = f" (nor do {len(names) - 1} more)" if len(names) > 1 else ""
    near = difflib.get_close_matches(name, [each for each in offered if each not in uses], 1)
    remedy = (
        f"the nearest name among the given weights is '{near[0]}'"
        if near
        else "give it with weights= or --weights, or try the program with --random-data"
    )
    return error_at(use.op, f"weight '{name}' ({use.attribute.type}) has no data{others}; {remedy}")


def gather_weights(
    uses: dict[str, list[Use]], weights: Weights, *, random_data: bool = False
) -> dict[str, Array]:
    """A plain array for each resource: the given one, or else the module's own."""
    given = _loaders(weights)
    own = resource_bytes(each[0].attribute for name, each in uses.items() if name not in given)
    arrays, missing = {}, []
    for name, each in uses.items():
        tensor = each[0].attribute.type
        if name in given:
            arrays[name] = _checked(name, as_array(given[name]()), each)
        elif name in own:
            arrays[name] = typed_blob(own[name], each[0].attribute)
        elif random_data or 0 in tensor.shape:
            dtype = dtype_of(tensor.element_type)
            arrays[name] = random_array(name, tuple(tensor.shape), dtype, weight=True)
        else:
            missing.append(name)
    if missing:
        raise _missing(missing, uses, list(given))
    for name, each in uses.items():
        for use in each[1:]:
            typed_blob(arrays[name].reshape(-1).view("u1"), use.attribute)
    return arrays
