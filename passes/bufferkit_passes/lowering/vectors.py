"""Lowers vector ops to those that LLVM has, and that checked execution knows how to watch."""

from __future__ import annotations

from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.upstream import run_passes

_REDUCTIONS = (
    ("reorder_multi_reduction_dims", "multi_reduction_flattening", "multi_reduction_unrolling")
    if NEWER_UPSTREAM
    else ("lower_multi_reduction",)
)


def apply_patterns(module: ir.Module, *patterns: str) -> None:
    """Apply upstream's rewrite patterns that only its transform dialect offers."""
    listed = "\n".join(f"transform.apply_patterns.vector.{name}" for name in patterns)
    script = ir.Module.parse(
        f"""module {{ module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%root: !transform.any_op) {{
            %functions = transform.structured.match ops{{["func.func"]}} in %root
                : (!transform.any_op) -> !transform.any_op
            transform.apply_patterns to %functions {{ {listed} }} : !transform.any_op
            transform.yield
          }}
        }} }}"""
    )
    module.body.append(script.body.operations[0])
    run_passes(module.operation, "transform-interpreter")
    module.body.operations[len(module.body.operations) - 1].erase()


def lower_vectors(module: ir.Module) -> None:
    apply_patterns(module, "lower_masked_transfers", "transfer_permutation_patterns", *_REDUCTIONS)
    run_passes(module.operation, "convert-vector-to-scf{full-unroll},lower-affine")
    apply_patterns(module, "materialize_masks", "lower_transfer max_transfer_rank = 1")
