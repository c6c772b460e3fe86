"""Replaces each `linalg.generic` on strided buffers by a call. Like ops share one function.

A kernel takes a pointer to the first element of each buffer, then all but the smallest sizes and
strides, then the values that the body captures. Ops that do not fit this form stay as they are, for
upstream's plain loops. Results may differ from those by the rounding of a sum.
"""

from __future__ import annotations

from collections.abc import Hashable

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.editor import call, symbol_name
from bufferkit_passes.lowering.indexing import Subscript, input_count, subscripts
from bufferkit_passes.lowering.kernels.body import (
    STAND_IN,
    Body,
    fill_in,
    is_multiply_add,
    read_body,
)
from bufferkit_passes.lowering.kernels.buffers import Buffer
from bufferkit_passes.lowering.kernels.contraction import Contraction
from bufferkit_passes.lowering.kernels.disjoint import Origins
from bufferkit_passes.lowering.kernels.nest import Layout, Loop, by_locality, loops_of, merged
from bufferkit_passes.lowering.kernels.target import Target
from bufferkit_passes.lowering.kernels.writer import Size, Writer
from bufferkit_passes.lowering.layouts import element_bytes, is_strided
from bufferkit_passes.traversal import all_ops

KERNEL_PREFIX = "bufferkit_kernel_"
# Larger sizes are passed to a kernel, so that it serves many shapes. Tiles need their own known.
_LARGEST_IN_LOOPS, _LARGEST_IN_TILES = 8, 16


def _write_loops(
    writer: Writer,
    generic: ir.Operation,
    body: Body,
    buffers: list[str],
    loops: list[Loop],
    starts: list[Size],
) -> None:
    """Loads, one op that stands in for the body, and stores."""
    arguments, inputs = list(body.block.arguments), input_count(generic)
    outputs = range(inputs, len(arguments))
    weights = [
        2 if n in outputs else int(any(True for _ in value.uses))
        for n, value in enumerate(arguments)
    ]
    with writer.loops(merged(writer, by_locality(loops, weights, outputs)), starts) as offsets:
        # For an update in place, LLVM must see one offset, or it will not vectorize.
        paths = list(zip(buffers, subscripts(generic), strict=True))
        offsets[: len(paths)] = [offsets[paths.index(path)] for path in paths]
        places = [
            f"{buffer}[{writer.index(offset)}] : memref<?x{value.type}>"
            for buffer, offset, value in zip(buffers, offsets, arguments, strict=False)
        ]
        values = [
            writer.let(f"memref.load {place}") if buffer else f"%scalar{n}"
            for n, (buffer, place) in enumerate(zip(buffers, places, strict=True))
        ]
        values += map(writer.index, offsets[len(arguments) :])
        types = [str(value.type) for value in arguments] + ["index"] * len(body.counted)
        writer.emit(
            f"%new:{len(outputs)} = builtin.unrealized_conversion_cast {', '.join(values)} : "
            f"{', '.join(types)} to {', '.join(types[n] for n in outputs)} {{{STAND_IN}}}"
        )
        for number, output in enumerate(outputs):
            writer.emit(f"memref.store %new#{number}, {places[output]}")


