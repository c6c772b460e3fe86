"""Moves the ops that follow a concat in front of it, where that makes it vanish or come last."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.tensor.cuts import (
    axis_of,
    can_accumulate_along,
    most_efficient_pieces,
    needs_of,
    part_of,
)
from bufferkit_passes.tensor.extents import Extent, volume
from bufferkit_passes.tensor.graph import Assemble, Compute, Graph, Node, Use, plain_value
from bufferkit_passes.tensor.rewriting import SizedPass
from bufferkit_passes.tensor.values import Box, Value, sliced_along

_LONGEST_CHAIN = 12
_Chain = list[tuple[Node, int]]  # each node, and its loop along the concat's axis


def _next_link(value: Value, axis: int, uses: list[Use]) -> tuple[Node, int] | None:
    user = uses[0].node if uses else None
    if user is None or len(user.results) > 1 or any(use != (user, value) for use in uses):
        return None
    loops = range(len(user.extents if isinstance(user, Compute) else user.results[0].shape))
    for loop in loops:
        needs = [need for need in needs_of(user, loop) or () if need.value is value]
        if needs and all(need[1:4] == (axis, True, 1) for need in needs):
            return user, loop
    return None


def _chain_after(concat: Assemble, axis: int, uses: dict[Value, list[Use]]) -> _Chain:
    """Sole users, up to a contraction over the axis. Failing that, one transpose."""
    chain: _Chain = []
    value = concat.results[0]
    while len(chain) < _LONGEST_CHAIN and (link := _next_link(value, axis, uses[value])):
        chain.append(link)
        node, loop = link
        if (following := axis_of(node, 0, loop)) is None:
            assert isinstance(node, Compute)
            shortest = min(volume([box.sizes[_axis_of_concat(concat)]]) for _, box in concat.pieces)
            is_efficient = volume([node.extents[loop]]) <= shortest * most_efficient_pieces(*link)
            if node.is_contraction() and can_accumulate_along(node, loop) and is_efficient:
                return chain
            break
        value, axis = node.results[0], following
    if chain and isinstance(first := chain[0][0], Compute) and first.is_copy():
        return chain[:1] if first.results[0].nbytes == concat.results[0].nbytes else []
    return []


def _axis_of_concat(concat: Assemble) -> int:
    return next(axis for axis, offset in enumerate(concat.pieces[-1][1].offsets) if offset != 0)


def _distributed(concat: Assemble, chain: _Chain) -> list[Node]:
    axis, (last, last_loop) = _axis_of_concat(concat), chain[-1]
    result_axis, result = axis_of(last, 0, last_loop), last.results[0]
    nodes: list[Node] = []
    pieces: list[tuple[Value, Box]] = []
    parts: dict[Value, Value] = {}

    def take(value: Value, axis: int, start: Extent, size: Extent) -> Value:
        return parts.get(value) or sliced_along(value, axis, start, size)

    for piece, box in concat.pieces:
        start, size = box.offsets[axis], box.sizes[axis]
        parts.clear()
        parts[concat.results[0]] = piece
        for node, loop in chain:
            part = part_of(node, loop, start, size, take)
            if not (plain := isinstance(part, Compute) and plain_value(part)):
                nodes.append(part)
            parts[node.results[0]] = plain or part.results[0]
        if result_axis is not None:
            pieces.append((parts[result], Box.along(result.shape, result_axis, start, size)))
        elif isinstance(last, Compute):
            last.writes = [last.writes[0]._replace(initial=parts[result])]
    if result_axis is not None:
        return [*nodes, Assemble(concat.origin, pieces, None, result)]
    nodes[-1].results, result.node = [result], nodes[-1]
    return nodes


@dataclass(frozen=True)
class SplitConcats(SizedPass):
    """Apply the users of a concat to its operands, so that it is never built.

    A convolution or matmul over the joined axis takes one operand after another, as in a U-Net's
    decoder. A transpose moves in front of the concat.
    """

    name = "split-concats"

    def rewrite_one(self, graph: Graph) -> int:
        concats = [
            node
            for node in graph.nodes
            if isinstance(node, Assemble)
            and len(node.pieces) > 1
            and node.results[0].nbytes >= 16 * self.smallest
        ]
        uses = graph.uses() if concats else {}
        moved: dict[Node, list[Node]] = {}  # what runs in place of each node
        splits = 0
        for concat in concats:
            chain = [] if concat in moved else _chain_after(concat, _axis_of_concat(concat), uses)
            if chain and not any(node in moved for node, _ in chain):
                moved |= {concat: [], **{node: [] for node, _ in chain}}
                moved[chain[-1][0]] = _distributed(concat, chain)
                splits += 1
        graph.nodes = [new for node in graph.nodes for new in moved.get(node, [node])]
        return splits
