"""Turns buffer results into trailing arguments that callers allocate."""

from __future__ import annotations

from collections.abc import Collection

from bufferkit_passes import editing
from bufferkit_passes.analysis.sizes import DYNAMIC, dense_type, has_identity_layout
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.passes import Log
from bufferkit_passes.traversal import exits

OUT_PARAM = "bufferize.result"
_RESHAPES = ("memref.cast", "memref.expand_shape", "memref.collapse_shape")


def allocation_behind(value: ir.Value, function: ir.Operation) -> ir.Operation | None:
    """The allocation that `value` is all of, if it is dense and runs once per call."""
    while (op := defining_op(value)) and op.name in _RESHAPES:
        value = op.operands[0]
    if op is None or op.name != "memref.alloc" or not has_identity_layout(value.type):
        return None
    once = op.parent == function and len(function.regions[0].blocks) == 1
    return op if once else None


def dense_view(builder: Builder, buffer: ir.Value, like: ir.Operation) -> ir.Value:
    """`buffer`, which is dense, in the shape of the allocation `like`."""
    type_ = like.results[0].type
    if buffer.type == type_ and type_.has_static_shape:
        return buffer
    extents, strides = [*like.operands], [1] * type_.rank
    given, dynamic_strides = iter(extents[::-1]), list[ir.Value]()
    known, unknown = 1, None
    for axis in reversed(range(type_.rank)):
        strides[axis] = known if unknown is None else DYNAMIC
        if unknown is not None:
            dynamic_strides.insert(0, builder.value("arith.muli", [unknown, builder.index(known)]))
        if type_.shape[axis] != DYNAMIC:
            known *= type_.shape[axis]
        else:
            extent = next(given)
            unknown = extent if unknown is None else builder.value("arith.muli", [unknown, extent])
    attributes = editing.segments(1, 0, len(extents), len(dynamic_strides))
    attributes |= editing.slice_attributes([0], type_.shape, strides)
    operands = [buffer, *extents, *dynamic_strides]
    return builder.value("memref.reinterpret_cast", operands, type_, attributes)


def _deliver(
    function: ir.Operation, leaving: ir.Operation, index: int, out: ir.Value, log: Log
) -> None:
    """Have result `index` computed in `out`, or else copied there."""
    value = leaving.operands[index]
    allocation = allocation_behind(value, function)
    if allocation and has_identity_layout(out.type):
        view = dense_view(Builder(allocation, allocation.location), out, allocation)
        editing.replace(allocation, [view])
    else:
        log.cause(leaving.location, "a result is copied into the argument that receives it")
        Builder(leaving, leaving.location).op("memref.copy", [value, out])


def promote_results(
    function: ir.Operation,
    calls: Collection[ir.Operation],
    promoted: Collection[int],
    dropped: dict[int, int],
    log: Log,
) -> None:
    """`dropped` results are the arguments that it maps them to. `calls` need static shapes."""
    types = editing.signature_types(function, "res")
    kept = [i for i in range(len(types)) if i not in promoted and i not in dropped]
    attributes = editing.signature_attributes(function, "res")
    marked = [attributes[i] | {OUT_PARAM: ir.UnitAttr.get()} for i in promoted]
    editing.extend_signature(function, "arg", [types[i] for i in promoted], marked)
    editing.set_signature(function, "res", [types[i] for i in kept], [attributes[i] for i in kept])
    if len(function.regions[0].blocks):
        entry = function.regions[0].blocks[0]
        outs = {i: entry.add_argument(types[i], function.location) for i in promoted}
        for leaving in exits(function.regions[0]):
            for index, out in outs.items():
                _deliver(function, leaving, index, out, log)
            editing.remake(leaving, [leaving.operands[i] for i in kept])
            leaving.erase()
    for call in calls:
        builder = Builder(call, call.location)
        values = {
            i: builder.cast(builder.allocate(dense_type(types[i])), types[i]) for i in promoted
        }
        new = editing.remake(call, [*call.operands, *values.values()], [types[i] for i in kept])
        values |= {i: builder.cast(call.operands[k], types[i]) for i, k in dropped.items()}
        values |= dict(zip(kept, new.results, strict=True))
        editing.replace(call, [values[i] for i in range(len(types))])
