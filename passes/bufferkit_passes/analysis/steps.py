"""Reads single ops into steps: which variables each defines, uses, frees or stores."""

from __future__ import annotations

from collections.abc import Iterable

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
    Flow,
    Graph,
    Kind,
    Node,
    Step,
    Surroundings,
    Variable,
)
from bufferkit_passes.bindings import TO_BUFFER, ir
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import error_at

_VIEW_TRAITS = {"whole": 0, "part": PART, "shifted": PART | SHIFTED}
_BUFFER_TYPES = (ir.MemRefType, ir.UnrankedMemRefType)
_TENSOR_TYPES = (ir.RankedTensorType, ir.UnrankedTensorType)
_LOADS = ("memref.load", "affine.load")


def is_buffer(type_: ir.Type) -> bool:
    return isinstance(type_, _BUFFER_TYPES)


def is_tensor(type_: ir.Type) -> bool:
    return isinstance(type_, _TENSOR_TYPES)


def _could_be_address(type_: ir.Type) -> bool:
    return isinstance(type_, ir.IndexType) or (
        isinstance(type_, ir.IntegerType) and type_.width >= 64
    )


def _is_number(type_: ir.Type) -> bool:
    numbers = (ir.IntegerType, ir.IndexType, ir.FloatType, ir.VectorType, ir.ComplexType)
    return isinstance(type_, (*numbers, ir.FunctionType))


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


def _keeps_contents(op: ir.Operation) -> bool:
    """Whether an op that takes a container moves nothing out of it unseen."""
    behaviour = ops.behaviour_of(op.name)
    plain = op.name in (*_LOADS, "memref.dealloc", "memref.dim", *ops.DMA_STARTS, *ops.DMA_WAITS)
    return plain or behaviour.view_of is not None or behaviour.stores_into is not None


def _stored_away(op: ir.Operation) -> str:
    return f"'{op.name}' stores it where its end cannot be told"


