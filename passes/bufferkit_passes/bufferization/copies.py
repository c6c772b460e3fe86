"""Telling upstream's bufferization to copy a tensor, or to take it for a buffer."""

from __future__ import annotations

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import TO_BUFFER, ir
from bufferkit_passes.editing import Builder, segments
from bufferkit_passes.locations import error_at
from bufferkit_passes.traversal import all_ops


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


def copy_onto_itself(argument: ir.Value) -> None:
    """Give the users of a block argument an op for a definition. See `drop_self_copies`."""
    first, element = argument.owner.operations[0].operation, argument.type.element_type
    builder = Builder(first, first.location)
    copy = builder.op("linalg.copy", [argument, argument], [argument.type], segments(1, 1), 1)
    body = copy.regions[0].blocks.append(element, element)
    Builder(body, first.location).op("linalg.yield", [body.arguments[0]])
    argument.replace_all_uses_with(copy.results[0])
    copy.operands[0] = copy.operands[1] = argument


def drop_self_copies(root: ir.Operation) -> None:
    for op in all_ops(root):
        if op.name == "linalg.copy" and not len(op.results) and op.operands[0] == op.operands[1]:
            op.erase()


def as_buffer(builder: Builder, tensor: ir.Value, *, dense: bool) -> ir.Value:
    """The analysis counts this as a write, so nothing reads the tensor afterwards."""
    type_ = tensor.type
    layout = None if dense else ir.StridedLayoutAttr.get(DYNAMIC, [DYNAMIC] * type_.rank)
    return builder.value(
        TO_BUFFER, [tensor], ir.MemRefType.get(type_.shape, type_.element_type, layout)
    )


def as_tensor(builder: Builder, buffer: ir.Value, type_: ir.Type) -> ir.Value:
    """The analysis takes this for writable memory that no other tensor shares."""
    attributes = dict.fromkeys(("restrict", "writable"), ir.UnitAttr.get())
    return builder.value("bufferization.to_tensor", [buffer], type_, attributes)
