"""Carries out the decisions: finds each site's place in the IR and threads flags through merges.

It goes in program order, so an op is remade only once everything before it and in it is final.
"""

from __future__ import annotations

from bufferkit_passes import editing, ops
from bufferkit_passes.analysis.flow import Edge, Flow, Graph, Kind, Node, Step, Variable
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.deallocation.actions import ActionWriter
from bufferkit_passes.deallocation.conditions import FALSE, Condition
from bufferkit_passes.deallocation.decisions import Action, Clone, Decisions, Site
from bufferkit_passes.editing import Builder
from bufferkit_passes.traversal import Nested, run_nested


def _type_of(slot: Condition) -> ir.Type:
    return ir.IndexType.get() if slot.is_address else ir.IntegerType.get_signless(1)


def _has_effect(action: Action) -> bool:
    if isinstance(action, Condition):
        return action.needed
    return isinstance(action, Clone) or action.when.simplest() is not FALSE


class Rewriter:
    def __init__(self, decisions: Decisions, handled: set[Variable]) -> None:
        self.actions: dict[Site, list[Action]] = {
            site: actions
            for site, actions in decisions.actions.items()
            if any(map(_has_effect, actions))
        }
        self.handled, self.returned_addresses = handled, decisions.returned_addresses
        self.slots: dict[Node, list[Condition]] = {}  # the extra values that each merge receives
        for node, merges in decisions.merged.items():
            if needed := [merge for merge in merges.values() if merge.needed]:
                self.slots[node] = needed
        self._edge_numbers = {
            edge: number for node in self.slots for number, edge in enumerate(node.incoming)
        }

    def rewrite(self, flow: Flow) -> None:
        if flow.unreachable:  # They would need flags too, for edges that are never taken.
            editing.erase_blocks(flow.unreachable)
        run_nested(self._graph(flow.graph, None))
        if slots := self.slots.get(flow.graph.exit):
            editing.extend_signature(flow.op, "res", [_type_of(slot) for slot in slots])

    def _graph(self, graph: Graph, writer: ActionWriter | None) -> Nested[list[ir.Value]]:
        """Returns the extra operands of the graph's op."""
        writer = writer or ActionWriter(graph.nodes[0].block, self.handled)
        extra_operands: list[ir.Value] = []
        for node in graph.nodes:
            if node.receiving_block is not None:
                for slot in self.slots.get(node, ()):
                    slot.value = node.receiving_block.add_argument(
                        _type_of(slot), graph.op.location
                    )
            if node.empty_region is not None:
                self._fill_empty_region(node, graph)
            if node in self.actions:
                writer.write(Builder(node.first_op, node.first_op.location), self.actions[node])
            yield from self._steps(node, writer)
            if len(node.edges) > 1 and node.block is not None:
                self._branches(node, writer)
            elif node.edges and self._changes(node.edges[0]):
                extra = self._sole_edge(node.edges[0], writer)
                if node is graph.nodes[0] and node.block is None:
                    extra_operands = extra
                elif extra:
                    editing.extend(node.edges[0].op, extra)
        return extra_operands

    def _changes(self, edge: Edge) -> bool:
        return edge in self.actions or edge.target in self.slots

    def _fill_empty_region(self, node: Node, graph: Graph) -> None:
        [edge] = node.edges
        if node in self.actions or self._changes(edge):
            builder = Builder(node.empty_region.blocks.append(), graph.op.location)
            node.first_op = edge.op = builder.op(graph.op.name.partition(".")[0] + ".yield")

    def _steps(self, node: Node, writer: ActionWriter) -> Nested[None]:
        location, located = None, None
        for step in node.steps:
            if step.op is not located:  # The steps of one op share it, and it may get remade.
                location, located = step.op.location, step.op
            for graph in step.graphs:
                if graph.matters or graph.calls:
                    extra = yield self._graph(graph, None if graph.is_scope else writer)
                    if step.kind is Kind.NESTED:
                        self._finish_region_op(step, graph, extra)
            if step.call and step.call.callee and step.call.callee.graph.exit in self.slots:
                self._extend_call(step, self.slots[step.call.callee.graph.exit])
            if step in self.actions:
                writer.write(Builder(step.following, location), self.actions[step])

    def _finish_region_op(self, step: Step, graph: Graph, operands: list[ir.Value]) -> None:
        """From here on, the op's merged variables and flags go by the names of its results."""
        head = graph.exit if graph.exit.is_merge else graph.exit.incoming[0].source
        op, slots = step.op, self.slots.get(head, [])
        if slots or operands:
            op = editing.extend(op, operands, [_type_of(slot) for slot in slots])
        if slots or head.parameters:
            results = [*op.results]
            for index, parameter in head.parameters.items():
                parameter.value = results[index]
            for slot, value in zip(slots[::-1], results[::-1], strict=False):
                slot.value = value

    def _extend_call(self, step: Step, slots: list[Condition]) -> None:
        assert step.call is not None
        results = [*editing.extend(step.op, [], [_type_of(slot) for slot in slots]).results]
        for index, variable in step.call.results.items():
            variable.value = results[index]
        for action in [*self.actions.get(step, ()), *self.returned_addresses.get(step, ())]:
            if isinstance(action, Condition) and action.needed and action.operator == "returned":
                action.value = results[slots.index(action.operands[0]) - len(slots)]

    def _pass_along(
        self, edge: Edge, builder: Builder, writer: ActionWriter, passed: list[ir.Value]
    ) -> list[ir.Value]:
        """Write the edge's actions, which may replace values in `passed`. Returns its flags."""
        actions = self.actions.get(edge, [])
        writer.write(builder, actions)
        writer.write_clones(builder, actions, edge, passed)
        slots = self.slots.get(edge.target, ())
        return [writer.value_of(builder, s.operands[self._edge_numbers[edge]]) for s in slots]

    def _sole_edge(self, edge: Edge, writer: ActionWriter) -> list[ir.Value]:
        op = edge.op
        before = [*op.operands][edge.first_operand :]
        passed = before.copy()
        flags = self._pass_along(edge, Builder(op, op.location), writer, passed)
        for index, (old, new) in enumerate(zip(before, passed, strict=True)):
            if old is not new:
                op.operands[edge.first_operand + index] = new
        return flags

    def _default_needs_block(self, edge: Edge) -> bool:
        """Upstream prints `%x#1` among the default operands of `cf.switch` but cannot parse it."""
        passed = [*edge.op.operands][1 : 1 + len(edge.target.receivers[0])]
        owners = filter(None, map(defining_op, passed))
        return edge.target in self.slots or any(len(op.results) > 1 for op in owners)

    def _branches(self, node: Node, writer: ActionWriter) -> None:
        """Code for one of several successors goes at its start, or into a block on the way."""
        op = node.edges[0].op
        detour = op.name == "cf.switch" and self._default_needs_block(node.edges[0])
        if not detour and not any(map(self._changes, node.edges)):
            return
        operands, known = [*op.operands], op.name in ops.BRANCHES
        forwarded: list[list[ir.Value]] = []
        for edge in node.edges:
            target, first = edge.target, edge.first_operand
            passed = operands[first : first + len(target.receivers[0])]
            may_stay = not detour or edge.successor > 0
            if may_stay and len(target.incoming) == 1 and target not in self.slots:
                self._pass_along(edge, Builder(target.first_op, op.location), writer, passed)
            elif may_stay and edge not in self.actions and known:
                passed += self._pass_along(edge, Builder(op, op.location), writer, passed)
            elif known or self._changes(edge):
                types = [] if known else [value.type for value in target.receivers[0]]
                block = op.successors[edge.successor] = target.block.create_before(*types)
                builder = Builder(block, op.location)
                onward, passed = passed if known else [*block.arguments], []
                onward += self._pass_along(edge, builder, writer, onward)
                builder.op("cf.br", onward, successors=[target.block])
            forwarded.append(passed)
        if known:
            editing.set_forwarded(op, forwarded)
