"""Turns `x + (matmul(a, b) + bias)` into a matmul that starts from `x + bias`."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.tensor.graph import Compute, Graph, Node, Read, Use, Write
from bufferkit_passes.tensor.rewriting import SizedPass
from bufferkit_passes.tensor.values import Result, Splat, Value, is_whole, reshaped

_LONGEST_CHAIN = 3


def _starts_from_zero(node: Node) -> bool:
    if not isinstance(node, Compute) or not node.is_contraction():
        return False
    initial = node.writes[0].initial
    # In narrower floats, small products would be lost against a large start.
    is_precise = node.results[0].element.text in ("f32", "f64")
    return (
        is_precise
        and isinstance(initial, Splat)
        and bool(initial.scalar and initial.scalar.is_zero)
    )


def _addition(uses: list[Use]) -> tuple[Compute, int] | None:
    """The only user, if it adds something to the value, and which of its reads that is."""
    if len(uses) != 1 or not isinstance(add := uses[0].node, Compute) or not add.is_elementwise():
        return None
    steps, yields = add.body
    if len(steps) != 1 or steps[0][0].name != "arith.addf" or yields != (0,):
        return None
    own = Read(uses[0].value, add.writes[0].loops)
    if len(add.reads) != 2 or own not in add.reads or not is_whole(own.value):
        return None
    shapes = {read.value.shape for read in add.reads if read.map == own.map}
    return (add, 1 - add.reads.index(own)) if shapes == {add.results[0].shape} else None


@dataclass(frozen=True)
class AccumulateIntoResiduals(SizedPass):
    """Let a matmul or convolution add straight onto the tensor that its result is added to.

    That spares a buffer in each residual block. It changes the order of an f32 or f64 sum.
    """

    name = "accumulate-into-residuals"

    def rewrite_one(self, graph: Graph) -> int:
        uses = graph.uses()
        position = {node: at for at, node in enumerate(graph.nodes)}
        moved: dict[Node, list[Node]] = {}  # what runs in place of each node
        replaced: dict[Value, Value] = {}
        for node in graph.nodes:
            if not _starts_from_zero(node) or node.results[0].nbytes < self.smallest:
                continue
            assert isinstance(node, Compute)
            chain: list[tuple[Compute, int]] = []
            value: Value = node.results[0]
            while len(chain) < _LONGEST_CHAIN and (found := _addition(uses[value])):
                add, other = found
                chain.append(found)
                value, (addend, map_) = add.results[0], add.reads[other]
                base = addend.base
                if add in moved:
                    break
                if not isinstance(base, Result) or map_ != add.writes[0].loops:
                    continue
                is_last_use = all(u.node and position[u.node] <= position[add] for u in uses[base])
                is_ready = position[base.node] < position[node] or base in replaced
                if is_whole(addend) and is_last_use and is_ready:
                    moved |= {node: [], **{member: [] for member, _ in chain}}
                    moved[add] = _start_from(node, chain)
                    replaced[value] = reshaped(node.results[0], value.shape)
                    position[node] = position[add]
                break
        if replaced:
            graph.nodes = [new for node in graph.nodes for new in moved.get(node, [node])]
            graph.replace(replaced)
        return len(replaced)


def _start_from(node: Compute, chain: list[tuple[Compute, int]]) -> list[Node]:
    """Apply the chain's other additions to its last addend, and start `node` from that."""
    *others, (last, number) = chain
    start = last.reads[number].value
    for add, other in others:
        shape = add.results[0].shape
        add.reads[1 - other] = Read(reshaped(start, shape), add.writes[0].loops)
        start = add.results[0]
    node.writes = [Write(node.writes[0].loops, reshaped(start, node.results[0].shape))]
    return [*(add for add, _ in others), node]
