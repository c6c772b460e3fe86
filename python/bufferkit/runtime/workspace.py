"""Functions that take their pools and their results as arguments, as the planner can leave them."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from bufferkit.runtime.prepare import Prepared, argument_attributes
from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering.editor import call, create, index_constant, symbol_name
from bufferkit_passes.lowering.layouts import DYNAMIC, is_row_major

POOL = "bufferkit.pool"
OUT_PARAM = "bufferize.result"
_PLAN = "bufferkit.plan"
_T = TypeVar("_T")


class Pool(NamedTuple):
    alignment: int
    size_function: str | None


def pools_of(function: ir.Operation) -> dict[str, Pool]:
    listed = function.attributes[_PLAN]["pools"] if _PLAN in function.attributes else ()
    return {
        pool["name"].value: Pool(
            pool["alignment"].value,
            pool["size_function"].value if "size_function" in pool else None,
        )
        for pool in listed
    }


def in_source_order(source: ir.FunctionType, returned: list[_T], out_params: list[_T]) -> list[_T]:
    """The results of a function, of which those with a static shape became arguments."""
    moved = [isinstance(each, ir.ShapedType) and each.has_static_shape for each in source.results]
    if (sum(moved), len(moved)) != (len(out_params), len(returned) + len(out_params)):
        return returned + out_params  # They were arguments in the source already.
    kinds = iter(returned), iter(out_params)
    return [next(kinds[is_moved]) for is_moved in moved]


def _allocate(wanted: ir.MemRefType, extents: list[ir.Value], alignment: int = 1) -> ir.Value:
    return create(
        "memref.alloc",
        extents,
        ir.MemRefType.get(wanted.shape, wanted.element_type),
        alignment=ir.IntegerAttr.get(ir.IntegerType.get_signless(64), alignment),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(extents), 0]),
    )


def self_contained(prepared: Prepared) -> Prepared:
    """Wrap the function, if need be, in one that allocates its pools and returns its results."""
    function = prepared.function
    signature, marks = function.attributes["function_type"].value, argument_attributes(function)
    given = [n for n, each in enumerate(marks) if POOL not in each and OUT_PARAM not in each]
    if len(given) == len(marks):
        return prepared
    types, pools, index = list(signature.inputs), pools_of(function), ir.IndexType.get()
    wrapper = ir.Operation.create(
        "func.func",
        attributes={"sym_name": ir.StringAttr.get(f"bufferkit_{symbol_name(function)}")},
        regions=1,
        loc=function.location,
        ip=ir.InsertionPoint(prepared.module.body),
    ).operation
    block = wrapper.regions[0].blocks.append(*(types[n] for n in given))
    with ir.InsertionPoint(block), function.location:
        extents = [
            create("memref.dim", [value, index_constant(axis)], index)
            for value in block.arguments
            for axis, extent in enumerate(getattr(value.type, "shape", ()))
            if extent == DYNAMIC
        ]
        arguments = dict(zip(given, block.arguments, strict=True))
        scratch, out_params = [], []
        for number, (wanted, each) in enumerate(zip(types, marks, strict=True)):
            if POOL in each:
                alignment, sizer = pools[each[POOL].value]
                size = [call(sizer, extents, index)] if sizer else []
                scratch.append(buffer := _allocate(wanted, size, alignment))
            elif OUT_PARAM in each:
                out_params.append(buffer := _allocate(wanted, []))
            else:
                continue
            arguments[number] = (
                buffer if is_row_major(wanted) else create("memref.cast", [buffer], wanted)
            )
        returned = ir.Operation.create(
            "func.call",
            list(signature.results),
            [arguments[number] for number in range(len(types))],
            {"callee": ir.FlatSymbolRefAttr.get(symbol_name(function))},
        ).results
        for buffer in scratch:
            create("memref.dealloc", [buffer])
        results = in_source_order(prepared.source_type, list(returned), out_params)
        create("func.return", results)
    wrapped = ir.FunctionType.get([types[n] for n in given], [value.type for value in results])
    wrapper.attributes["function_type"] = ir.TypeAttr.get(wrapped)
    return prepared._replace(function=wrapper, read_only=[prepared.read_only[n] for n in given])
