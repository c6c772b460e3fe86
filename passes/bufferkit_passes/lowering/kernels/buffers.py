"""How a buffer reaches a kernel: a pointer to its first element, and its dynamic sizes."""

from __future__ import annotations

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.lowering.editor import cast, create, index_constant
from bufferkit_passes.lowering.kernels.nest import Layout
from bufferkit_passes.lowering.kernels.writer import Writer
from bufferkit_passes.lowering.layouts import descriptor_type, element_bytes

_SAME_POINTER = {f"memref.{name}" for name in ("subview", "expand_shape", "collapse_shape")}
_NEXT_OPERAND = -(2**31)


def _field(buffer: ir.Value, result: ir.Type, *position: int) -> ir.Value:
    descriptor = cast(buffer, ir.Type.parse(descriptor_type(buffer.type.rank)))
    at = ir.DenseI64ArrayAttr.get(position)
    return create("llvm.extractvalue", [descriptor], result, position=at)


def _advanced(pointer: ir.Value, count: ir.Value, size: int) -> ir.Value:
    return create(
        "llvm.getelementptr",
        [pointer, count],
        pointer.type,
        rawConstantIndices=ir.DenseI32ArrayAttr.get([_NEXT_OPERAND]),
        elem_type=ir.TypeAttr.get(ir.Type.parse(f"!llvm.array<{size} x i8>")),
    )


def _aligned_pointer(buffer: ir.Value) -> ir.Value:
    """Going round the views leaves most of them unused, and each would lower to dozens of ops."""
    shifts = []
    while (op := defining_op(buffer)) and (op.name in _SAME_POINTER or op.name == "memref.view"):
        if op.name == "memref.view":
            shifts.append(op.operands[1])
        buffer = op.operands[0]
    pointer = _field(buffer, ir.Type.parse("!llvm.ptr"), 1)
    for shift in shifts:
        pointer = _advanced(pointer, cast(shift, ir.IntegerType.get_signless(64)), 1)
    return pointer


class Buffer:
    """What a kernel needs to know of one buffer type."""

    def __init__(self, memref: ir.MemRefType) -> None:
        self.element = memref.element_type
        self.strides, self.offset = memref.get_strides_and_offset()
        self.sizes = memref.shape
        self.key = (self.element, tuple(self.sizes), tuple(self.strides))

    def arguments(self, value: ir.Value) -> list[ir.Value]:
        word, size = ir.IntegerType.get_signless(64), element_bytes(self.element)
        first = _aligned_pointer(value)
        if self.offset == DYNAMIC:
            first = _advanced(first, _field(value, word, 2), size)
        elif self.offset:
            first = _advanced(first, cast(index_constant(self.offset), word), size)
        return [first] + [
            cast(_field(value, word, group, axis), ir.IndexType.get())
            for group, numbers in ((3, self.sizes), (4, self.strides))
            for axis, number in enumerate(numbers)
            if number == DYNAMIC
        ]

    def receive(self, writer: Writer, name: str, noalias: bool) -> tuple[list[str], Layout]:
        """Define `name` as a flat buffer. Returns the parameters that this takes."""
        descriptor = descriptor_type(1)
        value = writer.let(f"llvm.mlir.zero : {descriptor}")
        value = writer.let(f"llvm.insertvalue {name}_first, {value}[1] : {descriptor}")
        flat = f"memref<?x{self.element}>"
        writer.emit(f"{name} = builtin.unrealized_conversion_cast {value} : {descriptor} to {flat}")
        sizes, strides = (
            [f"{name}_{what}{axis}" if n == DYNAMIC else n for axis, n in enumerate(numbers)]
            for what, numbers in (("size", self.sizes), ("stride", self.strides))
        )
        parameters = [f"{name}_first: !llvm.ptr{' {llvm.noalias}' * noalias}"]
        parameters += [f"{size}: index" for size in sizes + strides if isinstance(size, str)]
        return parameters, Layout(sizes, strides)
