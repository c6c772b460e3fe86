"""Rewrites that only the transform dialect offers, for ops that have no other lowering."""

from __future__ import annotations

from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.traversal import all_ops
from bufferkit_passes.upstream import run_passes

_ANY = "!transform.any_op"
_REDUCTIONS = (
    ("reorder_multi_reduction_dims", "multi_reduction_flattening", "multi_reduction_unrolling")
    if NEWER_UPSTREAM
    else ("lower_multi_reduction",)
)


def _handle(op_name: str) -> str:
    return f'!transform.op<"{op_name}">'


def _lowering(transform: str, source: str, *results: str) -> str:
    types = ", ".join(map(_handle, results))
    return f"transform.structured.{transform} %found : ({_handle(source)}) -> ({types})"


_DECOMPOSITIONS = {
    "linalg.softmax": "transform.structured.decompose_interface %found "
    f": ({_handle('linalg.softmax')}) -> {_ANY}",
    "linalg.pack": _lowering(
        "lower_pack", "linalg.pack", "tensor.pad", "tensor.expand_shape", "linalg.transpose"
    ),
    "linalg.unpack": _lowering(
        "lower_unpack",
        "linalg.unpack",
        "tensor.empty",
        "linalg.transpose",
        "tensor.collapse_shape",
        "tensor.extract_slice",
        "linalg.copy",
    ),
}


def _transform(module: ir.Module, op_name: str, action: str) -> None:
    """Run `action`, in which `%found` is every op so named."""
    script = ir.Module.parse(
        f"""module {{ module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%root: {_ANY}) {{
            %found = transform.structured.match ops{{["{op_name}"]}} in %root
                : ({_ANY}) -> {_handle(op_name)}
            {action}
            transform.yield
          }}
        }} }}"""
    )
    module.body.append(script.body.operations[0])
    run_passes(module.operation, "transform-interpreter")
    module.body.operations[len(module.body.operations) - 1].erase()


def decompose_tensor_ops(module: ir.Module) -> None:
    """Spell out the ops on tensors that would have no lowering once they are on buffers."""
    names = {
        op.name
        for op in all_ops(module.operation)
        if (op.name in _DECOMPOSITIONS or op.name.startswith(("arith.", "math.")))
        and op.name != "arith.constant"
        and any(isinstance(value.type, ir.RankedTensorType) for value in op.operands[:1])
    }
    for name, action in _DECOMPOSITIONS.items():
        if name in names:
            _transform(module, name, action)
    if names - _DECOMPOSITIONS.keys():
        run_passes(module.operation, "convert-elementwise-to-linalg")


def _apply_patterns(module: ir.Module, *patterns: str) -> None:
    listed = "\n".join(f"transform.apply_patterns.vector.{name}" for name in patterns)
    action = f"transform.apply_patterns to %found {{ {listed} }} : {_handle('func.func')}"
    _transform(module, "func.func", action)


def lower_vectors(module: ir.Module) -> None:
    """Leave only vector ops that LLVM has, and that checked execution knows how to watch."""
    _apply_patterns(module, "lower_masked_transfers", "transfer_permutation_patterns", *_REDUCTIONS)
    run_passes(module.operation, "convert-vector-to-scf{full-unroll},lower-affine")
    _apply_patterns(module, "materialize_masks", "lower_transfer max_transfer_rank = 1")
