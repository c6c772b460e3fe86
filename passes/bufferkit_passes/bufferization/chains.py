"""Cuts long chains of in-place updates, on which upstream's analysis takes cubic time.

    %b = to_buffer %link            // counts as a write, so nothing older is read afterwards
    %next = to_tensor %b restrict writable

starts a new alias set in the same memory. Bufferization folds the pair away.
"""

from __future__ import annotations

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import TO_BUFFER, defining_op, ir
from bufferkit_passes.bufferization.tensor_aliases import destinations
from bufferkit_passes.editing import Builder

_LONGEST_CHAIN = 12


def _cut_after(producer: ir.Operation, link: ir.Value, *, dense: bool) -> None:
    type_, unit = link.type, ir.UnitAttr.get()
    layout = None if dense else ir.StridedLayoutAttr.get(DYNAMIC, [DYNAMIC] * type_.rank)
    builder = Builder(producer, producer.location)
    buffer = builder.op(
        TO_BUFFER, [link], [ir.MemRefType.get(type_.shape, type_.element_type, layout)]
    )
    attributes = {"restrict": unit, "writable": unit}
    tensor = builder.op("bufferization.to_tensor", [buffer.results[0]], [type_], attributes)
    link.replace_all_uses_with(tensor.results[0])
    buffer.operands[0] = link
    tensor.move_after(producer)
    buffer.move_after(producer)


def _starts_dense(value: ir.Value, dense_arguments: bool) -> bool | None:
    """Whether the buffer of a chain's first tensor is dense; None if it may not be plain memory."""
    op = defining_op(value)
    if op is None:
        return dense_arguments and value.owner.owner.operation.name == "func.func"
    if op.name.startswith("bufferization."):
        return None
    return op.name in ("tensor.empty", "tensor.splat", "arith.constant")


def cut_chains(every_op: list[ir.Operation], *, dense_arguments: bool) -> None:
    """Only where each link's users all come before the next link, so that no cut costs a copy."""
    chains: dict[ir.Value, tuple[int, bool | None]] = {}  # the last link: length and denseness
    for op in every_op:
        if len(op.results) != 1 or len(written := destinations(op)) != 1:
            continue
        link = op.results[0]
        if not isinstance(link.type, ir.RankedTensorType) or link.type.encoding is not None:
            continue
        length, dense = chains.pop(written[0], None) or (
            0,
            _starts_dense(written[0], dense_arguments),
        )
        if length >= _LONGEST_CHAIN and dense is not None and _is_only_user(op, written[0]):
            _cut_after(written[0].owner.operation, written[0], dense=dense)
            length = 0
        chains[link] = (length + 1, dense)


def _is_only_user(op: ir.Operation, value: ir.Value) -> bool:
    same_place = op.parent == value.owner.operation.parent and op.parent.name == "func.func"
    return same_place and all(use.owner.operation == op for use in value.uses)
