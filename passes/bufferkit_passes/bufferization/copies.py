"""Telling upstream's bufferization to copy a tensor, or to take it for a buffer."""

from __future__ import annotations

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import NEWER_UPSTREAM, TO_BUFFER, defining_op, ir
from bufferkit_passes.editing import Builder, integer, segments
from bufferkit_passes.locations import error_at
from bufferkit_passes.traversal import all_ops


def copy_before(anchor: ir.Operation, tensor: ir.Value, location: ir.Location) -> ir.Value:
    if not isinstance(tensor.type, ir.RankedTensorType):
        raise error_at(anchor, "an unranked tensor needs a copy here; cast it to a ranked type")
    builder = Builder(anchor, location)
    if (op := defining_op(tensor)) and op.name == "tensor.empty":  # There is nothing to copy.
        return builder.value(op.name, [*op.operands], tensor.type)
    attributes = segments(0, 1, 0)
    if not NEWER_UPSTREAM:  # It would infer garbage from a call that it has not yet bufferized.
        attributes["memory_space"] = integer(0)
    return builder.value("bufferization.alloc_tensor", [tensor], attributes=attributes)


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


def is_plain(value: ir.Value) -> bool:
    """Whether it is a tensor whose buffer type follows from its shape."""
    return isinstance(value.type, ir.RankedTensorType) and value.type.encoding is None


def as_buffer(
    builder: Builder, tensor: ir.Value, *, dense: bool, read_only: bool = False
) -> ir.Value:
    """Unless `read_only`, the analysis counts this as a write, so nothing reads it afterwards."""
    type_ = tensor.type
    layout = None if dense else ir.StridedLayoutAttr.get(DYNAMIC, [DYNAMIC] * type_.rank)
    attributes = {"read_only": ir.UnitAttr.get()} if read_only else None
    buffer_type = ir.MemRefType.get(type_.shape, type_.element_type, layout)
    return builder.value(TO_BUFFER, [tensor], buffer_type, attributes)


def as_tensor(
    builder: Builder, buffer: ir.Value, type_: ir.Type, *, read_only: bool = False
) -> ir.Value:
    """The analysis takes this for memory that no other tensor shares."""
    names = ["restrict"] if read_only else ["restrict", "writable"]
    attributes = dict.fromkeys(names, ir.UnitAttr.get())
    return builder.value("bufferization.to_tensor", [buffer], type_, attributes)
