"""What a value's type says about whether it is, or may stand for, a buffer."""

from __future__ import annotations

from bufferkit_passes.bindings import ir

_BUFFER_TYPES = (ir.MemRefType, ir.UnrankedMemRefType)
_TENSOR_TYPES = (ir.RankedTensorType, ir.UnrankedTensorType)


def is_buffer(type_: ir.Type) -> bool:
    return isinstance(type_, _BUFFER_TYPES)


def is_tensor(type_: ir.Type) -> bool:
    return isinstance(type_, _TENSOR_TYPES)


def could_be_address(type_: ir.Type) -> bool:
    return isinstance(type_, ir.IndexType) or (
        isinstance(type_, ir.IntegerType) and type_.width >= 64
    )


def is_number(type_: ir.Type) -> bool:
    numbers = (ir.IntegerType, ir.IndexType, ir.FloatType, ir.VectorType, ir.ComplexType)
    return isinstance(type_, (*numbers, ir.FunctionType))
