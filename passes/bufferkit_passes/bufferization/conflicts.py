"""Why each copy is there, in plain words, from the marks that upstream's analysis can leave."""

from __future__ import annotations

import re
from collections import defaultdict

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.editing import attributes_of
from bufferkit_passes.locations import source_location
from bufferkit_passes.passes import Log
from bufferkit_passes.source_names import value_name
from bufferkit_passes.traversal import all_ops
from bufferkit_passes.upstream import run_passes

_MARK = re.compile(r"C_(\d+)\[(READ|CONFL-WRITE): (\d+)\]")
_RESHAPED = "a slice with gaps is copied, since only dense memory can be reshaped"
_BY_NATURE = {
    "tensor.insert_slice": "a slice is copied into the tensor that it is inserted in",
    "tensor.parallel_insert_slice": "a slice is copied into the tensor that it is inserted in",
    "tensor.concat": "the parts of a concatenation are copied next to each other",
    "tensor.pad": "a tensor is copied into the middle of its padding",
    "tensor.collapse_shape": _RESHAPED,
    "tensor.reshape": _RESHAPED,
    "func.call": "an argument is copied into the layout that the callee takes",
    "func.return": "a result is copied into the layout that the function returns",
    "scf.yield": "a yielded tensor is copied, since it may share memory with another of the loop",
    "scf.condition": "a forwarded tensor is copied, since it is not the loop's own argument",
    "memref.copy": "the program asks for this copy",
    "linalg.copy": "the program asks for this copy",
}


def _line_of(op: ir.Operation) -> str:
    place = source_location(op.location)
    return f"at line {place.line}" if place else f"by '{op.name}'"


def _why_unwritable(tensor: ir.Value) -> str:
    while (op := defining_op(tensor)) and op.name.startswith("tensor.") and len(op.operands):
        tensor = op.operands[0]
    if op is None:
        return "it is the caller's input (mark it {bufferization.writable = true} to donate it)"
    return "it is a constant" if op.name == "arith.constant" else "it may not be written"


def note_causes(root: ir.Operation, analysis_options: str, log: Log) -> None:
    """Record, by location, the cause of every copy that bufferizing `root` may make."""
    scratch = root.clone(ip=False).operation
    try:
        run_passes(
            scratch, f"one-shot-bufferize{{{analysis_options} test-analysis-only print-conflicts}}"
        )
        _read_marks(all_ops(scratch), log)
    finally:
        scratch.erase()


def _read_marks(every_op: list[ir.Operation], log: Log) -> None:
    reads: dict[str, tuple[ir.Operation, int]] = {}
    writes: dict[ir.Operation, list[str]] = defaultdict(list)
    copied: list[tuple[ir.Operation, int]] = []
    for op in every_op:
        for name, attribute in attributes_of(op).items():
            if name == "__inplace_operands_attr__":
                copied += [(op, i) for i, mark in enumerate(attribute) if mark.value == "false"]
            elif (mark := _MARK.fullmatch(name)) and mark[2] == "READ":
                reads[mark[1]] = op, int(mark[3])
            elif mark:
                writes[op].append(mark[1])
    for op, index in copied:
        tensor = op.operands[index]
        users = [op, *(use.owner.operation for value in op.results for use in value.uses)]
        conflicts = [reads[key] for user in users for key in writes.get(user, ()) if key in reads]
        name = value_name(tensor) or "a tensor"
        if conflicts:
            reader, operand = conflicts[0]
            again = value_name(reader.operands[operand]) or "it"
            why = f"{again} is read again {_line_of(reader)}"
        else:
            why = _why_unwritable(tensor)
        log.cause(op.location, f"{name} is copied before it is written: {why}")
    note_plain_causes(every_op, log)


def note_plain_causes(every_op: list[ir.Operation], log: Log) -> None:
    for op in every_op:
        if op.name in _BY_NATURE:
            log.cause(op.location, _BY_NATURE[op.name])


def remark_on_copies(root: ir.Operation, log: Log) -> None:
    """Remark on each copy that is left in `root`."""
    for op in all_ops(root) if log.explain else ():
        if op.name in ("memref.copy", "linalg.copy") and op.operands[0] != op.operands[1]:
            log.remark("copy", op.location, _cause_of(op, log))


def _cause_of(copy: ir.Operation, log: Log) -> str:
    """Later rewrites add copies of their own, at the location of whatever they copy."""
    noted, target = log.causes.get(source_location(copy.location)), defining_op(copy.operands[1])
    if target and target.name == "memref.subview" and noted in (None, _RESHAPED):
        return "a tensor is copied into a part of a larger one, such as the middle of its padding"
    return noted or "a tensor is copied into the place where its user needs it"
