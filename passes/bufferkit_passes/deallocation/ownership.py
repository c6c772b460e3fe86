"""Follows ownership through a function's graphs to a fixed point, deciding frees on the way.

Where paths merge, each owner that dies on the edge takes the first of these that is sound:
it *moves* into the parameter that it is passed to; it stays as a ghost that the parameter
*borrows* from, if it dominates the merge; or it is settled by *comparing* addresses. A variable
that owns on some edges only gets a *flag*.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field

from bufferkit_passes.analysis.calls import Program
from bufferkit_passes.analysis.flow import Edge, Flow, Graph, Kind, Node, Step, Variable, number_of
from bufferkit_passes.deallocation.conditions import FALSE, TRUE
from bufferkit_passes.deallocation.decisions import Clone, Site
from bufferkit_passes.deallocation.holdings import HANDLED, OUTER, UNOWNED, Holders, Holdings
from bufferkit_passes.deallocation.transfer import Transfer, cannot_follow
from bufferkit_passes.traversal import Nested, run_nested


@dataclass(slots=True)
class _Merge:
    """The union of all that has reached a node. It only grows, so loops converge."""

    holders: dict[Variable, Holders]
    ghosts: dict[Variable, bool]  # whether each owns on every edge

    def join(self, other: _Merge) -> bool:
        changed = False
        for variable, holders in other.holders.items():
            known = self.holders.get(variable)
            if known is None or not holders <= known:
                self.holders[variable] = holders if known is None else holders | known
                changed = True
        if self.ghosts or other.ghosts:
            both = {
                g: bool(self.ghosts.get(g) and other.ghosts.get(g))
                for g in self.ghosts | other.ghosts
            }
            changed |= both != self.ghosts
            self.ghosts = both
        return changed


@dataclass(slots=True)
class _Visit:
    """What is kept of a graph between visits, so that nested loops do not start over."""

    entering: set[Variable]
    merges: dict[Node, _Merge] = field(default_factory=dict)
    leaving: Holdings | None = None


class Solver(Transfer):
    def solve_all(self, program: Program) -> Solver:
        for group in program.groups:
            while any([self.solve(flow) for flow in group]) and group[0].recursive:  # noqa: C419
                pass
        return self

    def solve(self, flow: Flow) -> bool:
        """Decide everything in `flow`. Returns whether its summary grew."""
        self.flow, self._visits = flow, dict[Graph, _Visit]()
        holdings = Holdings(self.scribe)
        for argument in flow.arguments.values():
            holdings.hold(argument, frozenset([argument]))
        run_nested(self._run(flow.graph, holdings, set(flow.arguments.values())))
        merge = self._visits[flow.graph].merges.get(flow.graph.exit)
        return self.summarize(merge.holders if merge else {})

    def _record(self, site: Site) -> None:
        if self.scribe.actions:
            self.decisions.actions[site] = self.scribe.actions
            self.scribe.actions = []
        else:
            self.decisions.actions.pop(site, None)

    def _run(self, graph: Graph, entering: Holdings, through: set[Variable]) -> Nested[Holdings]:
        """`through` are live after the graph, so they never die in it."""
        variables = entering.holders.keys() | entering.owns.keys()
        visit = self._visits.get(graph)
        if visit is None or visit.entering != variables:
            visit = self._visits[graph] = _Visit(variables)
        waiting: dict[int, Holdings | None] = {0: entering}  # None: start from the node's merge
        queue = [0]
        while queue:
            index = heapq.heappop(queue)
            node = graph.nodes[index]
            holdings = waiting.pop(index) or self._entered(node, visit.merges[node])
            if node is graph.exit:
                visit.leaving = holdings
                continue
            self.scribe.depth = graph.depth
            if node.block is not None or node.empty_region is not None:
                self._retire_all_but(holdings, node.live, through)
                self._record(node)
            for step in node.steps:
                if step.graphs:
                    yield from self._enter(step, holdings, through)
                    self.scribe.depth = graph.depth
                else:
                    self.apply(step, holdings, through)
                if step.dying:
                    self.retire_after(step, holdings, through)
                self._record(step)
            for edge in node.edges:
                branch = holdings if edge is node.edges[-1] else holdings.copy()
                target = edge.target
                if target.is_merge:
                    arriving = self._cross(edge, branch, through)
                    merge = visit.merges.setdefault(target, arriving)
                    if merge is not arriving and not merge.join(arriving):
                        continue
                if target.index not in waiting:
                    heapq.heappush(queue, target.index)
                waiting[target.index] = None if target.is_merge else branch
        if visit.leaving is None:  # It never ends, so nothing after it matters.
            visit.leaving = Holdings(self.scribe)
        return visit.leaving.copy()

    def _entered(self, node: Node, merge: _Merge) -> Holdings:
        holdings = Holdings(self.scribe)
        for ghost, always in merge.ghosts.items():
            holdings.owns[ghost] = TRUE if always else self.decisions.merge_of(node, ghost)
        for variable, holders in merge.holders.items():
            holdings.hold(variable, holders)
            if len(holders) > 1 and variable in holders:
                holdings.owns[variable] = self.decisions.merge_of(node, variable)
        return holdings

    def _retire_all_but(
        self, holdings: Holdings, live: set[Variable], through: set[Variable]
    ) -> None:
        if dead := holdings.holders.keys() - live - through:
            holdings.retire(dead)
        if ghosts := holdings.ghosts():
            holdings.free_unreachable(ghosts)

    def _enter(self, step: Step, holdings: Holdings, through: set[Variable]) -> Nested[None]:
        for graph in step.graphs:
            if self.is_inert(graph):
                continue
            if step.kind is Kind.SCOPE:
                inside = Holdings(self.scribe)
                for variable in graph.captured:
                    owned = holdings.holders[variable] - UNOWNED
                    inside.hold(variable, frozenset([OUTER]) if owned else UNOWNED)
                yield self._run(graph, inside, set(graph.captured))
                continue
            inside = holdings.split_off(step.uses)
            dying = {variable for variable in step.dying if variable not in through}
            staying = inside.holders.keys() - dying
            left = yield self._run(graph, inside, staying)
            holdings.absorb(left)
            for variable in (*staying, *step.defines):
                if variable not in holdings.holders:
                    holdings.hold(variable, UNOWNED)
            self.scribe.depth = graph.depth - 1
            holdings.free_unreachable(left.ghosts())

    def _cross(self, edge: Edge, holdings: Holdings, through: set[Variable]) -> _Merge:
        """Take `holdings` along an edge into a merge, in terms of the variables there."""
        target = edge.target
        parameters = {i: p for i, p in target.parameters.items() if p in target.live}
        passed = {
            p: edge.arguments[i].variable for i, p in parameters.items() if i in edge.arguments
        }
        staying = target.live.difference(target.parameters.values()) | through
        self._retire_all_but(holdings, set(passed.values()), staying)
        for ghost in holdings.ghosts():
            heir = holdings.certain_heir(ghost)
            if ghost.position > target.dominated_up_to or (heir and heir not in staying):
                if not holdings.can_settle(ghost):
                    raise cannot_follow(edge, ghost, holdings)
                holdings.settle(ghost)

        moved: dict[Variable, Variable] = {}
        for parameter, source in passed.items():
            if source in holdings.owns and source not in staying and source not in moved:
                lends_on = not staying.isdisjoint(holdings.borrowers.get(source, ()))
                if not lends_on or source.position > target.dominated_up_to:
                    moved[source] = parameter

        def renamed(holders: Holders) -> Holders:
            return (
                holders
                if holders.isdisjoint(moved)
                else frozenset(moved.get(h, h) for h in holders)
            )

        holders = {v: renamed(holdings.holders[v]) for v in sorted(staying, key=number_of)}
        owns = {moved.get(owner, owner): when for owner, when in holdings.owns.items()}
        for index, parameter in parameters.items():
            found = renamed(holdings.holders[passed[parameter]]) if parameter in passed else UNOWNED
            if (
                parameter in self.decisions.must_own
                and found != {parameter}
                and HANDLED not in found
            ):
                self.scribe.actions.append(Clone(index, owns.get(parameter, FALSE)))
                found, owns[parameter] = frozenset([parameter]), TRUE
            holders[parameter] = found
        self.decisions.owned_on[edge] = owns
        self._record(edge)
        ghosts = sorted(owns.keys() - holders.keys(), key=number_of)
        return _Merge(holders, {ghost: owns[ghost] is TRUE for ghost in ghosts})
