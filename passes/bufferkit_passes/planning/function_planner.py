"""Plans one function, after all those that it calls."""

from __future__ import annotations

from bufferkit_passes import editing
from bufferkit_passes.analysis.flow import Flow
from bufferkit_passes.locations import error_at
from bufferkit_passes.planning import arenas, interface, lifting, reuse
from bufferkit_passes.planning.arena_writer import ArenaWriter
from bufferkit_passes.planning.extents import Extents, declared_bounds
from bufferkit_passes.planning.frees import drop_frees
from bufferkit_passes.planning.lifetimes import RETURNED, Site, find_sites
from bufferkit_passes.planning.places import Places
from bufferkit_passes.planning.polynomials import Polynomial, leaves_under
from bufferkit_passes.planning.requests import IS_RETURNED, Requests
from bufferkit_passes.planning.state import ModuleState, role_of

_MOST_LIFTED_RESULTS = 8  # Or a deep tree of calls could multiply them.


class FunctionPlanner:
    def __init__(self, state: ModuleState, flow: Flow) -> None:
        self.state, self.options, self.flow, self.function = state, state.options, flow, flow.op
        self.role = role = role_of(flow, state.options)
        limit = self.options.max_extent * role.is_entry
        self.bounds = {} if flow.callers else declared_bounds(flow.op, limit)
        self.needs = lifting.Needs(flow.op)

    def reread(self) -> None:
        self.flow = self.state.program.reread(self.flow)

    def survey(self) -> tuple[list[Site], Places, Extents]:
        places = Places(self.flow)
        return (
            find_sites(self.flow, places, self.state.disposals),
            places,
            Extents(self.flow, self.bounds),
        )

    def supply_callees(self) -> None:
        needs, by_name = self.state.needs, self.state.program.by_name
        calls = [step for step, _ in self.flow.steps if step.call and step.call.name in needs]
        for step in calls:
            assert step.call is not None
            lifting.supply(step.op, needs[step.call.name], by_name[step.call.name])
        if calls or any(
            call.callee is not by_name.get(name) for name, call in self.flow.graph.calls.items()
        ):
            self.reread()

    def prepare(self) -> None:
        """Bring the function to where every buffer that can be planned is a plain allocation."""
        options = self.options
        if drop_frees(self.flow, self.state.disposals):
            self.reread()
        if self.role.is_entry and options.moves_results:
            extents = Extents(self.flow) if options.dynamic_out_params else None
            interface.results_to_arguments(
                self.function, extents, self.state.symbols, self.state.log
            )
            if options.io_in_workspace:
                interface.arguments_to_allocations(self.function, options.alignment)
            self.reread()

    def plan(self) -> None:
        self.prepare()
        sites, places, extents = self.survey()
        if shared := reuse.share_slots(self.flow, sites, places, extents):
            self.state.log.count(self.options, "allocations that take turns in slots", shared)
            self.reread()
            sites, places, extents = self.survey()
        requests = Requests(
            places,
            extents,
            self.state.pools,
            self.flow.recursive,
            self.role.workspace == "global",
            self.role.workspace != "call",
        )
        lifted = self.liftable(sites, places, extents)
        for site in sites:
            if site not in lifted:
                self.request(site, requests)
        self.explain(requests.unplanned)
        homes = ArenaWriter(self.state, self.flow, self.role, requests, self.needs).write()
        replaced = arenas.place_views(self.flow, homes)
        hoisted = reuse.hoist(list(requests.unplanned), places, extents)
        self.state.log.count(self.options, "allocations moved out of loops", hoisted)
        for site, sizes in lifted.items():
            buffer = lifting.Lifted(site.variable.value.type, sizes, editing.attributes_of(site.op))
            editing.replace(site.op, [self.needs.add(buffer)])
        for op in replaced:  # Only now, since any of them may have been a place to insert at.
            op.erase()
        if self.bounds and requests.planned:
            interface.check_bounds(self.function, self.bounds)
        if self.needs.buffers:
            self.state.needs[self.flow.name] = self.needs
        if lifted:
            self.reread()

    def liftable(
        self, sites: list[Site], places: Places, extents: Extents
    ) -> dict[Site, list[Polynomial]]:
        """Returned allocations that callers could make instead, with their extents."""
        found = {}
        for site in sites if self.role.is_callee else ():
            if (
                site.reach.fate == RETURNED
                and reuse.is_movable(site)
                and not places.repeats(site.step)
            ):
                sizes = extents.of(site.variable.value)
                known = all(map(extents.is_argument, leaves_under(sizes)))
                if known and not places.guard_of(site.step):
                    found[site] = [extents.algebra.maximum([s, Polynomial.of(0)]) for s in sizes]
        return found if len(found) <= _MOST_LIFTED_RESULTS else {}

    def request(self, site: Site, requests: Requests) -> None:
        request = requests.add(site)
        if interface.ROLE in site.op.attributes:
            if request is None:
                why = requests.unplanned[site]
                raise error_at(
                    self.function, f"an input or output cannot be in the workspace: {why}"
                )
            request.kind = site.op.attributes[interface.ROLE][0].value
            if request.kind == "input":
                request.lower = 0
            else:
                request.upper = self.flow.graph.end

    def explain(self, unplanned: dict[Site, str]) -> None:
        log = self.state.log
        log.count(self.options, "buffers left on the heap", len(unplanned))
        for site, why in unplanned.items():
            if why is not IS_RETURNED or log.explain:
                log.remark("unplanned", site.op.location, f"this buffer stays on the heap: {why}")
