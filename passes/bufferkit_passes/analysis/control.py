"""Reads the control flow of a function into graphs. `steps.py` reads the ops within blocks."""

from __future__ import annotations

import itertools

from bufferkit_passes import ops
from bufferkit_passes.analysis.flow import (
    FIRST_ARGUMENT,
    SHARED,
    Alias,
    Edge,
    Flow,
    Graph,
    Kind,
    Node,
    Step,
    Surroundings,
)
from bufferkit_passes.analysis.liveness import compute_liveness
from bufferkit_passes.analysis.steps import StepReader, undeclared
from bufferkit_passes.analysis.value_types import is_buffer
from bufferkit_passes.bindings import ir
from bufferkit_passes.locations import error_at
from bufferkit_passes.traversal import Nested, reachable_blocks, run_nested


def read_flow(function: ir.Operation, surroundings: Surroundings) -> Flow:
    # A loop can reveal that a value already read is a stand-in or a container. Then read again.
    special: set[ir.Value] = set()
    while True:
        known = len(special)
        name = function.attributes["sym_name"].value
        flow = Flow(function, name, Graph(function, None, 0, 0))
        reader = _ControlReader(flow, surroundings, special)
        run_nested(reader.read_function())
        if len(special) == known:
            reader.mark_escaping_containers()
            return flow


def _block_node(block: ir.Block) -> Node:
    return Node(block, is_merge=True, receivers=[[*block.arguments]], receiving_block=block)


