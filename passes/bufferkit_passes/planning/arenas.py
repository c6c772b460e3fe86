"""Writes a plan into a function: its arenas, and a view in place of each allocation."""

from __future__ import annotations

from typing import NamedTuple

from bufferkit_passes import editing, ops
from bufferkit_passes.analysis.flow import SHIFTED, Flow, Step
from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.planning.arithmetic import Arithmetic
from bufferkit_passes.planning.layout import Arena, Request
from bufferkit_passes.planning.lifetimes import RETURNED, Site
from bufferkit_passes.planning.lodging import Host
from bufferkit_passes.planning.requests import MALLOC_ALIGNMENT

POOL = "bufferkit.pool"


class Home(NamedTuple):
    memory: ir.Value
    offset: ir.Value


class Span(NamedTuple):
    """The ops before which a function's arenas begin and end."""

    start: ir.Operation
    ends: list[ir.Operation]


def span_of(flow: Flow, lower: int, upper: int) -> Span:
    """As tight as top-level ops allow, so that results need not exist beside the arenas."""
    entry = flow.graph.nodes[0]
    before = [step for step in entry.steps if step.position <= lower]
    start = before[-1].op if before else entry.first_op
    if len(flow.graph.nodes) == 2:
        for step in entry.steps:
            if end_of(step) >= upper - 1 and step.following is not step.op:
                return Span(start, [step.following])
    return Span(start, [edge.op for edge in flow.graph.exit.incoming])


def end_of(step: Step) -> int:
    return max([step.position, *(graph.end for graph in step.graphs)])


def type_of(arena: Arena, sites: dict[Request, list[Site]]) -> ir.Type:
    space = sites[arena.requests[0]][0].variable.value.type.memory_space
    size = DYNAMIC if arena.size.constant is None else arena.size.constant
    return ir.MemRefType.get([size], ir.IntegerType.get_signless(8), memory_space=space)


def on_heap(arena: Arena, type_: ir.Type, arithmetic: Arithmetic) -> ir.Value:
    size = [arithmetic.value_of(arena.size)] if arena.size.constant is None else []
    memory = arithmetic.builder.allocate(
        type_, size, arena.alignment * (arena.alignment > MALLOC_ALIGNMENT)
    )
    # The views stand for allocations of their own, so no analysis sees that they use the arena.
    attributes = memory.owner.operation.attributes
    attributes[POOL], attributes[ops.MANUAL] = ir.StringAttr.get(arena.pool.name), ir.UnitAttr.get()
    return memory


def in_result(host: Host, arithmetic: Arithmetic) -> ir.Value:
    """The bytes of a result, allocated early."""
    static = host.size.constant is not None
    type_ = ir.MemRefType.get(
        [host.size.constant if static else DYNAMIC], ir.IntegerType.get_signless(8)
    )
    size = [] if static else [arithmetic.value_of(host.size)]
    builder = arithmetic.builder
    location, builder.location = builder.location, host.site.op.location
    memory = builder.allocate(type_, size, host.alignment)
    builder.location = location
    return memory


def free_at_end(memory: ir.Value, span: Span) -> None:
    for end in span.ends:
        Builder(end, end.location).op("memref.dealloc", [memory])


def add_global(
    before: ir.Operation, name: str, type_: ir.Type, attributes: dict[str, ir.Attribute]
) -> None:
    named = {"sym_name": ir.StringAttr.get(name), "type": ir.TypeAttr.get(type_)}
    Builder(before, before.location).op("memref.global", attributes=named | attributes)


def get_global(builder: Builder, name: str, type_: ir.Type) -> ir.Value:
    return builder.value("memref.get_global", [], type_, {"name": ir.FlatSymbolRefAttr.get(name)})


def place_views(flow: Flow, homes: dict[Site, Home]) -> list[ir.Operation]:
    """Give the users of each allocation a view instead. Returns the ops that are left unused."""
    by_variable = {site.variable: home for site, home in homes.items()}
    unused = []
    # LLVM 19 folds the address of a view to its source's, so it is written as arena plus offset.
    for op in dict.fromkeys(step.op for step, _ in flow.steps if step.op.name == editing.ADDRESS):
        variable, traits = flow.alias_of[op.operands[0]]
        if variable in by_variable and not traits & SHIFTED:
            memory, offset = by_variable[variable]
            builder = Builder(op, op.location)
            base = builder.address(memory)
            op.results[0].replace_all_uses_with(builder.value("arith.addi", [base, offset]))
            unused.append(op)
    for site, home in homes.items():
        buffer, builder = site.variable.value, Builder(site.first_use.op, site.op.location)
        operands = [*home, *site.op.operands]
        returned = site.reach.fate & RETURNED
        planned = {ops.PLANNED: ir.StringAttr.get("result") if returned else ir.UnitAttr.get()}
        buffer.replace_all_uses_with(builder.value("memref.view", operands, buffer.type, planned))
        unused.append(site.op)
    return unused
