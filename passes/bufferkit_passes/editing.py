"""Making and remaking ops by name, which spares the slow import of each dialect's classes."""

from __future__ import annotations

from collections.abc import Sequence

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir
from bufferkit_passes.traversal import reachable_blocks

ADDRESS = "memref.extract_aligned_pointer_as_index"
_SEGMENTS = "operandSegmentSizes"
_PREDICATES = {"eq": 0, "ne": 1, "slt": 2, "sle": 3, "ult": 6, "ule": 7}


def integer(value: int, width: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(width), value)


def segments(*sizes: int) -> dict[str, ir.Attribute]:
    return {_SEGMENTS: ir.DenseI32ArrayAttr.get(sizes)}


def slice_attributes(
    offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> dict[str, ir.Attribute]:
    numbers = {"offsets": offsets, "sizes": sizes, "strides": strides}
    return {f"static_{name}": ir.DenseI64ArrayAttr.get(given) for name, given in numbers.items()}


def attributes_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    named = (op.attributes[index] for index in range(len(op.attributes)))
    return {entry.name: entry.attr for entry in named}


class Builder:
    """Inserts ops before `anchor`, or at the end of a block."""

    def __init__(self, anchor: ir.Operation | ir.Block, location: ir.Location) -> None:
        self.point = ir.InsertionPoint(anchor)
        self.location = location

    def op(
        self,
        name: str,
        operands: Sequence[ir.Value] = (),
        results: Sequence[ir.Type] = (),
        attributes: dict[str, ir.Attribute] | None = None,
        regions: int = 0,
        successors: Sequence[ir.Block] = (),
    ) -> ir.Operation:
        return ir.Operation.create(
            name,
            list(results),
            list(operands),
            attributes,
            list(successors),
            regions,
            self.location,
            self.point,
        ).operation

    def value(
        self,
        name: str,
        operands: Sequence[ir.Value],
        type_: ir.Type | None = None,
        attributes: dict[str, ir.Attribute] | None = None,
    ) -> ir.Value:
        """An op with one result, by default of its last operand's type."""
        return self.op(name, operands, [type_ or operands[-1].type], attributes).results[0]

    def constant(self, type_: ir.Type, number: int) -> ir.Value:
        return self.value("arith.constant", [], type_, {"value": ir.IntegerAttr.get(type_, number)})

    def index(self, number: int) -> ir.Value:
        return self.constant(ir.IndexType.get(), number)

    def compare(self, predicate: str, left: ir.Value, right: ir.Value) -> ir.Value:
        attributes = {"predicate": integer(_PREDICATES[predicate])}
        return self.value("arith.cmpi", [left, right], ir.IntegerType.get_signless(1), attributes)

    def extent(self, shaped: ir.Value, axis: int) -> ir.Value:
        dialect = "memref" if isinstance(shaped.type, ir.MemRefType) else "tensor"
        return self.value(f"{dialect}.dim", [shaped, self.index(axis)])

    def dynamic_extents(self, shaped: ir.Value) -> list[ir.Value]:
        shape = shaped.type.shape
        return [self.extent(shaped, axis) for axis, size in enumerate(shape) if size == DYNAMIC]

    def allocate(
        self, type_: ir.Type, extents: Sequence[ir.Value] = (), alignment: int = 0
    ) -> ir.Value:
        attributes = segments(len(extents), 0)
        if alignment:
            attributes["alignment"] = integer(alignment)
        return self.value("memref.alloc", extents, type_, attributes)

    def address(self, buffer: ir.Value) -> ir.Value:
        return self.value(ADDRESS, [buffer], ir.IndexType.get())

    def cast(self, buffer: ir.Value, type_: ir.Type) -> ir.Value:
        return buffer if buffer.type == type_ else self.value("memref.cast", [buffer], type_)

    def branch(
        self, condition: ir.Value, results: Sequence[ir.Type] = (), *, with_else: bool = False
    ) -> tuple[ir.Operation, list[Builder]]:
        """An `scf.if`, and a builder for each of its blocks, which still need their yields."""
        op = self.op("scf.if", [condition], results, regions=2)
        regions = [*op.regions][: 2 if with_else or results else 1]
        return op, [Builder(region.blocks.append(), self.location) for region in regions]


def remake(
    op: ir.Operation,
    operands: Sequence[ir.Value],
    results: Sequence[ir.Type] | None = None,
    attributes: dict[str, ir.Attribute] | None = None,
) -> ir.Operation:
    """A copy of `op` that has its regions and stands before it. The caller retires `op`."""
    new = Builder(op, op.location).op(
        op.name,
        operands,
        [value.type for value in [*op.results]] if results is None else results,
        attributes_of(op) | (attributes or {}),
        len(op.regions),
        [*op.successors],
    )
    for old_region, new_region in zip([*op.regions], [*new.regions], strict=True):
        for block in list(old_region.blocks):
            block.append_to(new_region)
    return new


def replace(op: ir.Operation, values: Sequence[ir.Value]) -> None:
    for old, new in zip([*op.results], values, strict=False):
        old.replace_all_uses_with(new)
    op.erase()


def extend(
    op: ir.Operation, operands: Sequence[ir.Value] = (), results: Sequence[ir.Type] = ()
) -> ir.Operation:
    """Replace `op` by one with more trailing operands and results."""
    attributes = {}
    if operands and _SEGMENTS in op.attributes:
        *sizes, last = op.attributes[_SEGMENTS]
        attributes = segments(*sizes, last + len(operands))
    types = [value.type for value in [*op.results]]
    new = remake(op, [*op.operands, *operands], [*types, *results], attributes)
    replace(op, [*new.results])
    return new


def forwarded_by(branch: ir.Operation) -> list[list[ir.Value]]:
    """What one of `ops.BRANCHES` passes to each of its successors."""
    counts, operands = [len(block.arguments) for block in branch.successors], [*branch.operands]
    values = iter(operands[len(operands) - sum(counts) :])
    return [[next(values) for _ in range(count)] for count in counts]


def set_forwarded(branch: ir.Operation, forwarded: Sequence[Sequence[ir.Value]]) -> None:
    """Replace a conditional branch or a switch by one that passes these values instead."""
    first_size, *sizes = [len(passed) for passed in forwarded]
    attributes = segments(1, first_size, sum(sizes))
    if "case_operand_segments" in branch.attributes:
        attributes["case_operand_segments"] = ir.DenseI32ArrayAttr.get(sizes)
    values = [value for passed in forwarded for value in passed]
    remake(branch, [branch.operands[0], *values], attributes=attributes)
    branch.erase()


def erase_blocks(blocks: Sequence[ir.Block]) -> None:
    """The bindings erase only ops, so the blocks go into one."""
    holder = ir.Operation.create("scf.execute_region", regions=1, ip=False).operation
    for block in blocks:
        block.append_to(holder.regions[0])
    holder.erase()


def order_blocks(region: ir.Region) -> None:
    """Drop the unreachable blocks, and put each other after those that dominate it."""
    order = reachable_blocks(region)
    reachable = set(order)
    erase_blocks([block for block in region.blocks if block not in reachable])
    for block in order:
        block.append_to(region)


def is_public(symbol: ir.Operation) -> bool:
    attributes = symbol.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value != "private"


def function_type(function: ir.Operation) -> ir.FunctionType:
    return function.attributes["function_type"].value


def signature_types(function: ir.Operation, side: str) -> list[ir.Type]:
    """The types of the arguments (`side` is "arg") or of the results ("res")."""
    type_ = function_type(function)
    return [each.maybe_downcast() for each in (type_.inputs if side == "arg" else type_.results)]


def signature_attributes(function: ir.Operation, side: str) -> list[dict[str, ir.Attribute]]:
    key = f"{side}_attrs"
    if key not in function.attributes:
        return [{} for _ in signature_types(function, side)]
    tables = [ir.DictAttr(table) for table in function.attributes[key]]
    return [{table[i].name: table[i].attr for i in range(len(table))} for table in tables]


def set_signature(
    function: ir.Operation,
    side: str,
    types: Sequence[ir.Type],
    attributes: Sequence[dict[str, ir.Attribute]],
) -> None:
    """Set a function's argument or result types and attributes. Its body is not touched."""
    old, key = function_type(function), f"{side}_attrs"
    inputs, results = (types, old.results) if side == "arg" else (old.inputs, types)
    new = ir.FunctionType.get(list(inputs), list(results))
    function.attributes["function_type"] = ir.TypeAttr.get(new)
    if any(attributes):
        function.attributes[key] = ir.ArrayAttr.get([ir.DictAttr.get(a) for a in attributes])
    elif key in function.attributes:
        del function.attributes[key]


def extend_signature(
    function: ir.Operation,
    side: str,
    types: Sequence[ir.Type],
    attributes: Sequence[dict[str, ir.Attribute]] = (),
) -> None:
    set_signature(
        function,
        side,
        [*signature_types(function, side), *types],
        [*signature_attributes(function, side), *(attributes or [{} for _ in types])],
    )


def unused_name(table: ir.SymbolTable, wanted: str) -> str:
    name, suffix = wanted, 0
    while name in table:
        suffix += 1
        name = f"{wanted}_{suffix}"
    return name