class _ControlReader(StepReader):
    def read_function(self) -> Nested[None]:
        graph, region = self.flow.graph, self.flow.op.regions[0]
        entry = Node(region.blocks[0])
        for index, value in enumerate([*region.blocks[0].arguments]):
            if is_buffer(value.type):
                argument = self.flow.arguments[index] = self.define(value)
                argument.traits = FIRST_ARGUMENT << index
                self.define_contents(entry, graph, argument, entry.block.operations[0].operation)
        graph.exit.is_merge = True
        yield self.read_region(region, entry, graph, graph.exit)
        self.close(graph)

    def close(self, graph: Graph) -> None:
        self.open(graph.exit, graph)
        graph.end = graph.exit.end = self.advance()
        if graph.parent is None:
            graph.exit.live = set(graph.exit.parameters.values())
        compute_liveness(graph)
        self.flow.graphs.append(graph)
        if parent := graph.parent:
            parent.matters |= graph.matters
            parent.calls |= graph.calls

    def open(self, node: Node, graph: Graph) -> None:
        """Give `node` its place in the order. Its forward edges have all been read."""
        node.index = len(graph.nodes)
        node.depth = graph.depth if node.block is not None else graph.depth - 1
        graph.nodes.append(node)
        node.start = node.end = self.advance()
        if node.receivers:
            for index, value in enumerate(node.receivers[0]):
                if index not in node.parameters and (
                    is_buffer(value.type) or value in self.special
                ):
                    self.add_parameter(node, index, value)
            node.parameters = dict(sorted(node.parameters.items()))
        for index, parameter in node.parameters.items():
            parameter.position = parameter.last = node.start
            graph.matters = True
            for names in node.receivers:
                self.flow.alias_of[names[index]] = Alias(parameter)

    def add_parameter(self, node: Node, index: int, like: ir.Value) -> None:
        parameter = node.parameters[index] = self.new_variable(None)
        parameter.value = node.receivers[0][index] if node.receivers else None
        parameter.node = node
        parameter.stand_in = parameter.weak = not is_buffer(like.type)

    def connect(self, source: Node, target: Node) -> Edge:
        edge = Edge(source, target)
        source.edges.append(edge)
        target.incoming.append(edge)
        return edge

    def forward(
        self,
        source: Node,
        graph: Graph,
        target: Node,
        op: ir.Operation,
        operands: list[ir.Value],
        first: int,
    ) -> Edge:
        """Add the edge on which `op` passes its operands, from `first` on, to `target`."""
        edge = self.connect(source, target)
        edge.op, edge.first_operand = op, first
        count = len(target.receivers[0]) if target.receivers else len(operands)
        if first < 0:
            raise error_at(op, f"'{op.name}' has fewer operands than its op is declared to forward")
        for index, value in enumerate(operands[first : first + count]):
            if (alias := self.flow.alias_of.get(value)) is None:
                continue
            if index not in target.parameters:
                if target.index >= 0:
                    self.special.add(target.receivers[0][index])
                    continue
                self.add_parameter(target, index, value)
            parameter = target.parameters[index]
            if parameter.stand_in:
                alias = self.carry_stand_in(source, graph, op, alias, value)
                parameter.weak &= alias.variable.weak
            edge.arguments[index] = alias
            parameter.sources.append(alias)
        return edge

    def read_region(
        self, region: ir.Region, entry: Node, graph: Graph, leave: Node | None
    ) -> Nested[None]:
        """Read `region` from its `entry` node on. Its yields go to `leave`."""
        nodes = {entry.block: entry}
        if len(region.blocks) > 1:
            nodes |= {block: _block_node(block) for block in reachable_blocks(region)[1:]}
            self.flow.unreachable += [block for block in region.blocks if block not in nodes]
        for block, node in nodes.items():
            if node is not entry:
                node.region_entry, node.dominated_up_to = entry, entry.end
            self.open(node, graph)
            body = [view.operation for view in block.operations]
            if not body:
                continue
            node.first_op = body[0]
            for op, following in itertools.pairwise(body):
                if len(op.regions):
                    yield self.read_region_op(node, graph, op, following)
                else:
                    self.read_op(node, graph, op, following)
            yield from self.read_terminator(node, graph, body[-1], nodes, leave)
            node.end = entry.region_end = self.advance()

    def read_terminator(
        self,
        node: Node,
        graph: Graph,
        op: ir.Operation,
        nodes: dict[ir.Block, Node],
        leave: Node | None,
    ) -> Nested[None]:
        operands, name = [*op.operands], op.name
        first = len(operands)
        if len(op.successors):
            targets = [nodes[block] for block in [*op.successors]]
            if name in ops.BRANCHES:
                first -= sum(len(target.receivers[0]) for target in targets)
            elif any(is_buffer(v.type) for target in targets for v in target.receivers[0]):
                raise error_at(op, f"cannot tell which buffers '{name}' passes on; use cf branches")
            start = first
            for successor, target in enumerate(targets):
                if target.index >= 0:
                    graph.repeats = graph.branches_back = True
                self.forward(node, graph, target, op, operands, start).successor = successor
                start += len(target.receivers[0])
        elif leave is not None and not name.endswith(".unreachable"):
            first = first - len(leave.receivers[0]) if leave.receivers else 0
            if leave is self.flow.graph.exit:
                self.hand_over_tensors(node, graph, op, operands)
            self.forward(node, graph, leave, op, operands, first)
        elif leave is None:
            reason = f"'{name}' yields it from '{graph.op.name}', whose regions are not declared"
            for variable in self.variables_of(operands):
                if variable.position > graph.start and not variable.weak:
                    self.add_escape(node, graph, op, op, variable, reason)
            if len(op.regions):
                yield self.read_region_op(node, graph, op, op)
        if uses := [v for v in self.variables_of(operands[:first]) if not v.weak]:
            self.add_step(node, graph, Kind.USE, op, op, uses)

    def read_region_op(
        self, node: Node, parent: Graph, op: ir.Operation, following: ir.Operation
    ) -> Nested[None]:
        behaviour = ops.behaviour_of(op.name)
        if not behaviour.regions:
            yield from self.read_scope(node, parent, op, following)
            return
        first_step = len(self.flow.steps)
        graph = Graph(op, parent, self.advance(), parent.depth + 1)
        step = Step(Kind.NESTED, op, following, graph.start, [], graphs=(graph,))
        self.flow.steps.append((step, parent))
        entry, results, regions = Node(), [*op.results], [*op.regions]
        self.open(entry, graph)
        if behaviour.regions == "branch":
            head = graph.exit = Node(None, True, [results], receives_results=True)
            for region in regions:
                yield from self.read_branch(region, entry, graph)
        else:
            head = yield from self.read_loop(op, entry, graph, regions, results)
        head.dominated_up_to = graph.start
        graph.exit.live = {
            parameter
            for index, parameter in head.parameters.items()
            if next(iter(results[index].uses), None) is not None
        }
        self.close(graph)
        step.uses = graph.captured + self.variables_of([*op.operands])
        step.defines = list(head.parameters.values())
        if step.uses or graph.matters or len(self.flow.steps) > first_step + 1:
            node.steps.append(step)
        else:
            self.flow.steps.pop()

    def read_branch(self, region: ir.Region, entry: Node, graph: Graph) -> Nested[None]:
        if len(region.blocks):
            start = Node(region.blocks[0])
            self.connect(entry, start)
            self.define_region_arguments(start, graph)
            yield self.read_region(region, start, graph, graph.exit)
        else:
            start = Node(empty_region=region)
            self.connect(entry, start)
            self.open(start, graph)
            self.connect(start, graph.exit)

    def read_loop(
        self,
        op: ir.Operation,
        entry: Node,
        graph: Graph,
        regions: list[ir.Region],
        results: list[ir.Value],
    ) -> Nested[Node]:
        """Returns the loop's head, whose parameters are both block arguments and results."""
        expected = 2 if ops.behaviour_of(op.name).regions == "while" else 1
        if len(regions) != expected or any(len(region.blocks) != 1 for region in regions):
            raise error_at(op, f"'{op.name}' is declared with {expected} regions of one block each")
        graph.repeats = True
        body = Node(regions[-1].blocks[0])
        arguments = [*regions[-1].blocks[0].arguments]
        if len(arguments) < len(results):
            raise error_at(op, f"'{op.name}' is declared as a loop, but its body lacks arguments")
        carried = arguments[len(arguments) - len(results) :]
        head = Node(None, True, [carried, results], body.block, receives_results=True)
        start = _block_node(regions[0].blocks[0]) if expected == 2 else head
        start.dominated_up_to = graph.start
        operands = [*op.operands]
        self.forward(entry, graph, start, op, operands, len(operands) - len(start.receivers[0]))
        entry.end = self.advance()
        if start is not head:
            yield self.read_region(regions[0], start, graph, head)
        self.open(head, graph)
        self.connect(head, body)
        self.connect(head, graph.exit)
        yield self.read_region(regions[-1], body, graph, start)
        return head

    def read_scope(
        self, node: Node, parent: Graph, op: ir.Operation, following: ir.Operation
    ) -> Nested[None]:
        graphs, captured, position = [], [], self.advance()
        for region in [*op.regions]:
            if not len(region.blocks) or self.only_computes(region):
                continue
            graph = Graph(op, parent, self.advance(), parent.depth + 1, is_scope=True, repeats=True)
            entry = Node(region.blocks[0])
            self.define_region_arguments(entry, graph)
            yield self.read_region(region, entry, graph, None)
            self.close(graph)
            graphs.append(graph)
            captured += graph.captured
        if graphs:
            step = self.add_step(node, parent, Kind.SCOPE, op, following, captured)
            step.graphs, step.position = tuple(graphs), position
        self.read_op(node, parent, op, following, captured)

    def only_computes(self, region: ir.Region) -> bool:
        """Whether `region` is scalar arithmetic, as the body of nearly every linalg op is."""
        if len(region.blocks) > 1:
            return False
        alias_of = self.flow.alias_of
        for view in region.blocks[0].operations:
            op = view.operation
            if not op.name.startswith(("arith.", "math.", "linalg.yield", "linalg.index")):
                return False
            if any(value in alias_of for value in [*op.operands]):
                return False
        return True

    def define_region_arguments(self, entry: Node, graph: Graph) -> None:
        """Buffers that an op hands to its own region are borrowed from it."""
        for value in [*entry.block.arguments]:
            if is_buffer(value.type):
                if not graph.is_scope:
                    raise undeclared(graph.op, "passes a buffer to its region")
                variable = self.define(value)
                variable.traits = SHARED
                first = entry.block.operations[0].operation
                self.add_step(entry, graph, Kind.BORROW, first, first, []).defines = [variable]
