"""`tensor.concat` as inserted slices, for LLVM 19, which cannot bufferize it."""

from __future__ import annotations

from bufferkit_passes import editing
from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir


def concat_to_slices(op: ir.Operation) -> None:
    builder, axis = editing.Builder(op, op.location), op.attributes["dim"].value
    parts, type_ = [*op.operands], op.results[0].type
    starts = [builder.index(0)]
    for part in parts:
        starts.append(builder.value("arith.addi", [starts[-1], builder.extent(part, axis)]))
    extents = [
        starts[-1] if index == axis else builder.extent(parts[0], index)
        for index, size in enumerate(type_.shape)
        if size == DYNAMIC
    ]
    whole = builder.value("tensor.empty", extents, type_)
    offsets = [DYNAMIC if index == axis else 0 for index in range(type_.rank)]
    for part, start in zip(parts, starts, strict=False):
        sizes = builder.dynamic_extents(part)
        attributes = editing.segments(1, 1, 1, len(sizes), 0) | editing.slice_attributes(
            offsets, part.type.shape, [1] * type_.rank
        )
        whole = builder.value(
            "tensor.insert_slice", [part, whole, start, *sizes], type_, attributes
        )
    editing.replace(op, [whole])
