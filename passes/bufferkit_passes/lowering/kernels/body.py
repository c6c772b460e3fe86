"""The body of a `linalg.generic`: when two are the same, and how one is copied into a kernel."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.editing import attributes_of
from bufferkit_passes.lowering.assertions import SITE_MARK
from bufferkit_passes.lowering.indexing import input_count
from bufferkit_passes.lowering.kernels.functions import EXPANSIONS, expansion_text
from bufferkit_passes.traversal import all_ops

STAND_IN = "bufferkit.body"  # marks the op whose place the body is to take
_PURE_DIALECTS = ("arith.", "math.", "complex.", "index.", "linalg.", "builtin.")


@dataclass
class Body:
    """A flat body. Its `key` is equal for bodies that compute the same from the same inputs."""

    block: ir.Block
    ops: list[ir.Operation]
    captured: list[ir.Value]
    constants: list[ir.Operation]
    key: Hashable

    @property
    def counted(self) -> list[int]:
        """The loops whose counters it reads."""
        return sorted({op.attributes["dim"].value for op in self.ops if op.name == "linalg.index"})


def read_body(generic: ir.Operation) -> Body | None:
    block = generic.regions[0].blocks[0]
    ops = [op.operation for op in block.operations]
    numbers = {value: number for number, value in enumerate(block.arguments)}
    captured, constants = [], []
    key: list[Hashable] = []
    for op in ops:
        name = op.name
        is_ours = name == "func.call" and op.attributes["callee"].value.startswith("bufferkit_")
        is_known = is_ours or name.startswith(_PURE_DIALECTS) or name == "memref.load"
        if len(op.regions) or not is_known:
            return None
        operands = list(op.operands)
        for value in operands:
            if value not in numbers:
                numbers[value] = len(numbers)
                source = defining_op(value)
                if (
                    source
                    and source.name == "arith.constant"
                    and SITE_MARK not in source.attributes
                ):
                    constants.append(source)
                    key.append(source.attributes["value"])
                else:
                    captured.append(value)
                    key.append(("captured", value.type))
        key.append(
            (name, tuple(attributes_of(op).items()), *(numbers[value] for value in operands))
        )
        for result in op.results:
            numbers[result] = len(numbers)
            key.append(result.type)
    return Body(block, ops, captured, constants, tuple(key))


def is_multiply_add(body: Body, inputs: int) -> bool:
    if inputs != 2 or [op.name for op in body.ops] != ["arith.mulf", "arith.addf", "linalg.yield"]:
        return False
    (multiply, add, end), (left, right, total) = body.ops, body.block.arguments[:3]
    return (
        str(total.type) in ("f32", "f64")
        and set(multiply.operands) == {left, right}
        and set(add.operands) == {multiply.result, total}
        and list(end.operands) == [add.result]
    )


def _copy(op: ir.Operation, new: dict[ir.Value, ir.Value], before: ir.Operation) -> ir.Operation:
    """Copy `op` onto the values that `new` has for its operands, and enter its results there."""
    copy = op.clone(ir.InsertionPoint(before)).operation
    for number, value in enumerate(op.operands):
        copy.operands[number] = new[value]
    new.update(zip(op.results, copy.results, strict=True))
    return copy


def _expanded(op_name: str, operand: ir.Value, before: ir.Operation) -> ir.Value:
    holder = ir.Module.parse(f"func.func @expansion{expansion_text(op_name)}")
    block = holder.body.operations[0].regions[0].blocks[0]
    *ops, end = (op.operation for op in block.operations)
    new = {block.arguments[0]: operand}
    for op in ops:
        _copy(op, new, before)
    return new[end.operands[0]]


def fill_in(kernel: ir.Operation, generic: ir.Operation, body: Body, reduces: bool) -> None:
    """Put a copy of the body where its stand-in is."""
    stand_in = next(op for op in all_ops(kernel) if STAND_IN in op.attributes)
    arguments, given = list(body.block.arguments), list(stand_in.operands)
    parameters = list(kernel.regions[0].blocks[0].arguments)
    new = dict(zip(arguments, given, strict=False))
    new |= zip(reversed(body.captured), reversed(parameters), strict=False)
    counters = dict(zip(body.counted, given[len(arguments) :], strict=True))
    totals = set(arguments[input_count(generic) :]) if reduces else set()
    *ops, end = body.ops
    for op in body.constants + ops:
        if op.name == "linalg.index":
            new[op.result] = counters[op.attributes["dim"].value]
            continue
        if op.name in EXPANSIONS and isinstance(op.result.type, ir.F32Type):
            new[op.result] = _expanded(op.name, new[op.operands[0]], stand_in)
            continue
        copy = _copy(op, new, stand_in)
        if op.name == "arith.addf" and _only_accumulates(op, totals):
            copy.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<reassoc>")
    for result, value in zip(stand_in.results, end.operands, strict=True):
        result.replace_all_uses_with(new[value])
    stand_in.erase()


def _only_accumulates(add: ir.Operation, totals: set[ir.Value]) -> bool:
    """Whether this is a plain sum, and not, say, a step of a compensated one."""
    users = [use.owner.operation.name for use in add.result.uses]
    return users == ["linalg.yield"] and any(
        value in totals and len(list(value.uses)) == 1 for value in add.operands
    )
