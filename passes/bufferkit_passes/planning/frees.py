"""Drops the frees that a function has for its own buffers, so that they can be planned."""

from __future__ import annotations

from bufferkit_passes.analysis.aliases import alias_classes
from bufferkit_passes.analysis.flow import FRESH, PART, Flow, Kind, Step, Variable
from bufferkit_passes.planning.lifetimes import Disposals, disposed_by


def _allocated_elsewhere(step: Step) -> list[Variable]:
    if step.call and (callee := step.call.callee):
        fresh = [index for index, result in callee.results.items() if result.traits & FRESH]
        return [step.call.results[index] for index in fresh if index in step.call.results]
    otherwise = step.kind is Kind.ALLOCATE and step.op.name != "memref.alloc"
    return step.defines if step.call or otherwise else []


def drop_frees(flow: Flow, disposals: Disposals) -> bool:
    """Only of buffers whose every allocation and free is in sight. Returns whether it did."""
    frees = [s for s, _ in flow.steps if s.kind is Kind.FREE and s.op.name == "memref.dealloc"]
    if not frees:
        return False
    classes, direct = alias_classes(flow), set(frees)
    kept = {classes[v][0] for v in flow.variables if not v.stand_in and v.traits & ~PART != FRESH}
    for step, _ in flow.steps:
        kept.update(classes[variable][0] for variable in _allocated_elsewhere(step))
        if step not in direct:
            kept.update(classes[variable][0] for variable in disposed_by(step, disposals))
    dropped = [step for step in frees if step.subject and classes[step.subject][0] not in kept]
    for step in dropped:
        step.op.erase()
    return bool(dropped)
