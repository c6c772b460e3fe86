"""Cuts a function into segments, the runs of tensor ops that are understood, each with its graph.

Reading changes nothing. A segment's new ops will stand where it ends, so constants, shape
arithmetic and asserts within it simply stay where they are, ahead of it. Any other op ends the
segment, so nothing ever moves across an effect.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import NEWER_UPSTREAM, defining_op, ir
from bufferkit_passes.ops import WRITABLE
from bufferkit_passes.tensor.extents import (
    Extent,
    Shape,
    plus,
    product,
    quotient,
    without_units,
)
from bufferkit_passes.tensor.graph import Assemble, Graph, plain_value
from bufferkit_passes.tensor.scalars import Facts, NotUnderstood, is_zero
from bufferkit_passes.tensor.structured import StructuredReader
from bufferkit_passes.tensor.values import (
    INDEX,
    Box,
    Outside,
    Result,
    Scalar,
    Splat,
    Value,
    reshaped,
    sliced,
    with_entry,
)

_PURE = ("arith.", "math.", "index.", "tensor.", "affine.apply", "affine.min", "affine.max")
# Ops whose blocks run their ops in order. Others' blocks are only searched for uses.
_SEQUENTIAL = {
    *("func.func", "affine.for", "affine.if"),
    *("scf.for", "scf.if", "scf.while", "scf.execute_region", "scf.index_switch"),
}


@dataclass(eq=False)
class Segment:
    """`graph.outputs` replace `replaced`, and have those `shapes` once given their unit axes."""

    end: ir.Operation | None = None
    graph: Graph = field(default_factory=Graph)
    ops: list[ir.Operation] = field(default_factory=list)
    values: dict[ir.Value, Value] = field(default_factory=dict)
    replaced: dict[ir.Value, Shape] = field(default_factory=dict)
    # Its `tensor.dim` ops, which others between them and its end may use.
    queries: list[Segment] = field(default_factory=list)
    # Empties, fills and the like, which it sees through, and which go if nothing else needs them.
    leftovers: list[ir.Operation] = field(default_factory=list)


class FunctionReader:
    def __init__(self, function: ir.Operation) -> None:
        self.facts = Facts(self._mention)
        self.structured = StructuredReader(self.facts, self._value_of)
        self.segments: list[Segment] = []
        self.segment = Segment()
        self.owner: dict[ir.Value, Segment] = {}
        self.last_reader: dict[ir.Value, Segment | None] = {}
        self.splats: dict[ir.Value, tuple[Splat, list[ir.Operation]]] = {}
        self.read_splats: set[ir.Value] = set()
        self.temporaries: list[tuple[Outside, Segment]] = []
        self.unwritable = _unwritable_arguments(function)
        self.views: dict[str, Callable[[ir.Operation, list[ir.Value]], tuple[Value, Shape]]] = {
            "tensor.cast": self._cast,
            "tensor.collapse_shape": self._collapse,
            "tensor.expand_shape": self._expand,
            "tensor.reshape": self._reshape,
            "tensor.extract_slice": self._slice,
            "tensor.pad": self._pad,
            "tensor.concat": self._concat,
        }
        self.pending = [(function, True)]
        for op, is_sequential in self.pending:
            for region in op.regions:
                for block in region.blocks:
                    self._read_block(block, is_sequential and op.name in _SEQUENTIAL)
        for value, segment in self.temporaries:
            value.dies = self.last_reader[value.source] is segment

    def _read_block(self, block: ir.Block, rewritable: bool) -> None:
        for view in block.operations:
            op = view.operation
            name, operands = op.name, list(op.operands)
            if rewritable:
                try:
                    self._read_op(op, name, operands)
                    continue
                except NotUnderstood:
                    self._end_segment(op)
            for operand in operands:
                self._mention(operand)
                self.last_reader[operand] = None
            if len(op.regions):
                self.pending.append((op, rewritable))

    def _end_segment(self, op: ir.Operation) -> None:
        if self.segment.ops:
            self.segment.end = op
            self.segments.append(self.segment)
        self.segment = Segment()

    def _mention(self, value: ir.Value) -> None:
        """Note that `value` is needed outside the segment that makes it."""
        if (owner := self.owner.get(value)) and value not in owner.replaced:
            owner.replaced[value] = self.facts.shapes[value]
            owner.graph.outputs.append(owner.values[value])

    def _read_op(self, op: ir.Operation, name: str, operands: list[ir.Value]) -> None:
        segment = self.segment
        if name == "linalg.fill" and operands[1] in self.splats and self._fill(op, operands):
            return
        if name.startswith("linalg.") and name != "linalg.yield":
            self._structured(op, operands)
        elif name in self.views and (name != "tensor.cast" or operands[0] in segment.values):
            self._define(op.result, *self.views[name](op, operands))
        elif name == "tensor.dim" and self.owner.get(operands[0]) is segment:
            self._query(op, operands)
            return
        elif name.startswith((*_PURE, "cf.assert")) and not len(op.regions):
            if any(self.owner.get(operand) is segment for operand in operands):
                raise NotUnderstood
            self._passing(op, name, operands)
            return
        else:
            raise NotUnderstood
        segment.ops.append(op)

    def _passing(self, op: ir.Operation, name: str, operands: list[ir.Value]) -> None:
        for operand in operands:
            self._mention(operand)
        if name == "tensor.empty" and self.facts.type_of(op.result).element:
            static, element = self.facts.tensor_type(op.result)
            if _is_positive(shape := self.facts.filled(static, operands)):
                self.facts.shapes[op.result] = shape
                self.splats[op.result] = Splat(without_units(shape), element, None), [op]

    def _fill(self, op: ir.Operation, operands: list[ir.Value]) -> bool:
        under, ops = self.splats[operands[1]]
        if self.facts.type_of(operands[0]).text != under.element.text or len(op.attributes) > 2:
            return False
        splat = Splat(under.shape, under.element, self.facts.scalar(operands[0]))
        self.facts.shapes[op.result] = self.facts.shape_of(operands[1])
        self.splats[op.result] = splat, [op, *ops]
        self.segment.graph.shares_destinations |= operands[1] in self.read_splats
        self.read_splats.add(operands[1])
        return True

    def _query(self, op: ir.Operation, operands: list[ir.Value]) -> None:
        axis = self.facts.extent(operands[1])
        if not isinstance(axis, int) or not 0 <= axis < len(self.facts.shape_of(operands[0])):
            raise NotUnderstood
        graph = Graph(outputs=[Scalar(self.facts.extent(op.result), INDEX)])
        self.segment.queries.append(Segment(op, graph, [op], replaced={op.result: ()}))

    def _define(self, result: ir.Value, value: Value, shape: Shape) -> None:
        self.segment.values[result], self.owner[result] = value, self.segment
        self.facts.shapes[result] = shape

    def _value_of(self, operand: ir.Value) -> Value:
        segment = self.segment
        if (value := segment.values.get(operand)) is not None:
            return value
        if operand in self.splats or self._is_splat_constant(operand):
            splat, ops = self.splats[operand]
            segment.leftovers += ops
            segment.graph.reads_splat_constants |= ops[0].name == "arith.constant"
            segment.graph.shares_destinations |= operand in self.read_splats
            self.read_splats.add(operand)
            return splat
        if self.facts.type_of(operand).shape is None:
            return self.facts.scalar(operand)
        self._mention(operand)
        shape = self.facts.declared_shape(operand)
        if any(
            isinstance(a, int) != isinstance(b, int)
            for a, b in zip(shape, self.facts.shape_of(operand), strict=True)
        ):
            self.facts.shapes[operand] = shape
        outside = Outside(operand, shape, self.facts.tensor_type(operand)[1])
        if (op := defining_op(operand)) and not op.name.startswith(("arith.", "bufferization.")):
            self.temporaries.append((outside, segment))
            self.last_reader[operand] = segment
        value = segment.values[operand] = reshaped(outside, without_units(shape))
        return value

    def _is_splat_constant(self, operand: ir.Value) -> bool:
        _, element, shape = self.facts.type_of(operand)
        if shape is None or element is None or element.text.startswith("complex"):
            return False
        if not (op := defining_op(operand)) or op.name != "arith.constant":
            return False
        dense = op.attributes["value"]
        if not isinstance(dense, ir.DenseElementsAttr) or not dense.is_splat:
            return False
        constant = dense.get_splat_value()
        if element.text.startswith(("ui", "si")):  # arith has no such scalar constants
            return False
        scalar = Scalar(str(constant), element, is_zero(constant))
        self.splats[operand] = Splat(without_units(shape), element, scalar), [op]
        return True

    def _structured(self, op: ir.Operation, operands: list[ir.Value]) -> None:
        results = list(op.results)
        for destination in operands[len(operands) - len(results) :]:
            base = self._value_of(destination).base
            # The author chose to update that tensor in place: a loop's state, a donated argument.
            if isinstance(base, Outside) and base.source not in self.unwritable:
                maker = defining_op(base.source)
                if maker is None or maker.name != "arith.constant":
                    raise NotUnderstood
        node, shapes = self.structured.read(op, operands)
        # A copy of an outside tensor may be a snapshot of a buffer that is written later.
        if (value := plain_value(node)) is not None and not isinstance(value.base, Outside):
            self._define(results[0], value, shapes[0])
            return
        self.segment.graph.nodes.append(node)
        for result, value, shape in zip(results, node.results, shapes, strict=True):
            self._define(result, value, shape)

    def _reshaped(self, source: ir.Value, shape: Shape) -> tuple[Value, Shape]:
        value = self._value_of(source)
        if not _is_positive(shape) or product(shape) != product(value.shape):
            raise NotUnderstood
        squeezed = without_units(shape)
        dynamic = max(sum(not isinstance(n, int) for n in s) for s in (squeezed, value.shape))
        if not NEWER_UPSTREAM and dynamic > 1 and squeezed != value.shape:
            raise NotUnderstood  # LLVM 19 cannot bufferize every such expand_shape.
        return reshaped(value, squeezed), shape

    def _cast(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        shape, static = self.facts.shape_of(operands[0]), self.facts.tensor_type(op.result)[0]
        if any(size not in (DYNAMIC, known) for size, known in zip(static, shape, strict=True)):
            raise NotUnderstood
        return self._reshaped(operands[0], shape)

    def _groups(self, op: ir.Operation) -> list[list[int]]:
        return [[axis.value for axis in group] for group in op.attributes["reassociation"]]

    def _source_shape(self, source: ir.Value) -> Shape:
        self._value_of(source)
        return self.facts.shape_of(source)

    def _collapse(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        shape: Shape = self.facts.tensor_type(op.result)[0]
        if DYNAMIC in shape:
            source = self._source_shape(operands[0])
            shape = tuple(product(source[axis] for axis in group) for group in self._groups(op))
        return self._reshaped(operands[0], shape)

    def _expand(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        static = self.facts.tensor_type(op.result)[0]
        if DYNAMIC not in static:
            return self._reshaped(operands[0], static)
        shape = self.facts.mixed(op.attributes["static_output_shape"], operands[1:])
        for whole, group in zip(self._source_shape(operands[0]), self._groups(op), strict=True):
            unknown = [axis for axis in group if static[axis] == DYNAMIC]
            rest = quotient(whole, product(static[axis] for axis in group if axis not in unknown))
            if len(unknown) == 1 and rest is not None:
                shape = with_entry(shape, unknown[0], rest)
        return self._reshaped(operands[0], shape)

    def _reshape(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        shape: Shape = self.facts.tensor_type(op.result)[0]
        sizes = defining_op(operands[1])
        if sizes and sizes.name in ("tensor.from_elements", "arith.constant"):
            self.segment.leftovers.append(sizes)
        if DYNAMIC in shape:
            if not sizes or sizes.name != "tensor.from_elements":
                raise NotUnderstood
            given = zip(shape, sizes.operands, strict=True)
            shape = tuple(self.facts.extent(size) if n == DYNAMIC else n for n, size in given)
        return self._reshaped(operands[0], shape)

    def _slice(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        source, rest = self._value_of(operands[0]), operands[1:]
        offsets, sizes, strides = (
            self.facts.mixed(op.attributes[f"static_{name}"], rest)
            for name in ("offsets", "sizes", "strides")
        )
        whole = self.facts.shape_of(operands[0])
        if not _is_positive(sizes + strides) or not _is_within(Box(offsets, sizes), strides, whole):
            raise NotUnderstood
        box = _squeezed(Box(offsets, sizes), whole)
        value = sliced(source, box, _squeezed(Box(strides, sizes), whole).offsets)
        declared = ir.DenseI64ArrayAttr(op.attributes["static_sizes"])
        kept = iter([size for size, static in zip(sizes, declared, strict=True) if static != 1])
        return value, tuple(
            1 if n == 1 else next(kept) for n in self.facts.tensor_type(op.result)[0]
        )

    def _pad(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        block = op.regions[0].blocks[0]
        first = block.operations[0].operation
        if first.name != "tensor.yield" or len(op.attributes) > 3:
            raise NotUnderstood
        if first.operands[0] in list(block.arguments):
            raise NotUnderstood
        inner, rest = self._source_shape(operands[0]), operands[1:]
        low, high = (self.facts.mixed(op.attributes[f"static_{n}"], rest) for n in ("low", "high"))
        if any(isinstance(amount, int) and amount < 0 for amount in low + high):
            raise NotUnderstood
        shape = tuple(plus(size, plus(a, b)) for size, a, b in zip(inner, low, high, strict=True))
        if shape == inner:
            return self._value_of(operands[0]), shape
        padding = self.facts.scalar(first.operands[0])
        return self._assembled(op, [(operands[0], Box(low, inner))], padding, shape)

    def _concat(self, op: ir.Operation, operands: list[ir.Value]) -> tuple[Value, Shape]:
        axis = op.attributes["dim"].value
        shapes = [self._source_shape(operand) for operand in operands]
        if len(operands) == 1:
            return self._value_of(operands[0]), shapes[0]
        end: Extent = 0
        pieces = []
        for operand, shape in zip(operands, shapes, strict=True):
            pieces.append((operand, Box(with_entry((0,) * len(shape), axis, end), shape)))
            end = plus(end, shape[axis])
        whole = tuple(
            next((size for size in sizes if isinstance(size, int)), sizes[0])
            for sizes in zip(*shapes, strict=True)
        )
        return self._assembled(op, pieces, None, with_entry(whole, axis, end))

    def _assembled(
        self,
        op: ir.Operation,
        pieces: list[tuple[ir.Value, Box]],
        padding: Scalar | None,
        shape: Shape,
    ) -> tuple[Value, Shape]:
        squeezed = [(self._value_of(piece), _squeezed(box, shape)) for piece, box in pieces]
        result = Result(without_units(shape), self.facts.tensor_type(op.result)[1])
        self.segment.graph.nodes.append(Assemble(op, squeezed, padding, result))
        return result, shape


def _is_positive(shape: Shape) -> bool:
    return all((size if isinstance(size, int) else size.factor) > 0 for size in shape)


def _is_within(box: Box, strides: Shape, whole: Shape) -> bool:
    """False if a slice is certainly out of bounds, which the verifier would reject once static."""
    for offset, size, stride, limit in zip(*box, strides, whole, strict=True):
        reach = (size - 1) * stride if isinstance(size, int) and isinstance(stride, int) else 0
        if isinstance(offset, int) and isinstance(limit, int) and not 0 <= offset < limit - reach:
            return False
    return True


def _squeezed(box: Box, whole: Shape) -> Box:
    kept = [axis for axis, size in enumerate(whole) if size != 1]
    if any(size != 1 and axis not in kept for axis, size in enumerate(box.sizes)):
        raise NotUnderstood
    return Box(tuple([box.offsets[n] for n in kept]), tuple([box.sizes[n] for n in kept]))


def _unwritable_arguments(function: ir.Operation) -> set[ir.Value]:
    """The arguments that a public function must not update in place."""
    attributes, blocks = function.attributes, function.regions[0].blocks
    if not len(blocks) or (
        "sym_visibility" in attributes and attributes["sym_visibility"].value != "public"
    ):
        return set()
    arguments = list(blocks[0].arguments)
    if "arg_attrs" not in attributes:
        return set(arguments)
    tables = zip(arguments, map(ir.DictAttr, attributes["arg_attrs"]), strict=True)
    return {
        argument for argument, table in tables if not (WRITABLE in table and table[WRITABLE].value)
    }
