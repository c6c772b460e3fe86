"""Lowering of vector ops, some of which only the transform dialect offers."""

from __future__ import annotations

from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.transform_scripts import handle, transform
from bufferkit_passes.upstream import run_passes

_REDUCTIONS = (
    ("reorder_multi_reduction_dims", "multi_reduction_flattening", "multi_reduction_unrolling")
    if NEWER_UPSTREAM
    else ("lower_multi_reduction",)
)


def _apply_patterns(module: ir.Module, *patterns: str) -> None:
    listed = "\n".join(f"transform.apply_patterns.vector.{name}" for name in patterns)
    action = f"transform.apply_patterns to %found {{ {listed} }} : {handle('func.func')}"
    transform(module.operation, "func.func", action)


def lower_vectors(module: ir.Module) -> None:
    """Leave only vector ops that LLVM has, and that checked execution knows how to watch."""
    _apply_patterns(module, "lower_masked_transfers", "transfer_permutation_patterns", *_REDUCTIONS)
    run_passes(module.operation, "convert-vector-to-scf{full-unroll},lower-affine")
    _apply_patterns(module, "materialize_masks", "lower_transfer max_transfer_rank = 1")
