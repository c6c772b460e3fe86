"""Takes allocations out of loops.

A temporary is allocated once, before the loops. Buffers that a loop carries, or that a chain of
branches passes on, take turns in a few slots; each time, the one that no live value is in:

    %a = alloc; %b = alloc
    scf.for iter_args(%x = %a) {
      %y = select (address(%x) == address(%a)), %b, %a       // was: %y = alloc
"""

from __future__ import annotations

import bisect
from collections import defaultdict

from bufferkit_passes import editing
from bufferkit_passes.analysis.aliases import alias_classes, reachable, sinks_of
from bufferkit_passes.analysis.flow import SHIFTED, Flow, Variable
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.planning.arithmetic import Arithmetic
from bufferkit_passes.planning.extents import Extents
from bufferkit_passes.planning.lifetimes import CROWDED, FREED, LOST, Site
from bufferkit_passes.planning.places import Anchor, Places
from bufferkit_passes.planning.polynomials import Algebra, Polynomial, leaves_under

_MOST_SLOTS = 8


def is_movable(site: Site) -> bool:
    plain = site.op.name == "memref.alloc" and site.op.attributes["operandSegmentSizes"][1] == 0
    return plain and not site.reach.fate & (FREED | LOST)


def allocate_like(
    op: ir.Operation, arithmetic: Arithmetic, extents: list[Polynomial], algebra: Algebra
) -> ir.Value:
    """Extents are kept from going negative, since the original might not have run at all."""
    floors = [algebra.maximum([extent, Polynomial.of(0)]) for extent in extents]
    operands = [arithmetic.value_of(extent) for extent in floors]
    attributes = editing.attributes_of(op)
    return arithmetic.builder.value(op.name, operands, op.results[0].type, attributes)


def _outermost_anchor(
    places: Places, sites: list[Site], extents: list[Polynomial], before: int
) -> Anchor | None:
    """Outside as many loops as the extents allow, above all `sites`, no later than `before`."""
    leaves = leaves_under(extents)
    chosen = None
    for anchor in places.anchors(sites[0].step):
        if not all(map(anchor.can_see, leaves)):
            break
        covers = anchor.position <= before and anchor.reach >= sites[-1].step.position
        if covers and (chosen is None or anchor.leaves_loop):
            chosen = anchor
    return chosen


def hoist(sites: list[Site], places: Places, extents: Extents) -> int:
    """Move temporaries out of the loops that their size does not depend on. Returns how many."""
    moves = []
    for site in sites:
        if is_movable(site) and not site.is_carried and places.repeats(site.step):
            sizes = extents.of(site.variable.value)
            anchor = _outermost_anchor(places, [site], sizes, site.step.position)
            if anchor and anchor.leaves_loop:
                moves.append((site.op, anchor.op, sizes))
    made = [
        allocate_like(op, Arithmetic(Builder(anchor, op.location)), sizes, extents.algebra)
        for op, anchor, sizes in moves
    ]
    for (op, _, _), value in zip(moves, made, strict=True):
        editing.replace(op, [value])
    return len(moves)


def _name_at(variable: Variable, position: int) -> ir.Value:
    """A loop's variable is a block argument inside it and a result after it."""
    node = variable.node
    if node is None or len(node.receivers) < 2 or position < node.edges[-1].target.start:
        return variable.value
    [index] = [i for i, parameter in node.parameters.items() if parameter is variable]
    return node.receivers[1][index]


def _free_slot(builder: Builder, slots: list[ir.Value], live: list[ir.Value]) -> ir.Value:
    """There is one more slot than `live` values."""
    addresses, chosen = [builder.address(value) for value in live], slots[-1]
    for slot in slots[-2::-1]:
        own = builder.address(slot)
        taken, *others = [builder.compare("eq", address, own) for address in addresses]
        for other in others:
            taken = builder.value("arith.ori", [taken, other])
        chosen = builder.value("arith.select", [taken, chosen, slot])
    return chosen


def _rivals(members: list[Site], holders: list[Variable], places: Places) -> list[list[Variable]]:
    """For each member, the values live at it that may be in one of the slots."""
    holders = sorted(holders, key=lambda variable: variable.position)
    rivals, active, begun = [], list[Variable](), 0
    for site in members:
        position = site.step.position
        end = bisect.bisect_left(holders, position, key=lambda variable: variable.position)
        active, begun = [v for v in active + holders[begun:end] if v.last > position], end
        rivals.append(active if len(active) > _MOST_SLOTS**2 else places.live_at(site.step, active))
    return rivals


def share_slots(flow: Flow, sites: list[Site], places: Places, extents: Extents) -> int:
    """Returns the number of allocations that now pick a slot."""
    in_need = {s for s in sites if s.is_carried or s.reach.fate & CROWDED}
    if not in_need:
        return 0
    classes, sinks = alias_classes(flow), sinks_of(flow)
    wanted = {classes[site.variable][0] for site in in_need}
    groups: dict[object, list[Site]] = defaultdict(list)
    for site in sites:
        if (leader := classes[site.variable][0]) in wanted and is_movable(site):
            value, scope = site.variable.value, [*places.around(site.step)][-1].graph
            attributes = tuple(editing.attributes_of(site.op).items())
            groups[leader, scope, value.type, attributes, *extents.of(value)].append(site)

    chosen: dict[Site, ir.Value] = {}
    for members in groups.values():
        holders = reachable(
            (s.variable for s in members), lambda v: (a.variable for a in sinks.get(v, ()))
        )
        rivals = _rivals(members, holders, places)
        sizes = extents.of(members[0].variable.value)
        anchor = _outermost_anchor(
            places, members, sizes, min(site.reach.first for site in members)
        )
        count = 1 + max(map(len, rivals))
        comparable = not any(v.stand_in or v.traits & SHIFTED for live in rivals for v in live)
        saves = any(site.is_carried for site in members) or count < len(members)
        if anchor and comparable and saves and count <= _MOST_SLOTS:
            arithmetic = Arithmetic(Builder(anchor.op, members[0].op.location))
            slots = [
                allocate_like(members[0].op, arithmetic, sizes, extents.algebra)
                for _ in range(count)
            ]
            chosen |= _take_turns(members, rivals, slots)
    for site, value in chosen.items():
        editing.replace(site.op, [value])
    return len(chosen)


def _take_turns(
    members: list[Site], rivals: list[list[Variable]], slots: list[ir.Value]
) -> dict[Site, ir.Value]:
    chosen: dict[Site, ir.Value] = {}
    fixed: dict[Variable, ir.Value] = {}  # members whose slot is known without running
    for site, live in zip(members, rivals, strict=True):
        unknown = [_name_at(v, site.step.position) for v in live if v not in fixed]
        occupied = [fixed[variable] for variable in live if variable in fixed]
        open_slots = [slot for slot in slots if slot not in occupied][: len(unknown) + 1]
        chosen[site] = _free_slot(Builder(site.op, site.op.location), open_slots, unknown)
        if not unknown:
            fixed[site.variable] = chosen[site]
    return chosen
