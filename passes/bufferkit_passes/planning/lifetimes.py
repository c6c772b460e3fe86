"""For each allocation: when it is first needed, when its last alias dies, and where it may go."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from bufferkit_passes.analysis.aliases import argument_indices
from bufferkit_passes.analysis.flow import MARKED, Flow, Graph, Kind, Step, Variable
from bufferkit_passes.bindings import ir
from bufferkit_passes.planning.places import Places

# Where an allocation may go, as bits.
RETURNED = 1
FREED = 2
LOST = 4  # stored away, or behind a returned tensor
CROWDED = 8  # into a variable that may be any of many allocations, which all live as long as it

_MOST_CANDIDATES = 4


@dataclass(eq=False, slots=True)
class Reach:
    """Over a variable and all that it may flow into."""

    first: int
    last: int
    fate: int = 0


@dataclass(eq=False, slots=True)
class Site:
    """An op that allocates."""

    step: Step
    variable: Variable
    reach: Reach
    first_use: Step  # or the allocation itself, if no step of its block uses it
    slot: list[Site] = field(default_factory=list)  # with those that no run reaches together

    @property
    def op(self) -> ir.Operation:
        return self.step.op

    @property
    def is_carried(self) -> bool:
        """Whether a loop keeps one of its buffers while it makes the next."""
        return self.reach.first < self.variable.position


Disposals = dict[str, int]
"""For each function, the traits of what it may free or lose: they say which arguments."""


def disposed_by(step: Step, disposals: Disposals) -> list[Variable]:
    if step.call:
        indices = argument_indices(disposals.get(step.call.name, 0))
        return [step.call.arguments[index].variable for index in indices]
    return (
        [step.subject]
        if step.subject and step.kind in (Kind.FREE, Kind.ESCAPE, Kind.HAND_OVER)
        else []
    )


def note_disposals(group: list[Flow], disposals: Disposals) -> None:
    changed = True
    while changed:
        changed = False
        for flow in group:
            before = disposals.setdefault(flow.name, 0)
            for step, _ in flow.steps:
                for variable in disposed_by(step, disposals):
                    disposals[flow.name] |= variable.traits
            changed |= flow.recursive and disposals[flow.name] != before


def _spread_back(flow: Flow, reaches: dict[Variable, Reach]) -> None:
    pending = [variable for variable in flow.variables if variable.sources]
    while pending:
        sink = pending.pop()
        far = reaches[sink]
        for source, _ in sink.sources:
            near = reaches[source]
            merged = min(near.first, far.first), max(near.last, far.last), near.fate | far.fate
            if merged != (near.first, near.last, near.fate):
                near.first, near.last, near.fate = merged
                pending.append(source)


def _share_across_branches(sites: list[Site], places: Places) -> None:
    """Allocations that outlive different branches of one op never exist together."""
    leaving: dict[Graph, dict[object, list[Site]]] = defaultdict(lambda: defaultdict(list))
    for site in sites:
        for _, node, graph in places.around(site.step):
            if site.reach.last <= graph.exit.start or graph.repeats or site.is_carried:
                break
            leaving[graph][node.region_entry or node].append(site)
    for graph in sorted(leaving, key=lambda each: each.end):
        by_type: dict[ir.Type, list[list[Site]]] = defaultdict(list)
        for branch in leaving[graph].values():
            taken: dict[ir.Type, int] = defaultdict(int)
            for site in [site for site in branch if site.slot[0] is site]:
                type_ = site.variable.value.type
                if taken[type_] == len(by_type[type_]):
                    by_type[type_].append(site.slot)
                else:
                    shared = by_type[type_][taken[type_]]
                    shared += site.slot
                    for member in shared:
                        member.slot = shared
                taken[type_] += 1


def _note_crowds(flow: Flow, sites: list[Site], reaches: dict[Variable, Reach]) -> None:
    candidates: dict[Variable, set[Site]] = {site.variable: {site.slot[0]} for site in sites}
    for _ in range(2):  # The second round brings what loops carry back.
        for variable in flow.variables:
            found = candidates.get(variable, set())
            for source, _ in variable.sources:
                if len(found) <= _MOST_CANDIDATES:
                    found = found | candidates.get(source, set())
            candidates[variable] = found
            if len(found) > _MOST_CANDIDATES and not variable.stand_in:
                reaches[variable].fate |= CROWDED


def find_reaches(flow: Flow, disposals: Disposals) -> dict[Variable, Reach]:
    reaches = {variable: Reach(variable.position, variable.last) for variable in flow.variables}
    for result in flow.results.values():
        reaches[result].fate |= RETURNED
    for step, _ in flow.steps:
        for variable in disposed_by(step, disposals):
            reaches[variable].fate |= LOST if step.kind in (Kind.ESCAPE, Kind.HAND_OVER) else FREED
    _spread_back(flow, reaches)
    return reaches


def find_sites(flow: Flow, places: Places, disposals: Disposals) -> list[Site]:
    reaches = find_reaches(flow, disposals)
    sites: dict[Variable, Site] = {}
    for step, _ in flow.steps:
        if step.kind is Kind.ALLOCATE and not step.defines[0].traits & MARKED:
            site = sites[step.defines[0]] = Site(
                step, step.defines[0], reaches[step.defines[0]], step
            )
            site.slot = [site]
        for variable in step.uses:
            user = sites.get(variable)
            if user is None or user.first_use is not user.step or step.following is step.op:
                continue
            if places.of_step[step].node is places.of_step[user.step].node:
                user.first_use = step
    found = list(sites.values())
    if len(found) > 1 and any(variable.sources for variable in flow.variables):
        _share_across_branches(found, places)
        _note_crowds(flow, found, reaches)
        _spread_back(flow, reaches)
    return found
