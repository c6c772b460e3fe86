"""Lets elementwise ops write over an operand that is not needed afterwards.

Runs on buffers, before deallocation. It merges two `memref.alloc` of one block, and only if nothing
but their own views can refer to the first.
"""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.analysis.aliases import sinks_of
from bufferkit_passes.analysis.calls import modules_in, read_program
from bufferkit_passes.analysis.flow import Flow, Kind, Node, Step, Variable
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.editing import attributes_of
from bufferkit_passes.passes import Log, Pass

_RESHAPES = ("memref.collapse_shape", "memref.expand_shape")
_SAME_MAPS = {
    f"linalg.{name}"
    for name in (
        *("map", "copy", "add", "sub", "mul", "div", "max", "min"),
        *("exp", "log", "abs", "negf", "sqrt", "rsqrt", "tanh", "erf"),
    )
}


def _aligned_operands(op: ir.Operation) -> list[bool] | None:
    """Whether each input is read at the very place that is being written.

    None unless the op writes each element of its one output once, without reading it.
    """
    if op.name in _SAME_MAPS:
        inputs = len(op.operands) - 1
        aligned = [True] * inputs
    elif op.name == "linalg.generic":
        inputs, outputs = op.attributes["operandSegmentSizes"]
        *maps, written = op.attributes["indexing_maps"]
        if outputs != 1 or not written.value.is_permutation:
            return None
        aligned = [map_ == written for map_ in maps]
    else:
        return None
    output = list(op.regions[0].blocks[0].arguments)[inputs:]
    return None if output and list(output[0].uses) else aligned


def _is_all_of(value: ir.Value, allocation: Variable) -> bool:
    while value != allocation.value:
        if not (op := defining_op(value)) or op.name not in _RESHAPES:
            return False
        value = op.operands[0]
    return True


def _is_used_before(value: ir.Value, op: ir.Operation, order: dict[ir.Operation, int]) -> bool:
    for use in value.uses:
        user = use.owner.operation
        while user is not None and user not in order:
            user = user.parent
        if user is not None and order[user] < order[op]:
            return True
    return False


class _Overwriter:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.flows_elsewhere = set(sinks_of(flow))
        self.managed = {step.subject for step, _ in flow.steps if step.kind is not Kind.ALLOCATE}
        self.captured: dict[ir.Operation, list[Variable]] = {}  # what each op's body refers to
        self.merges: list[tuple[ir.Operation, int, ir.Operation]] = []

    def search(self, node: Node) -> None:
        allocations: dict[Variable, Step] = {}
        order: dict[ir.Operation, int] = {}
        for step in node.steps:
            if step.kind is Kind.SCOPE:
                self.captured[step.op] = step.uses
            elif step.kind is Kind.ALLOCATE and step.op.name == "memref.alloc":
                if step.defines[0] not in self.managed:
                    allocations[step.defines[0]] = step
            elif step.dying and (found := self._merge_at(step, allocations)):
                number, allocation = found
                if allocation.following != step.op:
                    assert node.block is not None
                    order = order or {op.operation: n for n, op in enumerate(node.block.operations)}
                    if _is_used_before(allocation.op.result, step.op, order):
                        continue
                self.merges.append((step.op, number, allocation.op))

    def _merge_at(self, step: Step, allocations: dict[Variable, Step]) -> tuple[int, Step] | None:
        """Which operand can be overwritten, and the allocation that this makes needless."""
        dying = [v for v in step.dying if v in allocations and v not in self.flows_elsewhere]
        if not dying or (aligned := _aligned_operands(step.op)) is None:
            return None
        *inputs, output = step.op.operands
        alias_of = self.flow.alias_of
        target = alias_of[output].variable if output in alias_of else None
        if target is None or target not in allocations or target.value != output:
            return None
        owners = [alias_of[value].variable if value in alias_of else None for value in inputs]
        captured = self.captured.get(step.op, [])
        if target in owners or target in captured:
            return None
        for number, (value, owner) in enumerate(zip(inputs, owners, strict=True)):
            if owner is None or owner not in dying or owner in captured:
                continue
            readers = [n for n, other in enumerate(owners) if other is owner]
            if (
                value.type == output.type
                and all(aligned[n] and inputs[n] == value for n in readers)
                and _is_all_of(value, owner)
                and _settings(allocations[owner].op) == _settings(allocations[target].op)
            ):
                return number, allocations[target]
        return None


def _settings(allocation: ir.Operation) -> dict[str, ir.Attribute]:
    """Its alignment, pools and the like."""
    attributes = attributes_of(allocation)
    attributes.pop("operandSegmentSizes", None)
    return attributes


@dataclass(frozen=True)
class OverwriteInputs(Pass):
    """Let an elementwise linalg op write over an input that dies there, instead of a new buffer."""

    name = "overwrite-inputs"

    def apply(self, root: ir.Operation, log: Log) -> None:
        merges = []
        for module in modules_in(root):
            for flow in read_program(module).flows:
                overwriter = _Overwriter(flow)
                for graph in flow.graphs:
                    for node in graph.nodes:
                        overwriter.search(node)
                merges += overwriter.merges
        for op, number, allocation in merges:
            allocation.result.replace_all_uses_with(op.operands[number])
            allocation.erase()
        log.count(self, "buffers overwritten", len(merges))
