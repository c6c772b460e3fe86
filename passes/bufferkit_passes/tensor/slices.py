"""Computes each slice of a large tensor by itself, so that the whole never exists."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from bufferkit_passes.tensor.cuts import loop_of, most_efficient_pieces, needs_of, part_of
from bufferkit_passes.tensor.extents import product
from bufferkit_passes.tensor.graph import Assemble, Compute, Graph, Node, Use, rebased
from bufferkit_passes.tensor.rewriting import SizedPass
from bufferkit_passes.tensor.values import (
    Box,
    Outside,
    Result,
    Slice,
    Value,
    reshaped,
    sliced_along,
    views_of,
)

_Range = tuple[int, int, int]  # axis, start, size
# Splitting multiplies ops, so it waits for tensors this many times the smallest that matter.
_WORTHWHILE = 16


def _range_of(value: Value) -> tuple[_Range, Slice] | None:
    """The range of its base that `value` lies in, and the slice that is exactly that range."""
    view = next((view for view in views_of(value)[:2] if isinstance(view, Slice)), None)
    if view is None or view.strides:
        return None
    narrowed = [axis for axis in range(len(view.box.sizes)) if not view.is_whole_along(axis)]
    if len(narrowed) != 1:
        return None
    cut, shape = narrowed[0], value.base.shape
    outer = product(view.source.shape[:cut])
    axis = next((axis for axis in range(len(shape)) if product(shape[:axis]) == outer), None)
    if axis is None:
        return None
    start, size = view.box.offsets[cut], view.box.sizes[cut]
    old, new = view.source.shape[cut], shape[axis]
    if not (isinstance(start, int) and isinstance(size, int)):
        return None
    if not (isinstance(old, int) and isinstance(new, int)) or start * new % old or size * new % old:
        return None
    return (axis, start * new // old, size * new // old), view


def _disjoint(ranges: list[_Range]) -> bool:
    return all(a[0] == b[0] and a[1] + a[2] <= b[1] for a, b in pairwise(ranges))


def _computed_apart(node: Compute, ranges: list[_Range]) -> list[Node] | None:
    result, axis = node.results[0], ranges[0][0]
    loop = loop_of(node, result, axis)
    if loop is None or node.can_fail() or needs_of(node, loop) is None:
        return None
    whole, smallest = result.shape[axis], min(size for _, _, size in ranges)
    assert isinstance(whole, int)
    if len(ranges) > 1 and whole > smallest * most_efficient_pieces(node, loop):
        return None
    return [part_of(node, loop, start, size, sliced_along) for _, start, size in ranges]


@dataclass(frozen=True)
class SplitSliced(SizedPass):
    """Compute a tensor slice by slice, if it is read only through slices that do not overlap.

    This takes apart a merged query-key-value projection, or an RNN's projection of all its steps.
    """

    name = "split-sliced"

    def rewrite_one(self, graph: Graph) -> int:
        uses, splits = graph.uses(), 0
        nodes: list[Node] = []
        for node in reversed(graph.nodes):
            result = node.results[0]
            is_large = result.nbytes >= _WORTHWHILE * self.smallest and len(node.results) == 1
            parts = _split(node, result, graph, uses) if is_large and uses[result] else None
            splits += parts is not None
            nodes += [node] if parts is None else parts[::-1]
        graph.nodes = nodes[::-1]
        return splits


def _split(
    node: Node, result: Result, graph: Graph, uses: dict[Value, list[Use]]
) -> list[Node] | None:
    """The nodes that replace `node`, with its users and `uses` brought up to date."""
    found = {}
    for _, value in uses[result]:
        if (entry := _range_of(value)) is None:
            return None
        found[value] = entry
    ranges = sorted({range_ for range_, _ in found.values()})
    parts: list[Node] | None = []
    values: list[Value] = []
    if isinstance(node, Assemble):
        piece_at = {box: piece for piece, box in node.pieces}
        boxes = [Box.along(result.shape, *range_) for range_ in ranges]
        values = [piece_at[box] for box in boxes if box in piece_at]
        if any(use.node is None for use in uses[result]):  # An output must stay a copy.
            values = [value for value in values if not isinstance(value.base, Outside)]
    elif isinstance(node, Compute) and _disjoint(ranges):
        parts = _computed_apart(node, ranges)
        values = [part.results[0] for part in parts or ()]
    if parts is None or len(values) != len(ranges):
        return None

    value_of = dict(zip(ranges, values, strict=True))
    new = {
        old: rebased(old, view, reshaped(value_of[range_], view.shape))
        for old, (range_, view) in found.items()
    }
    for operand in node.operands():
        if operand.base in uses:
            uses[operand.base] = [use for use in uses[operand.base] if use.node is not node]
    fresh = [Use(part, operand) for part in parts for operand in part.operands()]
    for user, value in [*fresh, *(Use(user, new[old]) for user, old in uses[result])]:
        uses.get(value.base, []).append(Use(user, value))
    for user in dict.fromkeys(user for user, _ in uses[result]):
        if user is None:
            graph.outputs = [new.get(value, value) for value in graph.outputs]
        else:
            user.substitute(lambda value: new.get(value, value))
    return parts
