"""Functions whose callers provide pools and results, or find inputs and outputs in the pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from bufferkit.runtime.prepare import Prepared
from bufferkit_passes.analysis.sizes import DYNAMIC, has_identity_layout
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import OUT_PARAM
from bufferkit_passes.editing import signature_attributes
from bufferkit_passes.lowering.editor import create, index_constant, symbol_name
from bufferkit_passes.planning.arenas import POOL
from bufferkit_passes.planning.interface import PLAN, SHAPE_FUNCTION, SIZE_SCALARS

_T = TypeVar("_T")


class Pool(NamedTuple):
    alignment: int
    size_function: str | None
    symbol: str | None  # of the global that holds it


class Placed(NamedTuple):
    """An input or an output that lies in a pool."""

    type: ir.MemRefType
    pool: str
    offset: int


def _planned(function: ir.Operation, key: str) -> list[ir.DictAttr]:
    has_key = PLAN in function.attributes and key in function.attributes[PLAN]
    return list(function.attributes[PLAN][key]) if has_key else []


def pools_of(function: ir.Operation) -> dict[str, Pool]:
    return {
        pool["name"].value: Pool(
            pool["alignment"].value,
            *(pool[key].value if key in pool else None for key in ("size_function", "symbol")),
        )
        for pool in _planned(function, "pools")
    }


def placed_in_pools(function: ir.Operation, role: str) -> list[Placed]:
    """`role` is "inputs" or "outputs"."""
    return [
        Placed(*(each[key].value for key in Placed._fields)) for each in _planned(function, role)
    ]


def size_scalars(module: ir.Module, size_function: str) -> list[int]:
    """The positions of the integer arguments that a size function takes after the extents."""
    attributes = ir.SymbolTable(module.operation)[size_function].attributes
    return [each.value for each in attributes[SIZE_SCALARS]] if SIZE_SCALARS in attributes else []


def _interleaved(moved: Sequence[bool], stayed: list[_T], went: list[_T]) -> list[_T]:
    if (sum(moved), len(moved)) != (len(went), len(stayed) + len(went)):
        return stayed + went  # The source had been planned already.
    kinds = iter(stayed), iter(went)
    return [next(kinds[is_moved]) for is_moved in moved]


def inputs_in_order(prepared: Prepared, passed: list[_T], placed: list[_T]) -> list[_T]:
    buffers = [isinstance(each, ir.ShapedType) for each in prepared.source_type.inputs]
    return _interleaved(buffers, passed, placed)


def results_in_order(prepared: Prepared, returned: list[_T], moved: list[_T]) -> list[_T]:
    """Results that became arguments have a static shape, or a shape function named after them."""
    marks = signature_attributes(prepared.function, "arg")
    sizers = " ".join(each[SHAPE_FUNCTION].value for each in marks if SHAPE_FUNCTION in each)
    was_moved = [
        isinstance(each, ir.ShapedType) and (each.has_static_shape or f"_result{n}_shape" in sizers)
        for n, each in enumerate(prepared.source_type.results)
    ]
    return _interleaved(was_moved, returned, moved)


def _allocate(wanted: ir.MemRefType, extents: Sequence[ir.Value], alignment: int = 1) -> ir.Value:
    buffer = create(
        "memref.alloc",
        extents,
        ir.MemRefType.get(wanted.shape, wanted.element_type, memory_space=wanted.memory_space),
        alignment=ir.IntegerAttr.get(ir.IntegerType.get_signless(64), alignment),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(extents), 0]),
    )
    return buffer if has_identity_layout(wanted) else create("memref.cast", [buffer], wanted)


def _call(name: str, operands: Sequence[ir.Value], results: Sequence[ir.Type]) -> list[ir.Value]:
    callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
    return list(ir.Operation.create("func.call", list(results), list(operands), callee).results)


def _wrapped_call(
    prepared: Prepared, arguments: dict[int, ir.Value], inputs: list[tuple[Placed, ir.Value]]
) -> list[ir.Value]:
    """Call the function on `arguments`, by position, and on whatever else it needs."""
    function, index = prepared.function, ir.IndexType.get()
    signature, pools = function.attributes["function_type"].value, pools_of(function)
    extents = [
        create("memref.dim", [value, index_constant(axis)], index)
        for value in arguments.values()
        for axis, extent in enumerate(getattr(value.type, "shape", ()))
        if extent == DYNAMIC
    ]

    def sizes(size_function: str | None, wanted: ir.MemRefType) -> list[ir.Value]:
        if size_function is None:
            return []
        scalars = [arguments[n] for n in size_scalars(prepared.module, size_function)]
        return _call(size_function, extents + scalars, [index] * wanted.shape.count(DYNAMIC))

    scratch, moved = {}, []
    for n, (wanted, marks) in enumerate(
        zip(signature.inputs, signature_attributes(function, "arg"), strict=True)
    ):
        if POOL in marks:
            pool = pools[name := marks[POOL].value]
            scratch[name] = _allocate(wanted, sizes(pool.size_function, wanted), pool.alignment)
            arguments[n] = scratch[name]
        elif OUT_PARAM in marks:
            sizer = marks[SHAPE_FUNCTION].value if SHAPE_FUNCTION in marks else None
            moved.append(_allocate(wanted, sizes(sizer, wanted)))
            arguments[n] = moved[-1]

    def view(placed: Placed) -> ir.Value:
        memory = scratch.get(placed.pool)
        if symbol := pools[placed.pool].symbol:
            held = ir.SymbolTable(prepared.module.operation)[symbol].attributes["type"].value
            attributes = {"name": ir.FlatSymbolRefAttr.get(symbol)}
            memory = ir.Operation.create("memref.get_global", [held], [], attributes).result
        return create("memref.view", [memory, index_constant(placed.offset)], placed.type)

    for placed, value in inputs:
        create("memref.copy", [value, view(placed)])
    returned = _call(
        symbol_name(function), [arguments[n] for n in sorted(arguments)], signature.results
    )
    for placed in placed_in_pools(function, "outputs"):
        moved.append(_allocate(placed.type, []))
        create("memref.copy", [view(placed), moved[-1]])
    for buffer in scratch.values():
        create("memref.dealloc", [buffer])
    return results_in_order(prepared, returned, moved)


def self_contained(prepared: Prepared) -> Prepared:
    """Wrap the function, if need be, in one that takes its inputs and returns its results."""
    function = prepared.function
    types, marks = (
        function.attributes["function_type"].value.inputs,
        signature_attributes(function, "arg"),
    )
    passed: list[int | Placed] = [
        n for n, each in enumerate(marks) if not {POOL, OUT_PARAM} & each.keys()
    ]
    placed: list[int | Placed] = [*placed_in_pools(function, "inputs")]
    if len(passed) == len(marks) and not placed and not placed_in_pools(function, "outputs"):
        return prepared
    wrapper = ir.Operation.create(
        "func.func",
        attributes={"sym_name": ir.StringAttr.get("bufferkit_wrapper")},
        regions=1,
        loc=function.location,
        ip=ir.InsertionPoint(prepared.module.body),
    ).operation
    order = inputs_in_order(prepared, passed, placed)
    inputs = [each.type if isinstance(each, Placed) else types[each] for each in order]
    block = wrapper.regions[0].blocks.append(*inputs)
    given = list(zip(order, block.arguments, strict=True))
    with ir.InsertionPoint(block), function.location:
        results = _wrapped_call(
            prepared,
            {each: value for each, value in given if isinstance(each, int)},
            [(each, value) for each, value in given if isinstance(each, Placed)],
        )
        create("func.return", results)
    wrapped = ir.FunctionType.get(inputs, [value.type for value in results])
    wrapper.attributes["function_type"] = ir.TypeAttr.get(wrapped)
    read_only = [isinstance(each, Placed) or prepared.read_only[each] for each in order]
    return prepared._replace(function=wrapper, read_only=read_only)
