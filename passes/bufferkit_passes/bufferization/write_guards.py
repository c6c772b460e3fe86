"""Finds operands that an op must not write in place, though upstream's analysis would let it."""

from __future__ import annotations

from collections.abc import Iterator

from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.bindings import affine_parts, defining_op, ir
from bufferkit_passes.bufferization.tensor_aliases import TensorAliases
from bufferkit_passes.graphs import strong_components
from bufferkit_passes.traversal import all_ops, terminator

HOLDS_BLOCKS = ("func.func", "scf.execute_region")
# Regions that run once, or that the analysis knows to repeat.
_UNDERSTOOD = ("scf.if", "scf.index_switch", "scf.for", "scf.while", "scf.forall", "affine.if")
_ALSO_UNDERSTOOD = (
    "scf.forall.in_parallel",
    "scf.execute_region",
    "memref.alloca_scope",
    "vector.mask",
)


def blocks_in_cycles(op: ir.Operation) -> list[ir.Block]:
    if op.name not in HOLDS_BLOCKS or len(op.regions[0].blocks) < 2:
        return []
    successors = {block: [*terminator(block).successors] for block in op.regions[0].blocks}
    groups = strong_components(list(successors), successors.__getitem__)
    return [b for group in groups for b in group if len(group) > 1 or b in successors[b]]


def blocks_that_may_repeat_around(writers: list[ir.Operation]) -> list[ir.Block]:
    """Those of `affine.for`, `scf.parallel`, `tensor.generate` and any other such op."""
    blocks: dict[ir.Block, None] = {}
    seen: set[ir.Operation] = set()
    for op in writers:
        while (
            (op := op.parent) is not None
            and "function_type" not in op.attributes
            and op not in seen
        ):
            seen.add(op)
            if op.name not in _UNDERSTOOD + _ALSO_UNDERSTOOD and not op.name.endswith(".module"):
                blocks |= dict.fromkeys(b for region in op.regions for b in region.blocks)
    return list(blocks)


def _defined_by(op: ir.Operation) -> list[ir.Value]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [*op.results, *(value for block in blocks for value in block.arguments)]


def outer_writes(aliases: TensorAliases, block: ir.Block) -> Iterator[tuple[ir.Operation, int]]:
    """The writes in a block that repeats to tensors which its next run still needs."""
    inside = [op for outer in block.operations for op in all_ops(outer.operation)]
    local = {value for op in inside for value in _defined_by(op)}
    for op in inside:
        for index in aliases.written_operands(op):
            if not local.issuperset(aliases.shares(op.operands[index])):
                yield op, index


def twin_writes(aliases: TensorAliases, op: ir.Operation) -> Iterator[int]:
    """Two writes to one tensor conflict with no read, if neither reads it first."""
    taken: set[ir.Value] = set()
    for index in aliases.written_operands(op):
        shared = aliases.shares(op.operands[index])
        if taken.isdisjoint(shared):
            taken |= shared
        else:
            yield index


def partial_writes(generic: ir.Operation, whole: dict[ir.Attribute, bool]) -> Iterator[int]:
    """The outputs of which a `linalg.generic` may leave elements out, such as all but a diagonal.

    Upstream gives it new, unfilled memory for them. `whole` remembers the maps that cannot.
    """
    maps, operands = generic.attributes["indexing_maps"], generic.operands
    for index in range(len(operands) - len(generic.results), len(operands)):
        attribute = maps[index]
        if attribute not in whole:
            whole[attribute] = attribute.value.is_projected_permutation
        if not whole[attribute]:
            sized = zip(attribute.value.results, operands[index].type.shape, strict=True)
            parts = [affine_parts(expression) for expression, size in sized if size != 1]
            if any(kind != "dimension" for kind, _ in parts) or len(set(parts)) < len(parts):
                yield index


def overwritten_call_results(aliases: TensorAliases, op: ir.Operation) -> Iterator[int]:
    """LLVM 19 crashes when it gives an op new memory in place of what a call returned."""
    operands = [*op.operands]
    if op.name in ("scf.for", "scf.while"):
        candidates = [index for index, value in enumerate(operands) if is_tensor(value.type)]
    else:
        reads_first = op.name in ("tensor.insert", "func.call")  # as nearly every callee does
        candidates = [] if reads_first else aliases.written_operands(op)
    for index in candidates:
        owners = map(defining_op, aliases.lineage(operands[index]))
        if any(owner and owner.name == "func.call" for owner in owners):
            yield index