class StepReader:
    def __init__(self, flow: Flow, surroundings: Surroundings, special: set[ir.Value]) -> None:
        self.flow = flow
        self.surroundings = surroundings
        self.special = special  # containers, and parameters that carry stand-ins
        self.position = 0
        self.stores: list[tuple[Step, Variable]] = []

    def advance(self) -> int:
        self.position += 1
        return self.position

    def new_variable(self, op: ir.Operation | None) -> Variable:
        variables = self.flow.variables
        variable = Variable(None, self.position + 1, len(variables), op, self.position + 1)
        variables.append(variable)
        return variable

    def define(self, value: ir.Value, op: ir.Operation | None = None) -> Variable:
        variable = self.new_variable(op)
        variable.value = value
        self.flow.alias_of[value] = Alias(variable)
        return variable

    def define_contents(
        self, node: Node, graph: Graph, container: Variable, following: ir.Operation
    ) -> None:
        if container.value in self.special:
            contents = self.new_variable(None)
            contents.stand_in = True
            self.add_step(node, graph, Kind.BORROW, following, following, []).defines = [contents]
            container.contents = contents

    def variables_of(self, values: Iterable[ir.Value]) -> list[Variable]:
        alias_of = self.flow.alias_of
        return [alias_of[value].variable for value in values if value in alias_of]

    def add_step(
        self,
        node: Node,
        graph: Graph,
        kind: Kind,
        op: ir.Operation,
        following: ir.Operation,
        uses: list[Variable],
        subject: Variable | None = None,
    ) -> Step:
        if self.special:
            uses = uses + [variable.contents for variable in uses if variable.contents]
        position = self.position = self.position + 1
        for variable in uses:
            variable.last = position
        step = Step(kind, op, following, position, uses, subject=subject)
        node.steps.append(step)
        self.flow.steps.append((step, graph))
        if kind is not Kind.USE and kind is not Kind.CALL and kind is not Kind.SCOPE:
            graph.matters = True
        return step

    def add_escape(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        following: ir.Operation,
        variable: Variable,
        reason: str,
    ) -> None:
        self.add_step(node, graph, Kind.ESCAPE, op, following, [variable], variable).reason = reason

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
        buffers = [value for value in results if isinstance(value.type, _BUFFER_TYPES)]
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
                if variable.stand_in and not variable.weak and _is_number(variable.value.type):
                    self.add_escape(node, graph, op, following, variable, _stored_away(op))
        if behaviour.stand_in is not False and behaviour.view_of is None:
            for value in results:
                if value not in alias_of:
                    self.read_stand_in(node, graph, op, following, behaviour, value, uses)

    def operand(self, op: ir.Operation, operands: list[ir.Value], index: int) -> Alias | None:
        if not -len(operands) <= index < len(operands):
            raise error_at(op, f"'{op.name}' is declared with an operand {index} that it lacks")
        return self.flow.alias_of.get(operands[index])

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
        elif name in _LOADS:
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

    def read_stand_in(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        following: ir.Operation,
        behaviour: ops.Behaviour,
        value: ir.Value,
        uses: list[Variable],
    ) -> None:
        """Make `value` keep the op's buffers alive, if its type allows that it stands for them."""
        type_ = value.type
        if (
            is_tensor(type_)
            and op.name.startswith(("arith.", "math."))
            and op.name != "arith.select"
        ):
            return
        if not _is_number(type_):
            weak = False
        elif not _could_be_address(type_):
            return
        elif behaviour.stand_in:
            weak = False
        else:  # Arithmetic on a pointer is a pointer; any other integer is probably just data.
            arithmetic = op.name.startswith(("arith.", "index.", "llvm.", "builtin."))
            weak = not arithmetic or all(variable.weak for variable in uses)
        variable = self.define(value, op)
        variable.stand_in, variable.weak = True, weak
        variable.sources = [Alias(source) for source in uses]
        self.add_step(node, graph, Kind.BORROW, op, following, uses).defines = [variable]
        awaitable = str(type_).endswith((".token", "mpi.request")) or "async.value" in str(type_)
        others_used = any(next(iter(v.uses), None) for v in [*op.results] if not _is_number(v.type))
        if awaitable and not others_used:
            reason = f"the token of '{op.name}' is never awaited"
            self.add_escape(node, graph, op, following, variable, reason)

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
            may_point = index in pointers or not _is_number(value.type)
            if index not in call.results and (may_point or any(v.stand_in for v in uses)):
                behaviour = ops.Behaviour(stand_in=may_point or None)
                self.read_stand_in(node, graph, op, following, behaviour, value, uses)

    def read_store(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        following: ir.Operation,
        operands: list[ir.Value],
        behaviour: ops.Behaviour,
        uses: list[Variable],
    ) -> None:
        """A container keeps what is stored in it alive; a DMA's tag, the buffers in flight."""
        self.add_step(node, graph, Kind.USE, op, following, uses)
        if op.name in ops.DMA_WAITS:
            tag = operands[0].type
            if uses[0].contents and uses[0].value == operands[0] and set(tag.shape) <= {1}:
                self.add_step(node, graph, Kind.CLEAR, op, following, uses, uses[0].contents)
            return
        if op.name in ops.DMA_STARTS:
            container: Variable | None = uses[-1]
            stored = uses[:-1]
        else:
            assert behaviour.stores_into is not None
            stored = [v for v in self.variables_of(operands[:1]) if not v.weak]
            into = self.operand(op, operands, behaviour.stores_into)
            container = into.variable if into else None
        for variable in stored:
            if container is None or container.contents is None:
                if container and not container.stand_in and container.node is None:
                    self.special.add(container.value)
                self.add_escape(node, graph, op, following, variable, _stored_away(op))
                continue
            container.contents.sources.append(
                self.flow.alias_of[operands[0]]._replace(variable=variable)
            )
            both = [variable, container.contents]
            store = self.add_step(node, graph, Kind.STORE, op, following, both, variable)
            self.stores.append((store, container))

    def mark_escaping_containers(self) -> None:
        """Turn a store into an escape unless its container is local and never passed on."""
        if not self.stores:
            return
        passed_on = {
            source.variable for variable in self.flow.variables for source in variable.sources
        }
        holds_buffers = {container for step, container in self.stores if not step.uses[0].stand_in}
        for step, _ in self.flow.steps:
            if step.call and not step.defines:  # An array of pointers is for a callee to read.
                passed_on.update(holds_buffers.intersection(step.uses))
            elif not step.graphs and not _keeps_contents(step.op):
                passed_on.update(step.uses)
        for step, container in self.stores:
            local = container.op is not None and container.op.name.startswith("memref.alloc")
            if step.op.name not in ops.DMA_STARTS and (container in passed_on or not local):
                step.kind, step.reason = Kind.ESCAPE, _stored_away(step.op)

    def hand_over_tensors(
        self, node: Node, graph: Graph, op: ir.Operation, operands: list[ir.Value]
    ) -> None:
        for variable in self.variables_of(v for v in operands if is_tensor(v.type)):
            self.add_step(node, graph, Kind.HAND_OVER, op, op, [variable], variable)

    def carry_stand_in(
        self, node: Node, graph: Graph, op: ir.Operation, alias: Alias, value: ir.Value
    ) -> Alias:
        """A variable for `value` on an edge, so that no ownership moves into a stand-in."""
        carrier = self.new_variable(op)
        carrier.stand_in, carrier.weak, carrier.sources = True, alias.variable.weak, [alias]
        carrier.value = value
        self.add_step(node, graph, Kind.BORROW, op, op, [alias.variable]).defines = [carrier]
        return Alias(carrier)
