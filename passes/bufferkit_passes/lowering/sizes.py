"""Stops a dynamic size from wrapping around to a small one, which no allocator would refuse."""

from __future__ import annotations

import math

from bufferkit_passes.analysis.sizes import DYNAMIC, element_bytes
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder

_LARGEST = 2.0**56
_LESS_THAN = 4  # arith.cmpf's olt


def assert_size_fits(op: ir.Operation) -> ir.Operation | None:
    """Put a `cf.assert` before an allocation or a view of dynamic size, and return it."""
    type_ = op.results[0].type
    if not (count := type_.shape.count(DYNAMIC)):
        return None
    first = 2 if op.name == "memref.view" else 0
    builder, real, word = (
        Builder(op, op.location),
        ir.F64Type.get(),
        ir.IntegerType.get_signless(64),
    )
    fixed = math.prod(size for size in type_.shape if size != DYNAMIC)
    limit = _LARGEST / max(fixed * (element_bytes(type_.element_type) or 1), 1)
    product = None
    for extent in [*op.operands][first : first + count]:
        unsigned = builder.value(
            "arith.uitofp", [builder.value("arith.index_cast", [extent], word)], real
        )
        product = unsigned if product is None else builder.value("arith.mulf", [product, unsigned])
    bound = builder.value("arith.constant", [], real, {"value": ir.FloatAttr.get(real, limit)})
    predicate = {"predicate": ir.IntegerAttr.get(word, _LESS_THAN)}
    fits = builder.value("arith.cmpf", [product, bound], ir.IntegerType.get_signless(1), predicate)
    message = ir.StringAttr.get("this buffer's size is negative or larger than any memory")
    return builder.op("cf.assert", [fits], attributes={"msg": message})
