"""From a user's module to a private copy at buffer level, with its weights set apart.

The JIT and `bufferkit build` share this. The user's module is left as it was.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bufferkit.weights.arrays import aligned_bytes, bytes_of, plain_copy
from bufferkit.weights.dtypes import Array
from bufferkit.weights.gather import Weights, gather_weights, resource_uses
from bufferkit.weights.resources import is_resource, resource_name
from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import OUT_PARAM
from bufferkit_passes.editing import attributes_of, is_public, signature_attributes
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import error_at
from bufferkit_passes.lowering.editor import symbol_name
from bufferkit_passes.lowering.state import is_defined
from bufferkit_passes.ops import WRITABLE
from bufferkit_passes.pipeline import Pipeline
from bufferkit_passes.planning.arenas import POOL
from bufferkit_passes.planning.constants import PARTS
from bufferkit_passes.traversal import all_ops, children
from bufferkit_passes.upstream import verify


class Prepared(NamedTuple):
    module: ir.Module
    name: str
    function: ir.Operation
    source_type: ir.FunctionType  # of the function as the user wrote it
    read_only: list[bool]  # for each argument, whether the program promises not to write it
    weights: dict[str, Array]  # by resource name
    ran_pipeline: bool


def copy_of(module: ir.Module) -> ir.Module:
    """A copy in the same context, which shares the module's resources."""
    copy = ir.Module.create(module.operation.location)
    for op in module.body.operations:
        op.operation.clone(ir.InsertionPoint(copy.body))
    for name, attribute in attributes_of(module.operation).items():
        copy.operation.attributes[name] = attribute
    return copy


def find_entry(module: ir.Module, name: str | None) -> ir.Operation:
    """The function called `name`; by default `main`, or else the only public function."""
    tops = [op.operation for op in module.body.operations]
    defined = {symbol_name(op): op for op in tops if op.name == "func.func" and is_defined(op)}
    public = [each for each, op in defined.items() if is_public(op)] or list(defined)
    wanted = name.removeprefix("@") if name else public[0] if len(public) == 1 else "main"
    if wanted in defined:
        return defined[wanted]
    if not defined:
        raise error_at(module.operation, "the module has no function to run")
    problem = f"there is no function @{wanted}" if name else "cannot tell which function to run"
    choices = ", ".join(public[:8]) + ", ..." * (len(public) > 8)
    raise error_at(module.operation, f"{problem}; name one with entry= or --entry: {choices}")


def _donate(function: ir.Operation, positions: Iterable[int]) -> None:
    attributes = signature_attributes(function, "arg")
    for position in [positions] if isinstance(positions, int) else positions:
        if position not in range(len(attributes)):
            raise error_at(function, f"@{symbol_name(function)} has no argument {position}")
        attributes[position][WRITABLE] = ir.BoolAttr.get(True)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, attributes)))


def _read_only(function: ir.Operation) -> list[bool]:
    inputs = function.attributes["function_type"].value.inputs
    return [
        not marks[WRITABLE].value if WRITABLE in marks else is_tensor(held)
        for held, marks in zip(inputs, signature_attributes(function, "arg"), strict=True)
    ]


def _tensor_op(ops: list[ir.Operation]) -> ir.Operation | None:
    for op in ops:
        types = [result.type for result in op.results]
        if op.name == "func.func":
            types += op.attributes["function_type"].value.inputs
        if any(map(is_tensor, types)):
            return op
    return None


def _is_deallocated(ops: list[ir.Operation]) -> bool:
    frees = any(op.name in ("memref.dealloc", "bufferization.dealloc") for op in ops)
    return frees and _tensor_op(ops) is None


def require_module(module: object) -> None:
    if not isinstance(module, ir.Module):
        raise Error(f"expected a module from bk.load or bk.parse, not a {type(module).__name__}")


def pipeline_with(options: Mapping[str, Any], **defaults: Any) -> Pipeline:
    known = [field.name for field in dataclasses.fields(Pipeline)]
    if unknown := [name for name in options if name not in known]:
        raise Error(f"unknown option '{unknown[0]}'; the pipeline takes {', '.join(known)}")
    return Pipeline(**defaults | dict(options))


def prepare(
    module: ir.Module,
    stages: Pipeline | None,
    *,
    weights: Weights,
    entry: str | None,
    random_data: bool,
    donate: Iterable[int] = (),
    spare_deallocated: bool = False,
) -> Prepared:
    """Call within the module's context. `spare_deallocated` skips `stages` if it has frees."""
    verify(module.operation)
    module = copy_of(module)
    function = find_entry(module, entry)
    name, source_type = symbol_name(function), function.attributes["function_type"].value
    if "sym_visibility" in function.attributes:
        del function.attributes["sym_visibility"]
    _donate(function, donate)
    read_only = _read_only(function)
    arrays = gather_weights(resource_uses(module), weights, random_data=random_data)
    if spare_deallocated and _is_deallocated(all_ops(module.operation)):
        stages = None
    elif stages is None and (op := _tensor_op(all_ops(module.operation))):
        raise error_at(op, "a program with tensors cannot run without the pipeline")
    if stages is not None:
        stages(module)
        verify(module.operation)  # The bindings have no assertions: invalid IR would crash them.
        function = find_entry(module, name)
    # The pipeline adds its arguments at the end.
    read_only = [
        not {POOL, OUT_PARAM} & marks.keys() and n < len(read_only) and read_only[n]
        for n, marks in enumerate(signature_attributes(function, "arg"))
    ]
    return Prepared(module, name, function, source_type, read_only, arrays, stages is not None)


def _packed(pool: ir.Operation, arrays: dict[str, Array]) -> Array:
    """The content of a pool of constants, whose parts are taken out of `arrays`."""
    size, alignment = pool.attributes["type"].value.shape[0], pool.attributes["alignment"].value
    block = aligned_bytes(size, alignment)
    block[...] = 0
    symbols = {symbol_name(op): op for op in children(pool.parent) if op.name == "memref.global"}
    for part in pool.attributes[PARTS]:
        data = bytes_of(arrays.pop(part["name"].value))
        block[part["offset"].value :][: data.size] = data
        symbols[part["name"].value].erase()
    del pool.attributes[PARTS]
    return block


def detach_weights(prepared: Prepared) -> dict[str, Array]:
    """Turn each global that holds a resource into a declaration; return the data by symbol."""
    detached = {}
    for op in prepared.module.body.operations:
        attributes = op.attributes
        if "initial_value" in attributes and is_resource(attributes["initial_value"]):
            array = prepared.weights[resource_name(attributes["initial_value"])]
            # A private declaration would read garbage, and an over-aligned one would fault.
            for key in ("initial_value", "sym_visibility", "alignment"):
                if key in attributes:
                    del attributes[key]
            detached[symbol_name(op)] = array if "constant" in attributes else plain_copy(array)
    for pool in [op for op in children(prepared.module.operation) if PARTS in op.attributes]:
        detached[symbol_name(pool)] = _packed(pool, detached)
    return detached
