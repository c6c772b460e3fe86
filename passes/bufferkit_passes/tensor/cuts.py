"""Computing only a part of a node: a range of one loop, or of one axis of a pad or concat."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from bufferkit_passes.tensor.extents import Extent, plus, times, volume, without_units
from bufferkit_passes.tensor.graph import Assemble, Compute, Node, Read, Write, compute, folded_read
from bufferkit_passes.tensor.maps import Linear, as_linear, loops_in
from bufferkit_passes.tensor.values import (
    Box,
    Iota,
    Result,
    Slice,
    Value,
    reshaped,
    sliced,
    source_axis,
    views_of,
    with_entry,
)

# A contraction runs well only while each element that it loads is used this often,
_LEAST_REUSE = 8
# and while its result's rows are this long.
_LEAST_ROW = 16


class Need(NamedTuple):
    """What the parts of a node need of an operand. Without an axis, each needs all of it.

    If `exact`, equal parts of the node need the equal parts of the operand, with no overlap.
    """

    value: Value
    axis: int | None = None
    exact: bool = False
    stride: int = 1
    window: int = 1  # elements that one point of the loop reaches


Take = Callable[[Value, int, Extent, Extent], Value]


def extent_of(node: Node, loop: int) -> Extent:
    return node.extents[loop] if isinstance(node, Compute) else node.results[0].shape[loop]


def loop_of(node: Node, result: Result, axis: int) -> int | None:
    """The loop whose parts make the parts of `result` along `axis`, and of all other results."""
    if not isinstance(node, Compute):
        return axis if isinstance(node, Assemble) else None
    loop = node.writes[node.results.index(result)].loops[axis]
    return loop if len(node.writes) == 1 or node.is_parallel(loop) else None


def axis_of(node: Node, result: int, loop: int) -> int | None:
    if not isinstance(node, Compute):
        return loop
    loops = node.writes[result].loops
    return loops.index(loop) if loop in loops else None


def can_accumulate_along(node: Compute, loop: int) -> bool:
    """Whether parts of this reduction may run one after another, each going on from the last."""
    if any(loop in write.loops for write in node.writes):
        return False
    return node.is_contraction() or all(map(node.is_parallel, range(loop)))


def _read_need(node: Compute, read: Read, loop: int) -> Need | None:
    value, map_ = read
    if map_ is None or isinstance(value, Iota):
        return Need(value)
    need = Need(value)
    for axis, index in enumerate(map_):
        if index == loop or (isinstance(index, Linear) and loop in dict(index.terms)):
            if need.axis is not None:
                return None
            found = Need(value, axis, True) if index == loop else _window(node, read, axis, loop)
            if found is None:
                return None
            need = found
    return need


def _window(node: Compute, read: Read, axis: int, loop: int) -> Need | None:
    assert read.map is not None
    constant, terms = as_linear(read.map[axis])
    window = constant + 1
    for other, coefficient in terms:
        extent = node.extents[other]
        if coefficient < 0 or constant < 0 or not isinstance(extent, int):
            return None
        window += coefficient * (extent - 1) * (other != loop)
    stride = dict(terms)[loop]
    exact = window <= stride and times(node.extents[loop], stride) == read.value.shape[axis]
    return Need(read.value, axis, exact, stride, window)


def needs_of(node: Node, loop: int) -> list[Need] | None:
    """A need for each operand, in order, or None if the node cannot be cut there."""
    if isinstance(node, Assemble):
        extent = node.results[0].shape[loop]
        if any(box.sizes[loop] != extent or box.offsets[loop] != 0 for _, box in node.pieces):
            return None
        return [Need(piece, box.kept_axes().index(loop), True) for piece, box in node.pieces]
    if not isinstance(node, Compute):
        return None
    needs = []
    for read in node.reads:
        if (need := _read_need(node, read, loop)) is None:
            return None
        needs.append(need)
    for loops, initial in node.writes:
        if initial is not None:
            needs.append(Need(initial, loops.index(loop), True) if loop in loops else Need(initial))
    return needs


def most_efficient_pieces(node: Node, loop: int) -> float:
    """Into how many pieces the loop can be cut before the node runs much slower."""
    most = float("inf")
    if isinstance(node, Compute) and node.is_contraction():
        written = node.writes[0].loops
        for map_ in (*(read.map or () for read in node.reads), written):
            if loop not in (used := loops_in(map_)):
                reuse = volume(n for other, n in enumerate(node.extents) if other not in used)
                most = min(most, reuse / _LEAST_REUSE)
        if written[-1:] == (loop,):
            most = min(most, volume([node.extents[loop]]) / _LEAST_ROW)
    return most


def part_of(node: Node, loop: int, start: Extent, size: Extent, take: Take) -> Node:
    """The node for `size` points of `loop` from `start`. `take` gives each operand's part."""
    needs = needs_of(node, loop)
    assert needs is not None
    parts = []
    for value, axis, exact, stride, window in needs:
        if axis is not None:
            length = plus(times(size, stride), 0 if exact else window - stride)
            value = take(value, axis, times(start, stride), length)
        parts.append(value)
    if isinstance(node, Assemble):
        old = node.results[0]
        result = Result(without_units(with_entry(old.shape, loop, size)), old.element)
        boxes = [cut_box(box, loop, size) for _, box in node.pieces]
        return Assemble(node.origin, list(zip(parts, boxes, strict=True)), node.padding, result)
    assert isinstance(node, Compute)
    reads = []
    for (value, map_), need, part in zip(node.reads, needs, parts, strict=False):
        if map_ is not None and isinstance(value, Iota):
            part = Iota(
                plus(value.start, times(start, dict(as_linear(map_[0]).terms).get(loop, 0)))
            )
        elif map_ is not None and need.axis is not None and len(part.shape) < len(map_):
            map_ = map_[: need.axis] + map_[need.axis + 1 :]
        reads.append(folded_read(part, map_))
    initials = iter(parts[len(reads) :])
    writes = [Write(loops, initial and next(initials)) for loops, initial in node.writes]
    elements = [result.element for result in node.results]
    extents = with_entry(node.extents, loop, size)
    return compute(node.origin, extents, reads, node.body, writes, elements)


def viewed_part(value: Value, axis: int, part: Value, size_of: Callable[[Extent], Extent]) -> Value:
    """The part of the view `value` along `axis`, given the same part of its base.

    `size_of` gives the part's extent from a view's.
    """
    steps = []
    for view in reversed(views_of(value)):
        inner = view.box.kept_axes()[axis] if isinstance(view, Slice) else source_axis(view, axis)
        assert inner is not None
        steps.append((view, axis, inner))
        axis = inner
    for view, axis, inner in reversed(steps):
        size = size_of(view.shape[axis])
        if isinstance(view, Slice):
            box, strides = (
                view.box._replace(offsets=with_entry(view.box.offsets, inner, 0)),
                view.strides,
            )
            if strides and size == 1:
                strides = strides[:inner] + strides[inner + 1 :]
            part = sliced(part, cut_box(box, inner, size), strides)
        else:
            part = reshaped(part, without_units(with_entry(view.shape, axis, size)))
    return part


def cut_box(box: Box, axis: int, size: Extent) -> Box:
    """`box`, which spans `axis`, in a tensor that is only `size` long there."""
    if size != 1:
        return Box(box.offsets, with_entry(box.sizes, axis, size))
    return Box(*(entries[:axis] + entries[axis + 1 :] for entries in box))
