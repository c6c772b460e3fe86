"""The IR for freeing and for cloning one buffer, whatever its layout."""

from __future__ import annotations

from bufferkit_passes.analysis.flow import PART, Variable
from bufferkit_passes.analysis.sizes import (
    DYNAMIC,
    dense_type,
    has_identity_layout,
    strides_and_offset,
)
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder, segments, slice_attributes


def free(builder: Builder, variable: Variable) -> None:
    buffer = variable.value
    type_ = buffer.type
    if variable.traits & PART and isinstance(type_, ir.MemRefType) and strides_and_offset(type_):
        base = ir.MemRefType.get([], type_.element_type, memory_space=type_.memory_space)
        numbers = [ir.IndexType.get()] * (1 + 2 * type_.rank)
        buffer = builder.op("memref.extract_strided_metadata", [buffer], [base, *numbers]).results[
            0
        ]
    builder.op(min(variable.releases, default="memref.dealloc"), [buffer])


def clones_densely(type_: ir.Type) -> bool:
    """Whether a dense copy can be cast to `type_`, which `bufferization.clone` needs to lower."""
    if has_identity_layout(type_):
        return True
    wanted, dense = strides_and_offset(type_), strides_and_offset(dense_type(type_))
    if wanted is None or dense is None:
        return False
    pairs = zip([*wanted[0], wanted[1]], [*dense[0], dense[1]], strict=True)
    return all(number in (DYNAMIC, actual) for number, actual in pairs)


def clone(
    builder: Builder, buffer: ir.Value, *, spelled_out: bool = False
) -> tuple[ir.Value, ir.Operation]:
    """A copy of `buffer` that has its type, and the op that allocates it."""
    type_ = buffer.type
    if not isinstance(type_, ir.MemRefType) or (clones_densely(type_) and not spelled_out):
        op = builder.op("bufferization.clone", [buffer], [type_])
        return op.results[0], op
    if clones_densely(type_):
        room = builder.allocate(dense_type(type_), builder.dynamic_extents(buffer))
        copy = builder.cast(room, type_)
    elif layout := strides_and_offset(type_):
        room, copy = _allocate_strided(builder, buffer, *layout)
    else:
        room = copy = builder.allocate(type_, builder.dynamic_extents(buffer))
    builder.op("memref.copy", [buffer, copy])
    return copy, room.owner.operation


def _allocate_strided(
    builder: Builder, buffer: ir.Value, strides: list[int], offset: int
) -> tuple[ir.Value, ir.Value]:
    """Flat room for a layout with gaps, and its view. Unknown strides go outside the known."""
    type_ = buffer.type
    given = builder.dynamic_extents(buffer)
    unused = iter(given)
    sizes = [next(unused) if size == DYNAMIC else builder.index(size) for size in type_.shape]
    span, below = builder.index(1), builder.index(0)
    for size, stride in zip(sizes, strides, strict=True):
        if stride != DYNAMIC:
            reach = builder.value("arith.muli", [size, builder.index(abs(stride))])
            span = builder.value("arith.addi", [span, reach])
            below = builder.value("arith.addi", [below, reach]) if stride < 0 else below
    chosen: list[ir.Value] = []
    for size, stride in zip(sizes[::-1], strides[::-1], strict=True):
        if stride == DYNAMIC:
            chosen.insert(0, span)
            span = builder.value("arith.muli", [span, size])
    offsets = [below] if offset == DYNAMIC else []
    if offset > 0:
        span = builder.value("arith.addi", [span, builder.index(offset)])
    flat = ir.MemRefType.get([DYNAMIC], type_.element_type, memory_space=type_.memory_space)
    room = builder.allocate(flat, [span])
    attributes = segments(1, len(offsets), len(given), len(chosen))
    attributes |= slice_attributes([offset], type_.shape, strides)
    operands = [room, *offsets, *given, *chosen]
    return room, builder.value("memref.reinterpret_cast", operands, type_, attributes)
