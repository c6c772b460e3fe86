"""Guards against casts that pretend a slice is dense.

Where a callee or a result has the identity layout, upstream may cast a slice to it rather than
copy it, which loses the slice's strides or, on LLVM 19, its offset.
"""

from __future__ import annotations

from bufferkit_passes import editing
from bufferkit_passes.analysis.sizes import DYNAMIC, has_identity_layout
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.passes import Log

_WRITTEN_BY_USER = "bufferkit.own_cast"


def mark_casts(every_op: list[ir.Operation]) -> None:
    for op in every_op:
        if op.name == "memref.cast":
            op.attributes[_WRITTEN_BY_USER] = ir.UnitAttr.get()


def _is_dense(buffer: ir.Value) -> bool:
    while not has_identity_layout(buffer.type) and (op := defining_op(buffer)):
        if op.name != "memref.cast":
            return False
        buffer = op.operands[0]
    return has_identity_layout(buffer.type)


def copy_instead_of_casting(every_op: list[ir.Operation], log: Log) -> None:
    for op in [op for op in every_op if op.name == "memref.cast"]:
        source, type_ = op.operands[0], op.results[0].type
        if _WRITTEN_BY_USER in op.attributes:
            del op.attributes[_WRITTEN_BY_USER]
        elif (
            isinstance(type_, ir.MemRefType)
            and has_identity_layout(type_)
            and not _is_dense(source)
        ):
            builder = editing.Builder(op, op.location)
            axes = [axis for axis, size in enumerate(type_.shape) if size == DYNAMIC]
            copy = builder.allocate(type_, [builder.extent(source, axis) for axis in axes], 64)
            builder.op("memref.copy", [source, copy])
            log.cause(op.location, "a slice is copied into the dense layout that its user takes")
            editing.replace(op, [copy])
