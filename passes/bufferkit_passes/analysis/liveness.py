"""Which variables are live where in one graph, whose nested graphs are already done."""

from __future__ import annotations

from bufferkit_passes.analysis.flow import Graph, Node, Variable, number_of


def live_out(node: Node) -> set[Variable]:
    live: set[Variable] = set()
    for edge in node.edges:
        if edge.target.is_merge:
            live |= edge.target.live.difference(edge.target.parameters.values())
            live.update([alias.variable for alias in edge.arguments.values()])
        else:
            live |= edge.target.live
    return live


def _sweep(node: Node) -> set[Variable]:
    """Walk `node` backwards, noting where each variable dies. Returns those live at its start."""
    live = live_out(node)
    end = node.end
    for variable in live:
        if variable.last < end:
            variable.last = end
    for step in reversed(node.steps):
        dying = step.dying = []
        for variable in step.uses:
            if variable not in live:
                live.add(variable)
                dying.append(variable)
        for variable in step.defines:
            if variable in live:
                live.remove(variable)
            else:
                dying.append(variable)
    return live


def compute_liveness(graph: Graph) -> None:
    """Fill in `live`, `dying` and `captured`. The exit's live set must be given."""
    pending = graph.nodes[:-1]
    waiting = set(pending)
    while pending:
        node = pending.pop()
        waiting.remove(node)
        live = _sweep(node)
        if len(live) != len(node.live):
            node.live = live
            for edge in node.incoming:
                if edge.source not in waiting:
                    waiting.add(edge.source)
                    pending.append(edge.source)
    for node in graph.nodes:
        if node.is_merge and node.block is not None:
            older = [v.position for v in node.live if v.position < node.start]
            node.dominated_up_to = max([node.dominated_up_to, *older])
    outer = [v for v in graph.nodes[0].live if v.position < graph.start]
    graph.captured = sorted(outer, key=number_of)
