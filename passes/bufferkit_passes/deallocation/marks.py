"""Marks the allocations whose frees depend on flags, so that a second run leaves them alone.

Unconditional frees need no mark: the next run follows them like any that a person wrote.
"""

from __future__ import annotations

from collections import defaultdict

from bufferkit_passes import ops
from bufferkit_passes.analysis.aliases import reachable
from bufferkit_passes.analysis.flow import FRESH, Flow, Kind, Variable
from bufferkit_passes.bindings import ir
from bufferkit_passes.deallocation.conditions import Condition
from bufferkit_passes.deallocation.ownership import Solver
from bufferkit_passes.deallocation.transfer import SEALED, is_regular


def mark_flagged(flows: list[Flow], solver: Solver, needed: list[Condition]) -> set[Variable]:
    """Returns the variables that the marked allocations flow through."""
    seeds = [condition.variable for condition in needed if condition.variable]
    if not seeds:
        return set()
    links: dict[Variable, list[Variable]] = defaultdict(list)

    def link(first: Variable, second: Variable) -> None:
        links[first].append(second)
        links[second].append(first)

    irregular = [f for f in flows if not is_regular(f, solver.summaries.get(f, {}))]
    for flow in flows:
        for variable in flow.variables:
            for source in [*variable.twins, *(source for source, _ in variable.sources)]:
                link(variable, source)
    hubs = {flow: Variable(None, 0, 0) for flow in irregular}
    for flow, hub in hubs.items():
        for variable in [*flow.results.values(), *flow.arguments.values()]:
            link(hub, variable)
        for _, step in flow.callers:
            for variable in step.defines + [v for v in step.uses if v.traits & FRESH]:
                link(hub, variable)
    handled = set(reachable(seeds, links.__getitem__))

    unit = ir.UnitAttr.get()
    for flow, hub in hubs.items():
        if hub in handled:
            flow.op.attributes[SEALED] = unit
            for _, step in flow.callers:
                step.op.attributes[ops.HANDLED] = unit
    for flow in flows:
        for step, _ in flow.steps:
            if step.kind in (Kind.ALLOCATE, Kind.CALL) and not handled.isdisjoint(step.defines):
                step.op.attributes[ops.HANDLED] = unit
    return handled
