"""Spells out the ops on tensors that upstream cannot bufferize, or cannot lower afterwards."""

from __future__ import annotations

from bufferkit_passes.bindings import ir
from bufferkit_passes.transform_scripts import ANY, handle, transform
from bufferkit_passes.traversal import all_ops
from bufferkit_passes.upstream import run_passes


def _lowering(name: str, source: str, *results: str) -> str:
    types = ", ".join(map(handle, results))
    return f"transform.structured.{name} %found : ({handle(source)}) -> ({types})"


_DECOMPOSITIONS = {
    "linalg.softmax": "transform.structured.decompose_interface %found "
    f": ({handle('linalg.softmax')}) -> {ANY}",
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


def decompose_tensor_ops(module: ir.Operation) -> None:
    names = {
        op.name
        for op in all_ops(module)
        if (op.name in _DECOMPOSITIONS or op.name.startswith(("arith.", "math.")))
        and op.name != "arith.constant"
        and any(isinstance(value.type, ir.RankedTensorType) for value in op.operands[:1])
    }
    for name, action in _DECOMPOSITIONS.items():
        if name in names:
            transform(module, name, action)
    if names - _DECOMPOSITIONS.keys():
        run_passes(module, "convert-elementwise-to-linalg")