class Outliner:
    def __init__(self, module: ir.Module, target: Target) -> None:
        self._module, self._target = module, target
        tops = (op.operation for op in module.body.operations)
        constants = (
            op for op in tops if op.name == "memref.global" and "constant" in op.attributes
        )
        self._origins = Origins(set(map(symbol_name, constants)))
        self._buffers: dict[ir.Type, Buffer | None] = {}
        self._maps: dict[ir.Attribute, list[list[Subscript]]] = {}
        self._kernels: dict[Hashable, str] = {}
        self._calls: dict[Hashable, tuple[str, list[int]]] = {}

    def _buffer(self, memref: ir.Type) -> Buffer | None:
        if memref not in self._buffers:
            suits = is_strided(memref) and memref.memory_space is None
            buffer = Buffer(memref) if suits else None
            backwards = buffer and any(DYNAMIC < stride < 0 for stride in buffer.strides)
            self._buffers[memref] = None if backwards else buffer
        return self._buffers[memref]

    def unaliased(self, generic: ir.Operation) -> list[bool]:
        """Which operands no write can clash with. Ask before checks hide where they come from."""
        operands = list(generic.operands)
        written = operands[input_count(generic) :]
        loads = [op for op in all_ops(generic) if op.name == "memref.load"]
        loaded = [op.operands[0] for op in loads]
        buffers = [value for value in operands if isinstance(value.type, ir.MemRefType)]
        clashing = set()
        for target in written:
            for other in [value for value in buffers if value != target] + loaded:
                if not self._origins.are_disjoint(target, other):
                    clashing |= {target, other}
        return [value not in clashing for value in operands]

    def outline(self, generic: ir.Operation, unaliased: list[bool]) -> None:
        maps = generic.attributes["indexing_maps"]
        if maps not in self._maps:
            self._maps[maps] = subscripts(generic)
        operands = list(generic.operands)
        types = [value.type for value in operands]
        buffers = [self._buffer(t) if isinstance(t, ir.MemRefType) else None for t in types]
        if (
            any(subscript.steps is None for axes in self._maps[maps] for subscript in axes)
            or any(
                isinstance(t, ir.ShapedType) and not b for t, b in zip(types, buffers, strict=True)
            )
            or input_count(generic) == len(operands)
            or not (body := read_body(generic))
        ):
            return
        # An operand that is given twice, as for an update in place, is passed once.
        firsts = [
            operands.index(value) if b else n
            for n, (value, b) in enumerate(zip(operands, buffers, strict=True))
        ]
        shapes = (buffer.key if buffer else t for buffer, t in zip(buffers, types, strict=True))
        key = (maps, body.key, input_count(generic), *shapes, *firsts, *unaliased)
        if key not in self._calls:
            self._calls[key] = self._define(generic, body, buffers, firsts, unaliased)
        name, sizes = self._calls[key]
        with ir.InsertionPoint(generic), generic.location:
            arguments = []
            for number, (value, buffer) in enumerate(zip(operands, buffers, strict=True)):
                if firsts[number] == number:
                    arguments += buffer.arguments(value) if buffer else [value]
            call(name, [*arguments, *sizes, *body.captured])
        generic.erase()

    def _define(
        self,
        generic: ir.Operation,
        body: Body,
        buffers: list[Buffer | None],
        firsts: list[int],
        unaliased: list[bool],
    ) -> tuple[str, list[int]]:
        """The name of a kernel for this op, and the sizes to pass to it."""
        writer = Writer()
        parameters: list[str] = []
        layouts: list[Layout] = []
        for number, buffer in enumerate(buffers):
            if firsts[number] != number:
                layouts.append(layouts[firsts[number]])
            elif buffer:
                received, layout = buffer.receive(writer, f"%buffer{number}", unaliased[number])
                parameters += received
                layouts.append(layout)
            else:
                parameters.append(f"%scalar{number}: {generic.operands[number].type}")
                layouts.append(Layout((), ()))
        names = [f"%buffer{n}" if buffers[n] else "" for n in firsts]
        operands = self._maps[generic.attributes["indexing_maps"]]
        loops, starts = loops_of(writer, operands, layouts, body.counted)

        tiled = False
        if (
            len(names) == 3
            and all(names)
            and firsts[2] == 2
            and is_multiply_add(body, input_count(generic))
        ):
            element = body.block.arguments[2].type
            tiling = Contraction(writer, names, str(element), element_bytes(element), self._target)
            tiled = all(s.loop is not None for s in operands[2]) and tiling.write(loops, starts)
        if not tiled:
            _write_loops(writer, generic, body, names, loops, starts)
        code, sizes = writer.text(_LARGEST_IN_TILES if tiled else _LARGEST_IN_LOOPS)
        parameters += [f"{name}: index" for name in sizes]
        parameters += [f"%captured{n}: {value.type}" for n, value in enumerate(body.captured)]
        text = f"({', '.join(parameters)}) {{\n{code}\nreturn }}"
        reduces = any(loop.steps[len(names) - 1] == 0 for loop in loops)
        key = (text, body.key, reduces)
        if key not in self._kernels:
            self._kernels[key] = name = f"{KERNEL_PREFIX}{len(self._kernels)}"
            parsed = ir.Module.parse(f"func.func private @{name}{text}")
            kernel = parsed.body.operations[0].operation.clone(ir.InsertionPoint(self._module.body))
            if not tiled:
                fill_in(kernel.operation, generic, body, reduces)
        return self._kernels[key], list(sizes.values())
