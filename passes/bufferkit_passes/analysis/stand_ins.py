"""Reads what keeps a buffer alive without being one: tokens, pointers, tensors and containers."""

from __future__ import annotations

from bufferkit_passes import ops
from bufferkit_passes.analysis.flow import (
    Alias,
    Graph,
    Kind,
    Node,
    Variable,
)
from bufferkit_passes.analysis.recorder import Recorder
from bufferkit_passes.analysis.value_types import could_be_address, is_number, is_tensor
from bufferkit_passes.bindings import ir

LOADS = ("memref.load", "affine.load")


def _keeps_contents(op: ir.Operation) -> bool:
    """Whether an op that takes a container moves nothing out of it unseen."""
    behaviour = ops.behaviour_of(op.name)
    plain = op.name in (*LOADS, "memref.dealloc", "memref.dim", *ops.DMA_STARTS, *ops.DMA_WAITS)
    return plain or behaviour.view_of is not None or behaviour.stores_into is not None


def stored_away(op: ir.Operation) -> str:
    return f"'{op.name}' stores it where its end cannot be told"


class StandInReader(Recorder):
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
        if not is_number(type_):
            weak = False
        elif not could_be_address(type_):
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
        others_used = any(next(iter(v.uses), None) for v in [*op.results] if not is_number(v.type))
        if awaitable and not others_used:
            reason = f"the token of '{op.name}' is never awaited"
            self.add_escape(node, graph, op, following, variable, reason)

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
                self.add_escape(node, graph, op, following, variable, stored_away(op))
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
                step.kind, step.reason = Kind.ESCAPE, stored_away(step.op)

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
