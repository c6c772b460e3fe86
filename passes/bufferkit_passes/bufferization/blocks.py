"""Guards regions of several blocks, on whose tensor arguments upstream crashes or miscompiles.

Blocks are put in order of dominance, without the unreachable ones and with a single way out.
From block to block, a tensor then travels as a buffer that each edge copies it into:

    cf.br ^next(to_buffer(copy(%t)))      ^next(%b: memref): to_tensor %b restrict writable

The pipeline drops such a copy again wherever its source is dead.
"""

from __future__ import annotations

from bufferkit_passes import editing, ops
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.bufferization.copies import as_buffer, as_tensor, copy_before, is_plain
from bufferkit_passes.editing import Builder
from bufferkit_passes.passes import Log
from bufferkit_passes.traversal import exits, terminator


def _merge_exits(region: ir.Region) -> None:
    leaving = exits(region)
    if len(leaving) > 1:
        last = region.blocks.append(*(value.type for value in leaving[0].operands))
        Builder(last, leaving[0].location).op(leaving[0].name, [*last.arguments])
        for op in leaving:
            Builder(op, op.location).op("cf.br", [*op.operands], successors=[last])
            op.erase()


def _pass_buffers(branch: ir.Operation, receiving: set[ir.Block], log: Log) -> None:
    forwarded = editing.forwarded_by(branch)
    for successor, (target, values) in enumerate(zip([*branch.successors], forwarded, strict=True)):
        if target not in receiving:
            continue
        jump = branch
        if len(forwarded) > 1:
            block = branch.successors[successor] = target.create_before()
            jump = Builder(block, branch.location).op("cf.br", values, successors=[target])
            forwarded[successor] = []
        for index, value in enumerate(values):
            if is_plain(value):
                log.cause(branch.location, "a tensor is copied on its way to another block")
                copy = copy_before(jump, value, branch.location)
                jump.operands[index] = as_buffer(Builder(jump, branch.location), copy, dense=True)
    if len(forwarded) > 1:
        editing.set_forwarded(branch, forwarded)


def _receive_buffers(block: ir.Block) -> None:
    first = block.operations[0].operation
    for argument in filter(is_plain, [*block.arguments]):
        type_ = argument.type
        tensor = as_tensor(Builder(first, first.location), argument, type_)
        argument.replace_all_uses_with(tensor)
        argument.set_type(ir.MemRefType.get(type_.shape, type_.element_type))
        tensor.owner.operation.operands[0] = argument


def _return_buffers(op: ir.Operation, leaving: ir.Operation) -> None:
    """Upstream recurses without end when it infers such a result's layout inside a loop."""
    for index, result in enumerate([*op.results]):
        if is_plain(result):
            builder, type_ = Builder(leaving, leaving.location), result.type
            copy = copy_before(leaving, leaving.operands[index], leaving.location)
            leaving.operands[index] = as_buffer(builder, copy, dense=True)
            tensor = as_tensor(Builder(op, op.location), result, type_)
            result.replace_all_uses_with(tensor)
            result.set_type(leaving.operands[index].type)
            tensor.owner.operation.operands[0] = result
            tensor.owner.operation.move_after(op)


def guard_blocks(region: ir.Region, log: Log) -> None:
    editing.order_blocks(region)
    if not NEWER_UPSTREAM or region.owner.operation.name != "func.func":
        _merge_exits(region)
    is_function = region.owner.operation.name == "func.func"
    if NEWER_UPSTREAM and not is_function and (leaving := exits(region)):
        _return_buffers(region.owner.operation, leaving[0])
    ends = [terminator(block) for block in region.blocks]
    if any(len(end.successors) and end.name not in ops.BRANCHES for end in ends):
        return
    receiving = [block for block in list(region.blocks)[1:] if any(map(is_plain, block.arguments))]
    wanted = set(receiving)
    for end in ends:
        if any(target in wanted for target in end.successors):
            _pass_buffers(end, wanted, log)
    for block in receiving:
        _receive_buffers(block)
