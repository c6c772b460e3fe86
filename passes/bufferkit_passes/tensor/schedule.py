"""Orders independent ops so that few tensors are live at once."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.tensor.graph import Graph, Node
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.rewriting import LocalPass
from bufferkit_passes.tensor.values import Result, Value


class _DepthFirst:
    """Runs an op on demand, its deepest operands first, or as soon as it frees what it takes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.order: dict[Node, None] = {}
        self.inputs: dict[Node, list[Result]] = {}
        self.readers: dict[Value, dict[Node, None]] = {}  # those that have yet to run
        self.depth: dict[Node, int] = {}
        self.kept = {value.base for value in graph.outputs}
        for node in graph.nodes:
            bases = [value.base for value in node.operands()]
            inputs = self.inputs[node] = [b for b in dict.fromkeys(bases) if isinstance(b, Result)]
            self.depth[node] = 1 + max([self.depth[value.node] for value in inputs], default=0)
            for value in inputs:
                self.readers.setdefault(value, {})[node] = None

    def run(self) -> list[Node]:
        ends = [node for node in self.graph.nodes if self.readers.keys().isdisjoint(node.results)]
        stack = self._deepest_last(ends)
        while stack:
            node = stack[-1]
            if node in self.order:
                stack.pop()
            elif missing := [v.node for v in self.inputs[node] if v.node not in self.order]:
                stack += self._deepest_last(missing)
            else:
                self._append(stack.pop())
        return list(self.order)

    def _deepest_last(self, nodes: list[Node]) -> list[Node]:
        return sorted(nodes, key=self.depth.__getitem__, reverse=True)[::-1]

    def _append(self, first: Node) -> None:
        pending = [first]
        while pending:
            node = pending.pop()
            if node is not first and (node in self.order or not self._shrinks(node)):
                continue
            self.order[node] = None
            for value in self.inputs[node]:
                del self.readers[value][node]
            for value in (*self.inputs[node], *node.results):
                if len(readers := self.readers.get(value, ())) == 1:
                    pending += readers

    def _shrinks(self, node: Node) -> bool:
        freed = 0
        for value in self.inputs[node]:
            if value.node not in self.order:
                return False
            if len(self.readers[value]) == 1 and value not in self.kept:
                freed += value.nbytes
        return freed >= sum([result.nbytes for result in node.results])


@dataclass(frozen=True)
class Schedule(LocalPass):
    """Run each op as late as it is needed, or as early as it frees memory.

    The order is kept if its predicted peak is lower.
    """

    name = "schedule-for-peak"

    def rewrite_one(self, graph: Graph) -> int:
        given, order = graph.nodes, _DepthFirst(graph).run()
        if order == given:
            return 0
        before = max(Memory(graph).during)
        graph.nodes = order
        after = max(Memory(graph).during)
        # On a near tie the new order is the better start for tiling, but no reason to rewrite.
        if after > before * (1.02 if graph.changed else 1):
            graph.nodes = given
        return int(after < before)
