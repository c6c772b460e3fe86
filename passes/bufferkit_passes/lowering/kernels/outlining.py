"""Replaces each `linalg.generic` on strided buffers by a call. Equal ops share one function.

A kernel takes a pointer to the first element of each buffer, then whatever only the run will tell:
dynamic sizes and strides, and the values that the body captures. Ops that do not fit this form stay
as they are, for upstream's plain loops. Results may differ from those by the order of a sum.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.lowering.assertions import SITE_MARK
from bufferkit_passes.lowering.editor import call, cast, create, symbol_name
from bufferkit_passes.lowering.indexing import Subscript, input_count, subscripts
from bufferkit_passes.lowering.kernels.contraction import Contraction
from bufferkit_passes.lowering.kernels.disjoint import Origins
from bufferkit_passes.lowering.kernels.nest import Layout, Loop, by_locality, loops_of, merged
from bufferkit_passes.lowering.kernels.target import Target
from bufferkit_passes.lowering.kernels.writer import Size, Writer
from bufferkit_passes.lowering.layouts import DYNAMIC, descriptor_type, element_bytes, is_strided
from bufferkit_passes.traversal import all_ops

KERNEL_PREFIX = "bufferkit_kernel_"
_PURE_DIALECTS = ("arith.", "math.", "complex.", "index.", "linalg.", "builtin.")
_PLACEHOLDER = "bufferkit.body"


@dataclass
class _Body:
    """A flat body. Its `key` is equal for bodies that compute the same from the same inputs."""

    block: ir.Block
    ops: list[ir.Operation]
    captured: list[ir.Value]
    constants: list[ir.Operation]
    key: Hashable

    @property
    def counted(self) -> list[int]:
        """The loops whose counters it reads."""
        return sorted({op.attributes["dim"].value for op in self.ops if op.name == "linalg.index"})


def _attributes(op: ir.Operation) -> tuple[Hashable, ...]:
    named = (op.attributes[n] for n in range(len(op.attributes)))
    return tuple((each.name, each.attr) for each in named)


def _read_body(generic: ir.Operation) -> _Body | None:
    block = generic.regions[0].blocks[0]
    ops = [op.operation for op in block.operations]
    numbers = {value: number for number, value in enumerate(block.arguments)}
    captured, constants = [], []
    key: list[Hashable] = []
    for op in ops:
        name = op.name
        is_ours = name == "func.call" and op.attributes["callee"].value.startswith("bufferkit_")
        is_known = is_ours or name.startswith(_PURE_DIALECTS) or name == "memref.load"
        if len(op.regions) or not is_known:
            return None
        operands = list(op.operands)
        for value in operands:
            if value not in numbers:
                numbers[value] = len(numbers)
                source = defining_op(value)
                if (
                    source
                    and source.name == "arith.constant"
                    and SITE_MARK not in source.attributes
                ):
                    constants.append(source)
                    key.append(source.attributes["value"])
                else:
                    captured.append(value)
                    key.append(("captured", value.type))
        key.append((name, _attributes(op), *(numbers[value] for value in operands)))
        for result in op.results:
            numbers[result] = len(numbers)
            key.append(result.type)
    return _Body(block, ops, captured, constants, tuple(key))


def _is_multiply_add(body: _Body, inputs: int) -> bool:
    if inputs != 2 or [op.name for op in body.ops] != ["arith.mulf", "arith.addf", "linalg.yield"]:
        return False
    (multiply, add, end), (left, right, total) = body.ops, body.block.arguments[:3]
    return (
        str(total.type) in ("f32", "f64")
        and set(multiply.operands) == {left, right}
        and set(add.operands) == {multiply.result, total}
        and list(end.operands) == [add.result]
    )


class _Buffer:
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


def _write_loops(
    writer: Writer,
    generic: ir.Operation,
    body: _Body,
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
            f"{', '.join(types)} to {', '.join(types[n] for n in outputs)} {{{_PLACEHOLDER}}}"
        )
        for number, output in enumerate(outputs):
            writer.emit(f"memref.store %new#{number}, {places[output]}")


def _fill_in(kernel: ir.Operation, generic: ir.Operation, body: _Body, reduces: bool) -> None:
    """Put a copy of the body where its stand-in is."""
    stand_in = next(op for op in all_ops(kernel) if _PLACEHOLDER in op.attributes)
    arguments, given = list(body.block.arguments), list(stand_in.operands)
    parameters = list(kernel.regions[0].blocks[0].arguments)
    new = dict(zip(arguments, given, strict=False))
    new |= zip(reversed(body.captured), reversed(parameters), strict=False)
    counters = dict(zip(body.counted, given[len(arguments) :], strict=True))
    totals = set(arguments[input_count(generic) :]) if reduces else set()
    *ops, end = body.ops
    for op in body.constants + ops:
        if op.name == "linalg.index":
            new[op.result] = counters[op.attributes["dim"].value]
            continue
        copy = op.clone(ir.InsertionPoint(stand_in)).operation
        for number, value in enumerate(op.operands):
            copy.operands[number] = new[value]
        new |= zip(op.results, copy.results, strict=True)
        if op.name == "arith.addf" and _only_accumulates(op, totals):
            copy.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<reassoc>")
    for result, value in zip(stand_in.results, end.operands, strict=True):
        result.replace_all_uses_with(new[value])
    stand_in.erase()


def _only_accumulates(add: ir.Operation, totals: set[ir.Value]) -> bool:
    """Whether this is a plain sum, and not, say, a step of a compensated one."""
    users = [use.owner.operation.name for use in add.result.uses]
    return users == ["linalg.yield"] and any(
        value in totals and len(list(value.uses)) == 1 for value in add.operands
    )


class Outliner:
    def __init__(self, module: ir.Module, target: Target) -> None:
        self._module, self._target = module, target
        tops = (op.operation for op in module.body.operations)
        constants = (
            op for op in tops if op.name == "memref.global" and "constant" in op.attributes
        )
        self._origins = Origins(set(map(symbol_name, constants)))
        self._buffers: dict[ir.Type, _Buffer | None] = {}
        self._maps: dict[ir.Attribute, list[list[Subscript]]] = {}
        self._kernels: dict[Hashable, str] = {}

    def _buffer(self, memref: ir.Type) -> _Buffer | None:
        if memref not in self._buffers:
            suits = is_strided(memref) and memref.memory_space is None
            buffer = _Buffer(memref) if suits else None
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
            or not (body := _read_body(generic))
        ):
            return
        # An operand that is given twice, as for an update in place, is passed once.
        firsts = [
            operands.index(value) if b else n
            for n, (value, b) in enumerate(zip(operands, buffers, strict=True))
        ]
        shapes = (buffer.key if buffer else t for buffer, t in zip(buffers, types, strict=True))
        key = (maps, body.key, input_count(generic), *shapes, *firsts, *unaliased)
        if key not in self._kernels:
            self._kernels[key] = name = f"{KERNEL_PREFIX}{len(self._kernels)}"
            self._define(name, generic, body, buffers, firsts, unaliased)
        with ir.InsertionPoint(generic), generic.location:
            arguments = []
            for number, (value, buffer) in enumerate(zip(operands, buffers, strict=True)):
                if firsts[number] == number:
                    arguments += buffer.arguments(value) if buffer else [value]
            call(self._kernels[key], arguments + body.captured)
        generic.erase()

    def _define(
        self,
        name: str,
        generic: ir.Operation,
        body: _Body,
        buffers: list[_Buffer | None],
        firsts: list[int],
        unaliased: list[bool],
    ) -> None:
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
        parameters += [f"%captured{n}: {value.type}" for n, value in enumerate(body.captured)]
        names = [f"%buffer{n}" if buffers[n] else "" for n in firsts]
        operands = self._maps[generic.attributes["indexing_maps"]]
        loops, starts = loops_of(writer, operands, layouts, body.counted)

        tiled = False
        if (
            len(names) == 3
            and all(names)
            and firsts[2] == 2
            and _is_multiply_add(body, input_count(generic))
        ):
            element = body.block.arguments[2].type
            tiling = Contraction(writer, names, str(element), element_bytes(element), self._target)
            tiled = all(s.loop is not None for s in operands[2]) and tiling.write(loops, starts)
        if not tiled:
            _write_loops(writer, generic, body, names, loops, starts)
        text = f"func.func private @{name}({', '.join(parameters)}) {{\n{writer.text()}\nreturn }}"
        parsed = ir.Module.parse(text)
        kernel = parsed.body.operations[0].operation.clone(ir.InsertionPoint(self._module.body))
        if not tiled:
            reduces = any(loop.steps[len(names) - 1] == 0 for loop in loops)
            _fill_in(kernel.operation, generic, body, reduces)
