"""Lays out one function's requests and adds the memory that they live in. It erases nothing."""

from __future__ import annotations

from typing import Any

from bufferkit_passes import editing, packing
from bufferkit_passes.analysis.flow import Flow
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.locations import error_at, note_at
from bufferkit_passes.planning import arenas, interface, lifting, poison
from bufferkit_passes.planning.arithmetic import Arithmetic
from bufferkit_passes.planning.layout import Arena, Request, lay_out
from bufferkit_passes.planning.lifetimes import Site
from bufferkit_passes.planning.lodging import Host, lodge
from bufferkit_passes.planning.polynomials import Polynomial
from bufferkit_passes.planning.pools import CANDIDATES
from bufferkit_passes.planning.requests import Requests
from bufferkit_passes.planning.state import ModuleState, Role
from bufferkit_passes.units import format_bytes

_MOST_NOTES = 8


class ArenaWriter:
    def __init__(
        self, state: ModuleState, flow: Flow, role: Role, requests: Requests, needs: lifting.Needs
    ) -> None:
        self.state, self.options, self.flow, self.function = state, state.options, flow, flow.op
        self.role, self.requests, self.planned, self.needs = role, requests, requests.planned, needs
        self.homes: dict[Site, arenas.Home] = {}

    def write(self) -> dict[Site, arenas.Home]:
        """Returns where each planned allocation is to be."""
        planned = list(self.planned)
        if not planned:
            return {}
        span = arenas.span_of(
            self.flow, min(r.lower for r in planned), max(r.upper for r in planned)
        )
        self.arithmetic = Arithmetic(Builder(span.start, self.function.location))
        places = self.requests.places
        self.ends = poison.ends_of_life(self.flow, places, planned) if self.options.poison else {}
        hosts = self._lodge()
        guests = {guest for host in hosts for guest in host.guests}
        described = []
        for arena in self._lay_out([request for request in planned if request not in guests]):
            described.append(self._describe(arena))
            memory = self._memory_for(arena, described[-1])
            self._house(arena.requests, memory)
            if self.role.workspace == "call" and not self.role.is_callee:
                arenas.free_at_end(memory, span)
        for host in hosts:
            memory = arenas.in_result(host, self.arithmetic)
            self._house(host.guests, memory)
            self.homes[host.site] = arenas.Home(memory, self.arithmetic.value_of(Polynomial.of(0)))
        self.state.log.count(self.options, "buffers planned", len(self.homes) - len(hosts))
        self._record(described)
        return self.homes

    def _lodge(self) -> list[Host]:
        if not self.role.is_entry or self.role.workspace != "call" or self.state.pools:
            return []
        hosts = self.requests.hosts(self.function)
        if hosts and (plain := [request for request in self.planned if not request.pools[0].space]):
            lodge(plain, hosts, self.requests.extents.algebra)
        return [host for host in hosts if host.guests]

    def _lay_out(self, requests: list[Request]) -> list[Arena]:
        algebra, options = self.requests.extents.algebra, self.options
        try:
            return lay_out(requests, algebra, options.algorithm, options.alignment)
        except packing.DoesNotFit as failure:
            names = set(failure.live)
            live = {r: r.size.constant or 0 for r in requests if r.name in names}
            notes = [
                note_at(self.planned[request][0].op, f"{format_bytes(live[request])} are live then")
                for request in sorted(live, key=lambda each: -live[each])[:_MOST_NOTES]
            ]
            raise error_at(
                self.function,
                f"the pool '{failure.pool}' is {failure.shortfall} bytes too small for the "
                f"{len(live)} buffer(s) live at its peak; raise its capacity, or add another pool",
                *notes,
            ) from None

    def _house(self, requests: list[Request], memory: ir.Value) -> None:
        for request in requests:
            sites = self.planned[request]
            home = arenas.Home(memory, self.arithmetic.value_of(request.offset))
            self.homes |= dict.fromkeys(sites, home)
            if request in self.ends and not request.pools[0].space and request.kind != "output":
                self.state.poisons = True
                size = self.arithmetic.value_of(request.size)
                poison.poison(Builder(self.ends[request], sites[0].op.location), *home, size)

    def _describe(self, arena: Arena) -> dict[str, Any]:
        description = {
            "name": arena.pool.name,
            "size": arena.size.constant,
            "alignment": arena.alignment,
            "pressure": arena.pressure,
            "capacity": arena.pool.capacity,
        }
        if self.role.is_entry and arena.size.constant is None:
            description["size_function"] = interface.add_size_function(
                self.function, f"{arena.pool.name}_size", [arena.size], self.state.symbols
            )
        return description

    def _memory_for(self, arena: Arena, description: dict[str, Any]) -> ir.Value:
        name, builder, type_ = (
            arena.pool.name,
            self.arithmetic.builder,
            arenas.type_of(arena, self.planned),
        )
        aligned, is_dynamic = (
            {"alignment": editing.integer(arena.alignment)},
            arena.size.constant is None,
        )
        if self.role.is_callee:
            attributes = aligned | {CANDIDATES: interface.attribute_of([name])}
            return self.needs.add(lifting.Lifted(type_, [arena.size] * is_dynamic, attributes))
        if self.role.workspace == "call":
            return arenas.on_heap(arena, type_, self.arithmetic)
        if self.role.workspace == "global":
            symbol = editing.unused_name(self.state.symbols, f"{self.flow.name}_{name}")
            visibility = ir.StringAttr.get("public" if self.options.io_in_workspace else "private")
            attributes = aligned | {
                "initial_value": ir.UnitAttr.get(),
                "sym_visibility": visibility,
            }
            arenas.add_global(self.function, symbol, type_, attributes)
            description["symbol"] = symbol
            return arenas.get_global(builder, symbol, type_)
        memory = lifting.add_argument(self.function, type_, {arenas.POOL: ir.StringAttr.get(name)})
        if is_dynamic:
            needed, given = self.arithmetic.value_of(arena.size), builder.extent(memory, 0)
            message = f"the pool '{name}' is too small for these inputs"
            interface.require(builder, "sle", needed, given, message)
        return memory

    def _record(self, pools: list[dict[str, Any]]) -> None:
        plan: dict[str, Any] = {"pools": pools}
        for request, [site, *_] in self.planned.items():
            if request.kind != "intermediate" and request.pool:
                place = {"pool": request.pool.name, "offset": request.offset.constant}
                entry = place | {"type": site.variable.value.type}
                plan.setdefault(f"{request.kind}s", []).append(entry)
        self.function.attributes[interface.PLAN] = interface.attribute_of(plan)
        if not self.role.is_callee:
            self.state.entry_pools += pools
