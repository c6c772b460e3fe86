"""Walks over IR that no depth of nesting can overflow."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar, cast

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.graphs import post_order

_T = TypeVar("_T")
Nested = Generator[Any, Any, _T]


def all_ops(root: ir.Operation) -> list[ir.Operation]:
    """`root` and every op within it, each after the ops nested in it."""
    found: list[ir.Operation] = []
    advance = ir.WalkResult.ADVANCE

    def visit(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return advance

    root.walk(visit)
    return found


def functions(root: ir.Operation) -> list[ir.Operation]:
    """Every `func.func` in or at `root`, in source order, through nested modules."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name != "func.func":
            return ir.WalkResult.ADVANCE
        found.append(op)
        return ir.WalkResult.SKIP

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def run_nested(outermost: Nested[_T]) -> _T:
    """Run a generator that calls others by yielding them, so that depth costs no Python stack."""
    stack: list[Nested[Any]] = [outermost]
    returned = None
    while stack:
        try:
            stack.append(stack[-1].send(returned))
            returned = None
        except StopIteration as stop:
            stack.pop()
            returned = stop.value
    return cast(_T, returned)


def children(op: ir.Operation) -> list[ir.Operation]:
    """The ops directly in the blocks of `op`."""
    blocks = [block for region in op.regions for block in region.blocks]
    return [child.operation for block in blocks for child in block.operations]


def is_within(value: ir.Value, op: ir.Operation) -> bool:
    """Whether `value` is defined in a region of `op`."""
    definer = defining_op(value)
    around = definer.parent if definer else value.owner.owner.operation
    while around is not None and around != op:
        around = around.parent
    return around is not None


def terminator(block: ir.Block) -> ir.Operation:
    operations = block.operations
    return operations[len(operations) - 1].operation


def exits(region: ir.Region) -> list[ir.Operation]:
    """The terminators that leave `region`."""
    ends = (terminator(block) for block in region.blocks)
    return [op for op in ends if not len(op.successors)]


def reachable_blocks(region: ir.Region) -> list[ir.Block]:
    """In reverse post-order, so that each comes after those that dominate it."""
    # On LLVM 19, the handle that a branch gives to its successor dies with the branch.
    lasting = {block: block for block in region.blocks}

    def successors(block: ir.Block) -> list[ir.Block]:
        # Visiting the last one first leaves the blocks in the order that people write them.
        found = [*terminator(block).successors] if len(block.operations) else []
        return [lasting[successor] for successor in reversed(found)]

    return post_order([region.blocks[0]], successors, set())[::-1]
