"""Which allocations can go in an arena and how much room they need; for the others, why not."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from bufferkit_passes.analysis.sizes import DYNAMIC, element_bytes, has_identity_layout
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import allocation_behind
from bufferkit_passes.planning.extents import MAX_SHAPE, Extents
from bufferkit_passes.planning.layout import Request
from bufferkit_passes.planning.lifetimes import CROWDED, FREED, LOST, RETURNED, Site
from bufferkit_passes.planning.lodging import Host
from bufferkit_passes.planning.places import Places
from bufferkit_passes.planning.polynomials import Polynomial, leaves_under
from bufferkit_passes.planning.pools import Pool, candidates_for
from bufferkit_passes.traversal import exits

IS_RETURNED = "it is returned, so the caller frees it"
MALLOC_ALIGNMENT = 16
_LARGEST = 1 << 48  # more than any address space


def _alignment_of(site: Site) -> int:
    attributes, type_ = site.op.attributes, site.variable.value.type
    wanted = attributes["alignment"].value if "alignment" in attributes else MALLOC_ALIGNMENT
    alignment = max(wanted, min(element_bytes(type_.element_type) or 1, 64))
    return 1 << (alignment - 1).bit_length()


def _is_modest(size: Polynomial) -> bool:
    """Whether it is fixed, or in proportion to buffers that exist already."""
    return all(
        all(atom.axis is not None and atom.value == monomial[0].value for atom in monomial)
        and len(set(monomial)) == len(monomial)
        for monomial, _ in size.terms
    )


@dataclass
class Requests:
    places: Places
    extents: Extents
    pools: list[Pool]
    recursive: bool
    static_only: bool  # the arena is a global
    avoid_heap: bool  # even where the heap would need less
    planned: dict[Request, list[Site]] = field(default_factory=dict)
    unplanned: dict[Site, str] = field(default_factory=dict)
    _of_slot: dict[Site, Request] = field(default_factory=dict)

    def add(self, site: Site) -> Request | None:
        if obstacle := self._obstacle(site):
            self.unplanned[site] = obstacle
            return None
        size, type_ = self._size(site), site.variable.value.type
        pools = candidates_for(site.op, type_, self.pools)
        if size is not None and size.constant is None:
            pools = [] if self.static_only else [p for p in pools if p.capacity is None][:1]
        if size is None:
            self.unplanned[site] = "its size is not known on entry to the function"
        elif not _is_modest(size) and self.places.guard_of(site.step):
            self.unplanned[site] = "a branch tests its size first, which may be too large otherwise"
        elif size.interval.low > _LARGEST:
            self.unplanned[site] = "it is larger than any memory"
        elif not pools:
            self.unplanned[site] = (
                f"its size is dynamic and its pool is not; bound it with {MAX_SHAPE}"
            )
        else:
            return self._request(site, size, pools)
        return None

    def _request(self, site: Site, size: Polynomial, pools: list[Pool]) -> Request:
        alignment = _alignment_of(site)
        if size.constant is not None:
            size = Polynomial.of(-(-size.constant // alignment) * alignment)
        lower, upper = site.first_use.position, site.reach.last + 1
        request = self._of_slot.get(site.slot[0])
        if request is None or request.pools != pools:
            request = Request(str(len(self.planned)), size, lower, upper, alignment, pools)
            self._of_slot[site.slot[0]], self.planned[request] = request, []
        else:
            request.size = self.extents.algebra.maximum([request.size, size])
            request.lower, request.upper = min(request.lower, lower), max(request.upper, upper)
        self.planned[request].append(site)
        return request

    def hosts(self, function: ir.Operation) -> list[Host]:
        """The results that could lodge temporaries, among those that overlap any in time."""
        end, operands = max(r.upper for r in self.planned), exits(function.regions[0])[:1]
        returned = {allocation_behind(v, function) for op in operands for v in op.operands}
        found = []
        for site in self.unplanned:
            type_ = site.variable.value.type
            if site.op in returned and site.reach.fate == RETURNED and type_.memory_space is None:
                width = element_bytes(type_.element_type)
                extents = self.extents.of(site.variable.value)
                leaves = leaves_under(extents)
                known = all(map(self.extents.is_argument, leaves))
                if width and known and site.first_use.position < end:
                    fixed = math.prod(extent for extent in type_.shape if extent != DYNAMIC)
                    size = math.prod(extents, start=Polynomial.of(fixed * width))
                    found.append(Host(site, size, _alignment_of(site)))
        return found

    def _obstacle(self, site: Site) -> str | None:
        fate, type_ = site.reach.fate, site.variable.value.type
        if site.op.name != "memref.alloc":
            return f"it comes from '{site.op.name}', and only memref.alloc is planned"
        checks = (
            (fate & LOST, "it is stored away or handed to the caller"),
            (fate & RETURNED, IS_RETURNED),
            (fate & FREED, "the program frees or reallocates it, and that free cannot be dropped"),
            (self.recursive, "its function is recursive"),
            (
                self.places.is_in_scope(site.step),
                "its region may run in parallel, and runs must not share it",
            ),
            (site.is_carried, "a loop carries it to the next trip, which may need another size"),
            (
                fate & CROWDED and not self.avoid_heap,
                "it is one of many that a value may be, which an arena would hold all at once",
            ),
            (not has_identity_layout(type_), "its layout is not the identity"),
            (element_bytes(type_.element_type) is None, "the size of its elements is unknown"),
        )
        return next((reason for failed, reason in checks if failed), None)

    def _size(self, site: Site) -> Polynomial | None:
        """Bytes enough for every run, from the function's arguments."""
        type_, algebra = site.variable.value.type, self.extents.algebra
        fixed = math.prod(extent for extent in type_.shape if extent != DYNAMIC)
        size = Polynomial.of(fixed * (element_bytes(type_.element_type) or 1))
        for extent in self.extents.of(site.variable.value):
            if (bound := algebra.upper_bound(extent, self.extents.is_argument)) is None:
                return None
            largest = bound.interval.high
            size *= (
                algebra.maximum([bound, Polynomial.of(0)])
                if math.isinf(largest)
                else max(int(largest), 0)
            )
        return size
