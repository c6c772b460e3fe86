"""What callers from outside see of a plan: arguments, size functions, checks and attributes."""

from __future__ import annotations

from typing import Any

from bufferkit_passes import editing
from bufferkit_passes.analysis.sizes import DYNAMIC, has_identity_layout
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import OUT_PARAM, promote_results
from bufferkit_passes.editing import Builder
from bufferkit_passes.locations import error_at
from bufferkit_passes.passes import Log
from bufferkit_passes.planning.arenas import POOL
from bufferkit_passes.planning.arithmetic import Arithmetic
from bufferkit_passes.planning.extents import Extents
from bufferkit_passes.planning.polynomials import Polynomial, leaves_under
from bufferkit_passes.planning.pools import CANDIDATES
from bufferkit_passes.traversal import exits

PLAN = "bufferkit.plan"
SIZES_FOR = "bufferkit.sizes_for"  # on a size function: the function that it serves
SIZE_SCALARS = "bufferkit.scalars"  # on one: the integer arguments that follow the extents
SHAPE_FUNCTION = "bufferkit.shape_function"  # on a dynamic result that became an argument
ROLE = "bufferkit.role"  # on an allocation, until it is planned: which input or output it is


def attribute_of(data: Any) -> ir.Attribute:
    """Python data as an attribute. Entries that are None are left out."""
    if isinstance(data, dict):
        return ir.DictAttr.get({k: attribute_of(v) for k, v in data.items() if v is not None})
    if isinstance(data, list):
        return ir.ArrayAttr.get([attribute_of(item) for item in data])
    if isinstance(data, ir.Type):
        return ir.TypeAttr.get(data)
    if isinstance(data, int):
        return editing.integer(data)
    return ir.StringAttr.get(data) if isinstance(data, str) else data


def _entry_builder(function: ir.Operation) -> Builder:
    return Builder(function.regions[0].blocks[0].operations[0].operation, function.location)


def require(
    builder: Builder, predicate: str, left: ir.Value, right: ir.Value, message: str
) -> None:
    holds = builder.compare(predicate, left, right)
    builder.op("cf.assert", [holds], attributes={"msg": ir.StringAttr.get(message)})


def check_bounds(function: ir.Operation, bounds: dict[tuple[ir.Value, int | None], int]) -> None:
    builder, arguments = _entry_builder(function), [*function.regions[0].blocks[0].arguments]
    for (value, axis), limit in bounds.items():
        what = f"argument {arguments.index(value)}"
        if axis is not None:
            actual, what = builder.extent(value, axis), f"extent {axis} of {what}"
        elif isinstance(value.type, ir.IndexType):
            actual = value
        else:
            actual = builder.value("arith.index_cast", [value], ir.IndexType.get())
        message = f"{what} exceeds its declared bound of {limit}"
        require(builder, "sle", actual, builder.index(limit), message)


def add_size_function(
    function: ir.Operation, suffix: str, sizes: list[Polynomial], symbols: ir.SymbolTable
) -> ir.Attribute:
    """It takes the dynamic extents of the inputs, then any integer argument that a size needs."""
    arguments = [*function.regions[0].blocks[0].arguments]
    tables = editing.signature_attributes(function, "arg")
    given: list[object] = [
        (value, axis)
        for value, table in zip(arguments, tables, strict=True)
        if isinstance(value.type, ir.MemRefType) and OUT_PARAM not in table and POOL not in table
        for axis, size in enumerate(value.type.shape)
        if size == DYNAMIC
    ]
    needed = {atom.value for atom in leaves_under(sizes) if atom.axis is None}
    scalars = [index for index, value in enumerate(arguments) if value in needed]
    index = ir.IndexType.get()
    types = [index] * len(given) + [arguments[i].type for i in scalars]
    own_name = function.attributes["sym_name"].value
    name = editing.unused_name(symbols, f"{own_name}_{suffix}")
    attributes = {
        "sym_name": name,
        "function_type": ir.FunctionType.get(types, [index] * len(sizes)),
        SIZES_FOR: own_name,
    } | ({SIZE_SCALARS: scalars} if scalars else {})
    converted = {key: attribute_of(value) for key, value in attributes.items()}
    sizer = Builder(function, function.location).op("func.func", attributes=converted, regions=1)
    sizer.move_after(function)
    block = sizer.regions[0].blocks.append(*types)
    builder = Builder(block, function.location)
    names = dict(zip([*given, *(arguments[i] for i in scalars)], block.arguments, strict=True))
    arithmetic = Arithmetic(builder, names)
    builder.op("func.return", [arithmetic.value_of(size) for size in sizes])
    return ir.FlatSymbolRefAttr.get(name)


