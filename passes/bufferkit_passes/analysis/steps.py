"""Reads single ops into steps: which variables each defines, uses, frees or stores."""

from __future__ import annotations

from bufferkit_passes import ops
from bufferkit_passes.analysis.flow import (
    FIXED,
    FRESH,
    MARKED,
    PART,
    SHARED,
    SHIFTED,
    Alias,
    Call,
    Graph,
    Kind,
    Node,
    Variable,
)
from bufferkit_passes.analysis.stand_ins import LOADS, StandInReader, stored_away
from bufferkit_passes.analysis.value_types import is_buffer, is_number
from bufferkit_passes.bindings import TO_BUFFER, ir
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import error_at

_VIEW_TRAITS = {"whole": 0, "part": PART, "shifted": PART | SHIFTED}


def undeclared(op: ir.Operation, what: str) -> Error:
    return error_at(
        op,
        f"'{op.name}' {what}, and who frees it is unknown; declare the op, as in "
        f"--declare-op='{op.name} allocates=memref.dealloc' (or view-of=0, borrows, "
        "regions=branch), or with bufferkit.declare_op; a registered op that allocates may "
        f"instead be marked {{{ops.MANUAL}}}",
    )


def _marked(op: ir.Operation) -> int:
    return MARKED if ops.HANDLED in op.attributes else 0


class StepReader(StandInReader):
    def read_op(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        following: ir.Operation,
        captured: list[Variable] | None = None,
    ) -> None:
        name, operands, alias_of = op.name, [*op.operands], self.flow.alias_of
        uses = [alias_of[value].variable for value in operands if value in alias_of]
        if captured:
            uses += captured
        behaviour = ops.behaviour_of(name)
        if name in ("func.call", "func.call_indirect"):
            self.read_call(node, graph, op, following, operands, uses)
            return
        if not behaviour.known or name in ("func.constant", "bufferization.dealloc"):
            self.note_symbols(op)
        elif name == "memref.view" and ops.is_planned_temporary(op):
            behaviour, uses = ops.behaviour_of("memref.alloca"), []
        if behaviour.frees is not None and uses:
            freed = self.operand(op, operands, behaviour.frees)
            self.add_step(node, graph, Kind.FREE, op, following, uses, freed and freed.variable)
        results = [*op.results]
        buffers = [value for value in results if is_buffer(value.type)]
        if behaviour.view_of is not None:
            self.read_view(op, operands, behaviour, buffers or results[:1])
        elif buffers:
            self.read_buffer_results(node, graph, op, following, behaviour, buffers, uses)
        if not uses:
            return
        if behaviour.stores_into is not None or name in ops.DMA_STARTS or name in ops.DMA_WAITS:
            self.read_store(node, graph, op, following, operands, behaviour, uses)
        elif behaviour.frees is None and (behaviour.view_of is not None or not buffers):
            self.add_step(node, graph, Kind.USE, op, following, uses)
        if behaviour.known and behaviour.writes != "none" and not behaviour.stand_in:
            for variable in uses if behaviour.stores_into is None else ():
                if variable.stand_in and not variable.weak and is_number(variable.value.type):
                    self.add_escape(node, graph, op, following, variable, stored_away(op))
        if behaviour.stand_in is not False and behaviour.view_of is None:
            for value in results:
                if value not in alias_of:
                    self.read_stand_in(node, graph, op, following, behaviour, value, uses)

    def note_symbols(self, op: ir.Operation) -> None:
        if op.name == "bufferization.dealloc":
            raise error_at(
                op,
                "cannot follow the conditional frees of 'bufferization.dealloc'; "
                "run --bufferization-lower-deallocations first, or leave the frees to this pass",
            )
        for named in op.attributes:
            attribute = op.attributes[named] if isinstance(named, str) else named.attr
            if isinstance(attribute, ir.FlatSymbolRefAttr):
                self.flow.referenced.append(attribute.value)

    def read_view(
        self,
        op: ir.Operation,
        operands: list[ir.Value],
        behaviour: ops.Behaviour,
        views: list[ir.Value],
    ) -> None:
        assert behaviour.view_of is not None
        if (source := self.operand(op, operands, behaviour.view_of)) is None:
            raise error_at(op, f"'{op.name}' is declared as a view of what is not a buffer")
        for value in views:
            traits = source.traits | _VIEW_TRAITS[behaviour.view]
            self.flow.alias_of[value] = Alias(source.variable, traits)

    def read_buffer_results(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        following: ir.Operation,
        behaviour: ops.Behaviour,
        buffers: list[ir.Value],
        uses: list[Variable],
    ) -> None:
        name, manual = op.name, ops.MANUAL in op.attributes
        defined = [self.define(value, op) for value in buffers]
        kind = Kind.BORROW
        if behaviour.allocates:
            kind = Kind.BORROW if manual else Kind.ALLOCATE
            traits, sources = SHARED if manual else FRESH | _marked(op), []
        elif name == "arith.select":
            traits, sources = 0, [self.flow.alias_of[value] for value in [*op.operands][1:]]
        elif name in LOADS:
            traits, sources = SHARED | PART, [Alias(v.contents) for v in uses if v.contents]
        elif behaviour.borrows or manual:
            private = name in ("memref.alloca", "arith.constant", "memref.view") or (
                name == "memref.get_global"
                and op.attributes["name"].value in self.surroundings.constant_globals
            )
            traits = FIXED if private else SHARED
            shift = 0 if name == TO_BUFFER else SHIFTED
            sources = [Alias(variable, PART | shift) for variable in uses]
        else:
            raise undeclared(op, "returns a buffer")
        for variable in defined:
            variable.traits, variable.sources = traits, sources
            if kind is Kind.ALLOCATE:
                variable.releases = frozenset({behaviour.allocates})
        uses = uses if behaviour.frees is None else []
        self.add_step(node, graph, kind, op, following, uses).defines = defined
        self.define_contents(node, graph, defined[0], following)

    def read_call(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        following: ir.Operation,
        operands: list[ir.Value],
        uses: list[Variable],
    ) -> None:
        direct, alias_of = op.name == "func.call", self.flow.alias_of
        name = op.attributes["callee"].value if direct else ""
        passed = operands if direct else operands[1:]
        arguments = {i: alias_of[value] for i, value in enumerate(passed) if value in alias_of}
        call, results = Call(name, arguments, {}), [*op.results]
        for index, value in enumerate(results):
            if is_buffer(value.type):
                call.results[index] = self.define(value, op)
                call.results[index].traits = _marked(op)
        step = self.add_step(node, graph, Kind.CALL, op, following, uses)
        step.call, step.defines = call, list(call.results.values())
        for variable in step.defines:
            variable.call = step
        graph.matters |= bool(call.results)
        graph.calls[name] = call
        pointers = self.surroundings.stand_in_results.get(name, ())
        for index, value in enumerate(results if uses else ()):
            may_point = index in pointers or not is_number(value.type)
            if index not in call.results and (may_point or any(v.stand_in for v in uses)):
                behaviour = ops.Behaviour(stand_in=may_point or None)
                self.read_stand_in(node, graph, op, following, behaviour, value, uses)
