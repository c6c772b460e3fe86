"""Adds variables and steps to a flow, in program order."""

from __future__ import annotations

from collections.abc import Iterable

from bufferkit_passes.analysis.flow import (
    Alias,
    Flow,
    Graph,
    Kind,
    Node,
    Step,
    Surroundings,
    Variable,
)
from bufferkit_passes.bindings import ir
from bufferkit_passes.locations import error_at


class Recorder:
    def __init__(self, flow: Flow, surroundings: Surroundings, special: set[ir.Value]) -> None:
        self.flow = flow
        self.surroundings = surroundings
        self.special = special  # containers, and parameters that carry stand-ins
        self.position = 0
        self.stores: list[tuple[Step, Variable]] = []  # each with its container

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

    def operand(self, op: ir.Operation, operands: list[ir.Value], index: int) -> Alias | None:
        if not -len(operands) <= index < len(operands):
            raise error_at(op, f"'{op.name}' is declared with an operand {index} that it lacks")
        return self.flow.alias_of.get(operands[index])
