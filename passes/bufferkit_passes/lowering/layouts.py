"""How buffers and their elements lie in memory once lowered."""

from __future__ import annotations

import re

from bufferkit_passes.analysis.sizes import has_identity_layout
from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.abi import WORD


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def element_bytes(element: ir.Type) -> int:
    """The distance between neighbours in a buffer of this element type."""
    if isinstance(element, ir.VectorType):
        *outer, size = element.shape or [1]
        size *= element_bytes(element.element_type)
        if str(element.element_type) == "i1":
            size = -(-size // 8)
        size = _power_of_two(size)
        for extent in outer:
            size *= extent
        return size
    if isinstance(element, ir.ComplexType):
        return 2 * element_bytes(element.element_type)
    if isinstance(element, ir.MemRefType):
        return descriptor_words(element.rank) * WORD
    if isinstance(element, ir.UnrankedMemRefType):
        return 2 * WORD
    bits = re.match(r"(?:[su]?i|[bt]?f)(\d+)", str(element))
    return _power_of_two(-(-int(bits[1]) // 8)) if bits else WORD


def descriptor_words(rank: int) -> int:
    """Allocated pointer, aligned pointer, offset, then the sizes and the strides."""
    return 3 + 2 * rank


def pointer_type(buffer: ir.MemRefType) -> str:
    space = buffer.memory_space
    return f"!llvm.ptr<{space.value}>" if isinstance(space, ir.IntegerAttr) else "!llvm.ptr"


def descriptor_type(rank: int, pointer: str = "!llvm.ptr") -> str:
    arrays = f", array<{rank} x i64>" * 2 if rank else ""
    return f"!llvm.struct<({pointer}, {pointer}, i64{arrays})>"


def is_strided(buffer: ir.MemRefType) -> bool:
    layout = buffer.layout
    return isinstance(layout, ir.StridedLayoutAttr) or has_identity_layout(buffer)
