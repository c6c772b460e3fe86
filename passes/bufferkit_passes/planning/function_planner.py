"""Plans one function, after all those that it calls."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from bufferkit_passes import editing, packing
from bufferkit_passes.analysis.calls import Program
from bufferkit_passes.analysis.flow import Flow
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.locations import error_at, note_at
from bufferkit_passes.passes import Log
from bufferkit_passes.planning import arenas, interface, lifting, poison, reuse
from bufferkit_passes.planning.arithmetic import Arithmetic
from bufferkit_passes.planning.extents import Extents, declared_bounds
from bufferkit_passes.planning.frees import drop_frees
from bufferkit_passes.planning.layout import Arena, Request, lay_out
from bufferkit_passes.planning.lifetimes import RETURNED, Disposals, Site, find_sites
from bufferkit_passes.planning.options import PlanningOptions
from bufferkit_passes.planning.places import Places
from bufferkit_passes.planning.polynomials import Polynomial, atoms_under
from bufferkit_passes.planning.pools import CANDIDATES, Pool
from bufferkit_passes.planning.requests import IS_RETURNED, Requests
from bufferkit_passes.units import format_bytes

_MOST_LIFTED_RESULTS = 8  # Or a deep tree of calls could multiply them.


@dataclass
class ModuleState:
    """What the functions of a module share while they are planned."""

    options: PlanningOptions
    program: Program
    pools: list[Pool]
    symbols: ir.SymbolTable
    log: Log
    disposals: Disposals = field(default_factory=dict)
    needs: dict[str, lifting.Needs] = field(default_factory=dict)
    entry_pools: list[dict[str, Any]] = field(default_factory=list)
    poisons: bool = False


class FunctionPlanner:
    def __init__(self, state: ModuleState, flow: Flow) -> None:
        self.state, self.options, self.flow, self.function = state, state.options, flow, flow.op
        is_func = flow.op.name == "func.func"
        self.is_entry = is_func and flow.is_public and not flow.address_taken and not flow.callers
        self.is_callee = bool(flow.callers) and not (
            flow.is_public or flow.address_taken or flow.recursive
        )
        self.workspace = self.options.workspace if self.is_entry else "call"
        self.bounds = (
            {}
            if flow.callers
            else declared_bounds(flow.op, self.options.max_extent * self.is_entry)
        )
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
        if self.is_entry and options.moves_results:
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
            self.workspace == "global",
            self.workspace != "call",
        )
        lifted = self.liftable(sites, places, extents)
        for site in sites:
            if site not in lifted:
                self.request(site, requests)
        self.explain(requests.unplanned)
        homes = self.write_arenas(requests)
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
        for site in sites if self.is_callee else ():
            if (
                site.reach.fate == RETURNED
                and reuse.is_movable(site)
                and not places.repeats(site.step)
            ):
                sizes = extents.of(site.variable.value)
                if all(extents.is_argument(a) for a in atoms_under(sizes) if a.operator == "leaf"):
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

    def lay_out(self, requests: Requests) -> list[Arena]:
        planned = requests.planned
        try:
            return lay_out(
                list(planned),
                requests.extents.algebra,
                self.options.algorithm,
                self.options.alignment,
            )
        except packing.DoesNotFit as failure:
            live = [request for request in planned if request.name in set(failure.live)]
            live.sort(key=lambda request: -(request.size.constant or 0))
            notes = [
                note_at(
                    planned[r][0].op, f"{format_bytes(r.size.constant or 0)} are live here then"
                )
                for r in live[:8]
            ]
            raise error_at(
                self.function,
                f"the pool '{failure.pool}' is {failure.shortfall} bytes too small for the "
                f"{len(live)} buffer(s) live at its peak; raise its capacity, or add another pool",
                *notes,
            ) from None

    def write_arenas(self, requests: Requests) -> dict[Site, arenas.Home]:
        """Add the arenas, erasing nothing. Returns where each planned allocation is to be."""
        planned, homes, described = requests.planned, {}, []
        if not planned:
            return {}
        span = arenas.span_of(
            self.flow, min(r.lower for r in planned), max(r.upper for r in planned)
        )
        arithmetic = Arithmetic(Builder(span.start, self.function.location))
        ends = (
            poison.ends_of_life(self.flow, requests.places, list(planned))
            if self.options.poison
            else {}
        )
        for arena in self.lay_out(requests):
            described.append(self.describe(arena))
            memory = self.memory_for(
                arena, arenas.type_of(arena, planned), arithmetic, described[-1]
            )
            for request in arena.requests:
                home = arenas.Home(memory, arithmetic.value_of(request.offset))
                homes |= dict.fromkeys(planned[request], home)
                if request in ends and not arena.pool.space and request.kind != "output":
                    self.state.poisons = True
                    size = arithmetic.value_of(request.size)
                    poison.poison(
                        Builder(ends[request], planned[request][0].op.location), *home, size
                    )
        if self.workspace == "call" and not self.is_callee:
            for memory in dict.fromkeys(home.memory for home in homes.values()):
                arenas.free_at_end(memory, span)
        self.state.log.count(self.options, "buffers planned", len(homes))
        self.record(described, planned)
        return homes

    def describe(self, arena: Arena) -> dict[str, Any]:
        description = {
            "name": arena.pool.name,
            "size": arena.size.constant,
            "alignment": arena.alignment,
            "pressure": arena.pressure,
            "capacity": arena.pool.capacity,
        }
        if self.is_entry and arena.size.constant is None:
            description["size_function"] = interface.add_size_function(
                self.function, f"{arena.pool.name}_size", [arena.size], self.state.symbols
            )
        return description

    def memory_for(
        self, arena: Arena, type_: ir.Type, arithmetic: Arithmetic, description: dict[str, Any]
    ) -> ir.Value:
        name, builder = arena.pool.name, arithmetic.builder
        alignment, is_dynamic = (
            {"alignment": editing.integer(arena.alignment)},
            arena.size.constant is None,
        )
        if self.is_callee:
            attributes = alignment | {CANDIDATES: interface.attribute_of([name])}
            return self.needs.add(lifting.Lifted(type_, [arena.size] * is_dynamic, attributes))
        if self.workspace == "call":
            return arenas.on_heap(arena, type_, arithmetic)
        if self.workspace == "global":
            symbol = description["symbol"] = editing.unused_name(
                self.state.symbols, f"{self.flow.name}_{name}"
            )
            visibility = ir.StringAttr.get("public" if self.options.io_in_workspace else "private")
            attributes = alignment | {
                "initial_value": ir.UnitAttr.get(),
                "sym_visibility": visibility,
            }
            arenas.add_global(self.function, symbol, type_, attributes)
            return arenas.get_global(builder, symbol, type_)
        memory = lifting.add_argument(self.function, type_, {arenas.POOL: ir.StringAttr.get(name)})
        if is_dynamic:
            needed, given = arithmetic.value_of(arena.size), builder.extent(memory, 0)
            interface.require(
                builder, "sle", needed, given, f"the pool '{name}' is too small for these inputs"
            )
        return memory

    def record(self, pools: list[dict[str, Any]], planned: dict[Request, list[Site]]) -> None:
        plan: dict[str, Any] = {"pools": pools}
        for request, [site, *_] in planned.items():
            if request.kind != "intermediate" and request.pool:
                place = {"pool": request.pool.name, "offset": request.offset.constant}
                plan.setdefault(f"{request.kind}s", []).append(
                    place | {"type": site.variable.value.type}
                )
        self.function.attributes[interface.PLAN] = interface.attribute_of(plan)
        if not self.is_callee:
            self.state.entry_pools += pools
