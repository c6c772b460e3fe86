"""Runs a chain of convolutions stripe by stripe, keeping the rows that the next stripe needs.

A loop cannot cut across a window: neighbouring tiles would both compute the rows that they share.
Here each node instead makes every row once, as late as it can, and the last few rows of a stripe
are copied over to the next. The stripes at the borders differ, so all are written out in full.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from bufferkit_passes.tensor.bodies import COPY
from bufferkit_passes.tensor.chains import Candidate, Chain, Link, Links
from bufferkit_passes.tensor.cuts import (
    axis_of,
    cut_box,
    most_efficient_pieces,
    needs_of,
    part_of,
    viewed_part,
)
from bufferkit_passes.tensor.extents import Extent, assumed, without_units
from bufferkit_passes.tensor.graph import Assemble, Compute, Node, Read, Write, compute
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.values import (
    Box,
    Carried,
    Result,
    Slice,
    Value,
    View,
    sliced_along,
    source_axis,
    with_entry,
)

LONGEST_CHAIN = 96
_STRIPE_COUNTS = (2, 3, 4, 6, 7, 8, 10, 14, 16)
_MOST_NODES = 480  # in all the stripes of one chain


class _Reach(NamedTuple):
    """Rows `a` to `b` of a node need rows `stride * a + first` to `stride * b + last` of `base`."""

    base: Value
    axis: int | None
    stride: int = 1
    first: int = 0
    last: int = 0


def _in_base(value: Value, axis: int | None) -> tuple[int | None, int]:
    """That axis in the value's base, if it has the same rows there, and where they start."""
    start = 0
    while isinstance(value, View) and axis is not None:
        if isinstance(value, Slice):
            axis = value.box.kept_axes()[axis]
            if value.strides or not isinstance(offset := value.box.offsets[axis], int):
                return None, 0
            start += offset
        else:
            rows, axis = value.shape[axis], source_axis(value, axis)
            if axis is not None and value.source.shape[axis] != rows:
                return None, 0
        value = value.source
    return axis, start


def _reaches(node: Node, loop: int) -> list[_Reach] | None:
    reaches = []
    if isinstance(node, Assemble):
        for piece, box in node.pieces:
            offset, size = box.offsets[loop], box.sizes[loop]
            if not isinstance(offset, int) or not isinstance(size, int) or size == 1:
                return None
            axis, start = _in_base(piece, box.kept_axes().index(loop))
            reaches.append(_Reach(piece.base, axis, 1, start - offset, start - offset))
        return reaches
    if (needs := needs_of(node, loop)) is None:
        return None
    for value, cut, exact, stride, window in needs:
        axis, start = _in_base(value, cut)
        reaches.append(
            _Reach(value.base, axis, stride, start, start + (window - stride) * (not exact))
        )
    return reaches


def _rows(node: Node, loop: int) -> int:
    """How many rows the node makes, or 0 if that is not known."""
    axis = axis_of(node, 0, loop)
    rows = None if axis is None or len(node.results) > 1 else node.results[0].shape[axis]
    return rows if isinstance(rows, int) else 0


class StripeLinks(Links):
    def choices(self, divisor: Extent, most: float) -> tuple[Extent, ...]:
        return tuple(count for count in _STRIPE_COUNTS if count <= most)

    def link(self, node: Node, loop: int) -> Link | None:
        reaches = _reaches(node, loop) if _rows(node, loop) else None
        if reaches is None or any(isinstance(reach.base, Carried) for reach in reaches):
            return None
        stored = [reach for reach in reaches if reach.base in self.memory.storage]
        return Link(
            [(reach.base, reach.axis, 0) for reach in stored],
            0,
            min(most_efficient_pieces(node, loop), _rows(node, loop)),
            sum(reach.base.nbytes for reach in reaches if reach.axis is None),
        )


def stripe_candidates(links: StripeLinks, end: int, loop: int) -> list[Candidate]:
    memory, chain, found = links.memory, Chain(links, end, loop), []
    lead: dict[Value, tuple[int, int]] = {}  # the rows in use, relative to the end of a stripe
    kept = 0  # bytes handed from stripe to stripe
    overlaps = False
    for start in chain.grow(LONGEST_CHAIN):
        node, cut = memory.graph.nodes[start], chain.members[start]
        low, high = lead.get(node.results[0], (0, 0))
        kept += max(0, high - low) * node.results[0].nbytes // _rows(node, cut)
        for base, axis, stride, first, last in _reaches(node, cut) or ():
            if axis is not None:
                overlaps |= first != last or (first < 0 and isinstance(node, Assemble))
                needed = stride * high + first, stride * high + last
                low_so_far, high_so_far = lead.get(base, needed)
                lead[base] = min(low_so_far, needed[0]), max(high_so_far, needed[1])
        if overlaps and (candidate := chain.candidate(start, in_place=False)):
            most = _MOST_NODES // len(chain.members)
            if choices := tuple(n for n in candidate.choices if assumed(n) <= most):
                fixed, divided = candidate.fixed + 2 * kept, candidate.divided * 5 // 4
                found.append(
                    candidate._replace(choices=choices, fixed=fixed, divided=divided, striped=True)
                )
    return found


@dataclass(eq=False)
class _Stream:
    """One member of the chain. `window` holds its rows from `low` up to `done`."""

    node: Node
    loop: int
    axis: int
    rows: int
    reaches: list[_Reach]
    is_output: bool
    readers: list[tuple[_Stream, _Reach]] = field(default_factory=list)
    window: Value | None = None
    low: int = 0
    done: int = 0
    parts: list[tuple[Value, Box]] = field(default_factory=list)

    def box(self, start: int, stop: int, origin: int = 0) -> Box:
        return Box.along(self.node.results[0].shape, self.axis, start - origin, stop - start)

    def held(self, start: int, stop: int) -> Value:
        assert self.window is not None and self.low <= start < stop <= self.done
        if self.done - self.low == 1:
            return self.window
        return sliced_along(self.window, self.axis, start - self.low, stop - start)


