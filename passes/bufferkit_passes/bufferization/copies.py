"""Asking for a copy of a tensor."""

from __future__ import annotations

from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder, segments
from bufferkit_passes.locations import error_at


def copy_before(anchor: ir.Operation, tensor: ir.Value, location: ir.Location) -> ir.Value:
    if not isinstance(tensor.type, ir.RankedTensorType):
        raise error_at(anchor, "an unranked tensor needs a copy here; cast it to a ranked type")
    builder = Builder(anchor, location)
    return builder.value("bufferization.alloc_tensor", [tensor], attributes=segments(0, 1, 0))


def copy_result(op: ir.Operation, result: ir.Value) -> None:
    """Make all users of `result` use a copy."""
    copy = copy_before(op, result, op.location)
    result.replace_all_uses_with(copy)
    copy.owner.operation.operands[0] = result
    copy.owner.operation.move_after(op)