def results_to_arguments(
    function: ir.Operation, extents: Extents | None, symbols: ir.SymbolTable, log: Log
) -> None:
    """With `extents`, also the dynamic results whose shape follows from the arguments."""
    types, returns = editing.signature_types(function, "res"), exits(function.regions[0])
    shapes: dict[int, list[Polynomial]] = {}
    for index, type_ in enumerate(types):
        if isinstance(type_, ir.MemRefType) and type_.has_static_shape:
            shapes[index] = []
        elif isinstance(type_, ir.MemRefType) and extents:
            found = {tuple(extents.of(leaving.operands[index])) for leaving in returns}
            leaves = [leaf for shape in found for leaf in leaves_under(shape)]
            if len(found) == 1 and all(map(extents.is_argument, leaves)):
                shapes[index] = list(found.pop())
    tables = editing.signature_attributes(function, "res")
    for index, shape in shapes.items():
        if shape:
            tables[index][SHAPE_FUNCTION] = add_size_function(
                function, f"result{index}_shape", shape, symbols
            )
    editing.set_signature(function, "res", types, tables)
    promote_results(function, [], shapes, {}, log)
    arguments, arithmetic = (
        [*function.regions[0].blocks[0].arguments],
        Arithmetic(_entry_builder(function)),
    )
    for out, (index, shape) in zip(
        arguments[len(arguments) - len(shapes) :], shapes.items(), strict=True
    ):
        for given, wanted in zip(arithmetic.builder.dynamic_extents(out), shape, strict=True):
            message = f"the buffer given for result {index} has the wrong shape"
            require(arithmetic.builder, "eq", given, arithmetic.value_of(wanted), message)


def arguments_to_allocations(function: ir.Operation, alignment: int) -> None:
    """Replace each buffer argument by an allocation that is marked with its role."""
    block, builder = function.regions[0].blocks[0], _entry_builder(function)
    tables, kept = editing.signature_attributes(function, "arg"), []
    counts = {"input": 0, "output": 0}
    for index, (argument, table) in enumerate(zip([*block.arguments], tables, strict=True)):
        type_ = argument.type
        if not isinstance(type_, (ir.MemRefType, ir.UnrankedMemRefType)):
            kept.append(index)
            continue
        if not (
            isinstance(type_, ir.MemRefType)
            and type_.has_static_shape
            and has_identity_layout(type_)
        ):
            raise error_at(function, f"io-in-workspace needs static, dense buffers, not {type_}")
        role = "output" if OUT_PARAM in table else "input"
        buffer = builder.allocate(type_, alignment=alignment)
        attributes = buffer.owner.operation.attributes
        attributes[ROLE] = attribute_of([role, counts[role]])
        if CANDIDATES in table:
            attributes[CANDIDATES] = table[CANDIDATES]
        counts[role] += 1
        argument.replace_all_uses_with(buffer)
    for index in sorted(set(range(len(tables))) - set(kept), reverse=True):
        block.erase_argument(index)
    editing.set_signature(
        function, "arg", [v.type for v in block.arguments], [tables[i] for i in kept]
    )
