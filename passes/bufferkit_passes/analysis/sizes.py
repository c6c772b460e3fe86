"""Layouts and byte sizes of buffer types."""

from __future__ import annotations

import math

from bufferkit_passes.bindings import ir

DYNAMIC = -(2**63)


def has_identity_layout(type_: ir.Type) -> bool:
    if not isinstance(type_, ir.MemRefType):
        return True
    layout = type_.layout
    return isinstance(layout, ir.AffineMapAttr) and layout.value == ir.AffineMap.get_identity(
        type_.rank, type_.context
    )


def dense_type(type_: ir.MemRefType) -> ir.MemRefType:
    return ir.MemRefType.get(type_.shape, type_.element_type, memory_space=type_.memory_space)


def strides_and_offset(type_: ir.MemRefType) -> tuple[list[int], int] | None:
    """None for a layout that is not strided. Unknown numbers are `DYNAMIC`."""
    try:
        strides, offset = type_.get_strides_and_offset()
    except RuntimeError:
        return None
    return list(strides), offset


def element_bytes(type_: ir.Type) -> int | None:
    """The bytes from one element to the next on a 64-bit target, or None if that is unknown."""
    if isinstance(type_, ir.IndexType):
        return 8
    if isinstance(type_, (ir.IntegerType, ir.FloatType)):
        return _next_power_of_two(math.ceil(type_.width / 8))
    if isinstance(type_, ir.ComplexType):
        part = element_bytes(type_.element_type)
        return part and 2 * part
    if isinstance(type_, ir.VectorType) and not type_.scalable:
        *outer, lanes = type_.shape or [1]
        lane = element_bytes(type_.element_type)
        packed = isinstance(type_.element_type, ir.IntegerType) and type_.element_type.width < 8
        return None if packed or not lane else math.prod(outer) * _next_power_of_two(lanes * lane)
    return None


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def static_bytes(type_: ir.Type) -> int | None:
    """The size of a dense buffer or tensor of this type, or None if it is not fixed."""
    if not isinstance(type_, (ir.MemRefType, ir.RankedTensorType)) or not type_.has_static_shape:
        return None
    width = element_bytes(type_.element_type)
    return width and width * math.prod(type_.shape)
