"""Overwrites a buffer's place in the arena once it is dead, so that a wrong plan shows."""

from __future__ import annotations

import bisect

from bufferkit_passes import editing
from bufferkit_passes.analysis.flow import Flow
from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.planning.arenas import end_of
from bufferkit_passes.planning.layout import Request
from bufferkit_passes.planning.places import Places

POISON = "bufferkit_poison"
_BYTES = "memref<?xi8, strided<[1], offset: ?>>"
_DEFINITION = f"""
func.func private @{POISON}(%bytes: {_BYTES}) {{
  %pattern = arith.constant 0xCD : i8
  linalg.fill ins(%pattern : i8) outs(%bytes : {_BYTES})
  return
}}"""


def define_poison(module: ir.Operation) -> None:
    if POISON not in ir.SymbolTable(module):
        module.regions[0].blocks[0].append(ir.Operation.parse(_DEFINITION))


def ends_of_life(
    flow: Flow, places: Places, requests: list[Request]
) -> dict[Request, ir.Operation]:
    """For each request, the op before which it is dead and nothing has yet taken its place."""
    points = {
        end_of(step): step.following
        for step, _ in flow.steps
        if step.following is not step.op and step in places.of_step and not places.is_in_scope(step)
    }
    ends, starts = sorted(points), sorted(request.lower for request in requests)
    found = {}
    for request in requests:
        if (index := bisect.bisect_left(ends, request.upper - 1)) < len(ends):
            begun = bisect.bisect_right(starts, ends[index]) - bisect.bisect_left(
                starts, request.upper
            )
            if not begun:
                found[request] = points[ends[index]]
    return found


def poison(builder: Builder, memory: ir.Value, offset: ir.Value, size: ir.Value) -> None:
    attributes = editing.segments(1, 1, 1, 0) | editing.slice_attributes([DYNAMIC], [DYNAMIC], [1])
    dead = builder.value(
        "memref.subview", [memory, offset, size], ir.Type.parse(_BYTES), attributes
    )
    builder.op("func.call", [dead], attributes={"callee": ir.FlatSymbolRefAttr.get(POISON)})
