"""Drops a copy into a new buffer when nothing else can reach its source afterwards."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes import editing
from bufferkit_passes.analysis.calls import modules_in, read_program
from bufferkit_passes.analysis.flow import MARKED, Flow, Step, Variable
from bufferkit_passes.analysis.sizes import has_identity_layout
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.deallocation.holdings import Holdings
from bufferkit_passes.deallocation.ownership import Solver
from bufferkit_passes.passes import Log, Pass
from bufferkit_passes.traversal import all_ops

_USUAL_ALIGNMENT = 64


def _could_stand_in(copy: ir.Operation) -> bool:
    """Whether the copy's target is a plain allocation that its source could be cast to."""
    source, target = (value.type for value in copy.operands)
    allocation = defining_op(copy.operands[1])
    if allocation is None or allocation.name != "memref.alloc":
        return False
    attributes = editing.attributes_of(allocation)
    return (
        isinstance(source, ir.MemRefType)
        and has_identity_layout(source)
        and has_identity_layout(target)
        and str(source.memory_space) == str(target.memory_space)
        and attributes.keys() <= {"alignment", "operandSegmentSizes"}
        and getattr(attributes.get("alignment"), "value", 0) <= _USUAL_ALIGNMENT
    )


def _first_uses(flow: Flow, copies: set[ir.Operation]) -> set[Step]:
    """The copies that are the first use of their target, in the block that allocates it."""
    found = set()
    for graph in flow.graphs:
        for node in graph.nodes:
            untouched: set[Variable] = set()
            for step in node.steps:
                if (
                    step.op in copies
                    and step.uses[1] in untouched
                    and step.uses[0] is not step.uses[1]
                ):
                    found.add(step)
                untouched.difference_update(step.uses)
                untouched.update(step.defines)
    return found


class _LastReferences(Solver):
    def __init__(self, candidates: set[Step]) -> None:
        super().__init__(set())
        self.verdicts = dict.fromkeys(candidates, False)

    def apply(self, step: Step, holdings: Holdings, through: set[Variable]) -> None:
        if step in self.verdicts:
            source = step.uses[0]
            plain = source.releases == {"memref.dealloc"} and not source.traits & MARKED
            self.verdicts[step] = plain and holdings.is_last_reference(source, step, through)
        super().apply(step, holdings, through)

    def is_inert(self, graph: object) -> bool:
        return False


@dataclass(frozen=True)
class ElideCopies(Pass):
    """Use a buffer itself in place of a fresh copy of it, where it is dead after the copy.

    One-shot bufferize copies whatever a loop yields in another position than it came in, so this
    turns rotating and swapping tensors into rotating and swapping pointers.
    """

    name = "elide-copies"

    def apply(self, root: ir.Operation, log: Log) -> None:
        copies = {op for op in all_ops(root) if op.name == "memref.copy" and _could_stand_in(op)}
        for module in modules_in(root) if copies else ():
            program = read_program(module)
            candidates = {step for flow in program.flows for step in _first_uses(flow, copies)}
            solver = _LastReferences(candidates)
            solver.solve_all(program)
            elided = [
                s.op for flow in program.flows for s, _ in flow.steps if solver.verdicts.get(s)
            ]
            for copy in elided:
                source, target = copy.operands
                same = editing.Builder(copy, copy.location).cast(source, target.type)
                copy.erase()
                editing.replace(target.owner.operation, [same])
            log.count(self, "copies dropped", len(elided))
