"""How a buffer reaches a kernel: a pointer to its first element, and its dynamic sizes."""

from __future__ import annotations

from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.editor import cast, create
from bufferkit_passes.lowering.kernels.nest import Layout
from bufferkit_passes.lowering.kernels.writer import Writer
from bufferkit_passes.lowering.layouts import DYNAMIC, descriptor_type, element_bytes


class Buffer:
    """What a kernel needs to know of one buffer type."""

    def __init__(self, memref: ir.MemRefType) -> None:
        self.element = memref.element_type
        self.strides, self.offset = memref.get_strides_and_offset()
        self.sizes = memref.shape
        self.descriptor = ir.Type.parse(descriptor_type(memref.rank))
        self.key = (self.element, tuple(self.sizes), tuple(self.strides))

    def arguments(self, value: ir.Value) -> list[ir.Value]:
        pointer, word = ir.Type.parse("!llvm.ptr"), ir.IntegerType.get_signless(64)
        descriptor = cast(value, self.descriptor)

        def field(result: ir.Type, *position: int) -> ir.Value:
            at = ir.DenseI64ArrayAttr.get(position)
            return create("llvm.extractvalue", [descriptor], result, position=at)

        first = field(pointer, 1)
        if self.offset:
            first = create(
                "llvm.getelementptr",
                [first, field(word, 2)],
                pointer,
                rawConstantIndices=ir.DenseI32ArrayAttr.get([-(2**31)]),  # "the next operand"
                elem_type=ir.TypeAttr.get(
                    ir.Type.parse(f"!llvm.array<{element_bytes(self.element)} x i8>")
                ),
            )
        return [first] + [
            cast(field(word, group, axis), ir.IndexType.get())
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