class _Striper:
    def __init__(self, memory: Memory, members: dict[int, int]) -> None:
        self.nodes: list[Node] = []
        self.streams: dict[Value, _Stream] = {}
        end = max(members)
        for at, loop in sorted(members.items()):
            node = memory.graph.nodes[at]
            result, axis, reaches = node.results[0], axis_of(node, 0, loop), _reaches(node, loop)
            assert axis is not None and reaches is not None
            is_output = memory.last_read.get(result, 0) > end
            stream = _Stream(node, loop, axis, _rows(node, loop), reaches, is_output)
            for reach in reaches:
                if reach.base in self.streams:
                    self.streams[reach.base].readers.append((stream, reach))
            self.streams[result] = stream

    def _goals(self, step: int, stripes: int) -> dict[_Stream, int]:
        """How far each member must get for the outputs to end stripe `step`, even one below 1."""
        goals: dict[_Stream, int] = {}
        for stream in reversed(self.streams.values()):
            needed = [reach.stride * goals[reader] + reach.last for reader, reach in stream.readers]
            goals[stream] = max(needed, default=step * stream.rows // stripes)
        return goals

    def run(self, stripes: int) -> list[Node]:
        streams = list(self.streams.values())
        first = 1  # Early members run ahead of the last, so they begin with stripes of their own.
        while first > -stripes and max(self._goals(first - 1, stripes).values()) > 0:
            first -= 1
        for step in range(first, stripes + 1):
            goals = self._goals(step, stripes)
            for stream in streams:
                goal = stream.rows if step == stripes else min(goals[stream], stream.rows)
                if goal > stream.done:
                    self._advance(stream, goal)
                for reach in stream.reaches if step < stripes else ():
                    source = self.streams.get(reach.base)
                    if source and source.readers[-1][0] is stream:
                        self._trim(source)
        for result, stream in self.streams.items():
            if stream.is_output:
                assert isinstance(result, Result)
                self.nodes.append(Assemble(stream.node.origin, stream.parts, None, result))
        return self.nodes

    def _take(self, value: Value, axis: int, start: Extent, size: Extent) -> Value:
        if (stream := self.streams.get(value.base)) is None:
            return sliced_along(value, axis, start, size)
        assert isinstance(start, int) and isinstance(size, int)
        start += _in_base(value, axis)[1]
        return viewed_part(value, axis, stream.held(start, start + size), lambda _: size)

    def _assembled_part(self, node: Assemble, axis: int, start: int, stop: int) -> Node:
        pieces = []
        for piece, box in node.pieces:
            offset = assumed(box.offsets[axis])
            low, high = max(start, offset), min(stop, offset + assumed(box.sizes[axis]))
            if low < high:
                part = self._take(piece, box.kept_axes().index(axis), low - offset, high - low)
                place = Box(with_entry(box.offsets, axis, low - start), box.sizes)
                place = place._replace(sizes=with_entry(box.sizes, axis, high - low))
                pieces.append((part, cut_box(place, axis, 1) if stop - start == 1 else place))
        shape = without_units(with_entry(node.results[0].shape, axis, stop - start))
        return Assemble(node.origin, pieces, node.padding, Result(shape, node.results[0].element))

    def _advance(self, stream: _Stream, goal: int) -> None:
        node, done = stream.node, stream.done
        if isinstance(node, Assemble):
            self.nodes.append(self._assembled_part(node, stream.loop, done, goal))
        else:
            self.nodes.append(part_of(node, stream.loop, done, goal - done, self._take))
        fresh = self.nodes[-1].results[0]
        stream.parts.append((fresh, stream.box(done, goal)))
        if stream.window is None or not stream.readers:
            stream.window, stream.low = fresh, done
        else:
            low = stream.low
            pieces = [
                (stream.window, stream.box(low, done, low)),
                (fresh, stream.box(done, goal, low)),
            ]
            window = Result(stream.box(low, goal).sizes, fresh.element)
            self.nodes.append(Assemble(node.origin, pieces, None, window, copies=stream.window))
            stream.window = window
        stream.done = goal

    def _trim(self, stream: _Stream) -> None:
        """Keep only the rows that some reader has yet to read."""
        needed = [
            r.stride * reader.done + r.first
            for reader, r in stream.readers
            if reader.done < reader.rows
        ]
        low = min(needed, default=stream.done)
        if low >= stream.done:
            stream.window = None
        elif stream.window is not None and low > stream.low:
            rest = stream.held(low, stream.done)
            every = tuple(range(len(rest.shape)))
            origin, reads = stream.node.origin, [Read(rest, every)]
            self.nodes.append(
                compute(origin, rest.shape, reads, COPY, [Write(every)], [rest.element])
            )
            stream.window, stream.low = self.nodes[-1].results[0], low


def stripes_of(memory: Memory, members: dict[int, int], stripes: Extent) -> list[Node]:
    """`members` has the position of each node, and which of its loops runs over the rows."""
    return _Striper(memory, members).run(assumed(stripes))


def has_windows(node: Node) -> bool:
    maps = [read.map or () for read in node.reads] if isinstance(node, Compute) else []
    return any(not isinstance(index, int) and len(index.terms) > 1 for m in maps for index in m)
