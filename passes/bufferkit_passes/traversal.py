"""Walks over IR that no depth of nesting can overflow."""

from __future__ import annotations

from bufferkit_passes.bindings import ir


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
