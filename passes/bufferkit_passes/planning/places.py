"""Where steps stand in a function: what is around them, live at them and visible before them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bufferkit_passes.analysis.flow import Flow, Graph, Node, Step, Variable
from bufferkit_passes.analysis.liveness import live_out
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.graphs import post_order
from bufferkit_passes.planning.polynomials import Atom

_ARITHMETIC = ("arith.", "index.", "affine.apply", "affine.m", "memref.dim")


class Place(NamedTuple):
    step: Step
    node: Node
    graph: Graph


class Anchor(NamedTuple):
    """A point that dominates everything from `position` up to `reach`."""

    op: ir.Operation
    position: int
    reach: int
    leaves_loop: bool
    only_from: ir.Block | None = None  # the one block of its own region that it sees

    def can_see(self, leaf: Atom) -> bool:
        """`leaf` must be visible at the step that this anchor was found from."""
        op = defining_op(leaf.value)
        holder = op or leaf.value.owner
        parent = op.parent if op else holder.owner.operation
        while parent is not None and (op is None or op != self.op):
            if self.only_from is not None and parent == self.op.parent:
                seen = (view.operation for view in self.only_from.operations)
                return holder == self.only_from if op is None else op in seen
            op, parent = parent, parent.parent
        return parent is None


def _inputs_of(values: list[ir.Value]) -> set[ir.Value]:
    """The arguments and loaded numbers that `values` are computed from."""

    def operands(value: ir.Value) -> list[ir.Value]:
        op = defining_op(value)
        return [*op.operands] if op and op.name.startswith(_ARITHMETIC) else []

    found = post_order(values, operands, set())
    return {v for v in found if not (op := defining_op(v)) or not op.name.startswith(_ARITHMETIC)}


class Places:
    def __init__(self, flow: Flow) -> None:
        self.of_step: dict[Step, Place] = {}
        self._of_graph: dict[Graph, Place] = {}
        self._last_uses: dict[Node, dict[Variable, int]] = {}
        for graph in flow.graphs:
            for node in graph.nodes:
                for step in node.steps:
                    place = self.of_step[step] = Place(step, node, graph)
                    for inner in step.graphs:
                        self._of_graph[inner] = place

    def around(self, step: Step) -> Iterator[Place]:
        """The step's place and those of the ops around it, up to one that may run in parallel."""
        place: Place | None = self.of_step[step]
        while place is not None:
            yield place
            place = None if place.graph.is_scope else self._of_graph.get(place.graph)

    def is_in_scope(self, step: Step) -> bool:
        return any(place.graph.is_scope for place in self.around(step))

    def repeats(self, step: Step) -> bool:
        return any(place.graph.repeats for place in self.around(step))

    def guard_of(self, step: Step) -> Graph | None:
        """The innermost branch around an allocation that tests what its size is computed from.

        Made ahead of `if n < 1024`, an allocation of n x n could fail where the program did not.
        """
        if not len(step.op.operands):
            return None
        sizes = None
        for inner, node, graph in self.around(step):
            tests = [] if graph.repeats or graph.parent is None else [*graph.op.operands]
            if node.region_entry is not None:
                earlier = [n for n in graph.nodes if n.end < inner.position and len(n.edges) > 1]
                tests += [n.edges[0].op.operands[0] for n in earlier if n.block is not None]
            if tests:
                sizes = sizes or _inputs_of([*step.op.operands])
                if not sizes.isdisjoint(_inputs_of(tests)):
                    return graph
        return None

    def anchors(self, step: Step) -> Iterator[Anchor]:
        """Points that dominate `step`, from itself outwards, within any test of its operands."""
        in_loop, guard = False, self.guard_of(step)
        for inner, node, graph in self.around(step):
            entry = node.region_entry or node
            reach = entry.region_end if entry is node else node.end
            yield Anchor(inner.op, inner.position, reach, in_loop)
            if graph is guard:
                return
            if entry is not node:
                yield Anchor(
                    entry.edges[0].op, entry.end, entry.region_end, graph.branches_back, entry.block
                )
            in_loop = graph.repeats and not graph.branches_back

    def live_at(self, step: Step, candidates: Iterable[Variable]) -> list[Variable]:
        """Those of `candidates` that are defined before `step` and used after it."""
        levels = [(self._last_use_in(node), inner.position) for inner, node, _ in self.around(step)]
        return [
            variable
            for variable in candidates
            if any(variable.position < at < last.get(variable, -1) for last, at in levels)
        ]

    def _last_use_in(self, node: Node) -> dict[Variable, int]:
        if node not in self._last_uses:
            last = {variable: step.position for step in node.steps for variable in step.uses}
            self._last_uses[node] = last | dict.fromkeys(live_out(node), node.end)
        return self._last_uses[node]
