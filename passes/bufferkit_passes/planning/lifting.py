"""Has the callers of a private function allocate for it, so that they can plan that memory too.

The function takes each such buffer as one more argument: a frame for its temporaries, or an
allocation that it returns. A caller allocates it just before the call, like any other buffer.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from bufferkit_passes import editing
from bufferkit_passes.analysis.aliases import returned_arguments
from bufferkit_passes.analysis.flow import Flow
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.planning.arithmetic import Arithmetic
from bufferkit_passes.planning.polynomials import Polynomial


@dataclass
class Lifted:
    type: ir.Type
    extents: list[Polynomial]  # of the callee's arguments
    attributes: dict[str, ir.Attribute]


@dataclass
class Needs:
    """What calls to one function must now allocate."""

    function: ir.Operation
    buffers: list[Lifted] = field(default_factory=list)

    def add(self, lifted: Lifted, marks: dict[str, ir.Attribute] | None = None) -> ir.Value:
        self.buffers.append(lifted)
        return add_argument(self.function, lifted.type, marks or {})


def add_argument(
    function: ir.Operation, type_: ir.Type, marks: dict[str, ir.Attribute]
) -> ir.Value:
    editing.extend_signature(function, "arg", [type_], [marks])
    return function.regions[0].blocks[0].add_argument(type_, function.location)


def supply(call: ir.Operation, needs: Needs, callee: Flow) -> None:
    """Allocate what the callee needs, and use those buffers in place of results that are them."""
    operands, builder = [*call.operands], Builder(call, call.location)
    formals = needs.function.regions[0].blocks[0].arguments
    arithmetic = Arithmetic(builder, dict(zip(formals, operands, strict=False)))
    buffers = []
    for lifted in needs.buffers:
        extents = [arithmetic.value_of(extent) for extent in lifted.extents]
        attributes = lifted.attributes | editing.segments(len(extents), 0)
        buffers.append(builder.value("memref.alloc", extents, lifted.type, attributes))
    call = editing.extend(call, buffers)
    for result, argument in returned_arguments(callee).items():
        if argument >= len(operands) and call.operands[argument].type == call.results[result].type:
            call.results[result].replace_all_uses_with(call.operands[argument])
