"""Finds the chains of nodes that can run piece by piece in one loop, and predicts their peaks.

A chain grows backwards from its last node. A producer joins only if every user so far is in the
chain and needs the same exact parts of it, so nothing is ever computed twice. A node that does not
join runs ahead of the loop.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from bufferkit_passes.tensor.cuts import (
    Need,
    axis_of,
    can_accumulate_along,
    extent_of,
    loop_of,
    most_efficient_pieces,
    needs_of,
)
from bufferkit_passes.tensor.extents import Extent, Product, assumed, common_divisor
from bufferkit_passes.tensor.graph import Compute, Loop, Node
from bufferkit_passes.tensor.memory import Memory, Storage
from bufferkit_passes.tensor.values import Result, Value, View, source_axis

MOST_PIECES = 64
# How far back a chain is followed as a rule, and how many nodes in a row it may pass over.
WINDOW = 32


class Link(NamedTuple):
    """What cutting one loop of one node asks for."""

    needs: list[tuple[Value, int | None, Extent]]  # base, its axis, and what the pieces must divide
    divisor: Extent
    most: float
    reread: int  # bytes that each further piece loads again


class Candidate(NamedTuple):
    """A loop of the last `length` nodes. Bytes count on top of those that are live after it."""

    loop: int
    length: int
    choices: tuple[Extent, ...]  # of the number of pieces, rising
    fixed: int
    divided: int  # shrinks with the number of pieces
    ahead: int  # the peak of the nodes that run ahead of the loop
    reread: int
    striped: bool = False


@functools.lru_cache(maxsize=1024)
def _choices(divisor: Extent, most: float) -> tuple[Extent, ...]:
    factor = divisor if isinstance(divisor, int) else divisor.factor
    found: list[Extent] = [n for n in range(2, int(min(most, MOST_PIECES)) + 1) if factor % n == 0]
    if not isinstance(divisor, int) and assumed(each := Product(1, divisor.unknowns[:1])) <= most:
        found.append(each)
    return tuple(sorted(found, key=assumed))


def _base_need(need: Need) -> tuple[Value, int | None, Extent]:
    value, axis = need.value, need.axis if need.exact else None
    divisor: Extent = 0 if axis is None else value.shape[axis]
    while isinstance(value, View) and axis is not None:
        axis, value = source_axis(value, axis), value.source
        divisor = 0 if axis is None else common_divisor(divisor, value.shape[axis])
    return value.base, axis, divisor


class Links:
    """The links of one graph's nodes, each worked out when it is first asked for."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.known: dict[tuple[int, int], Link | None] = {}

    def get(self, at: int, loop: int) -> Link | None:
        if (at, loop) not in self.known:
            self.known[at, loop] = self.link(self.memory.graph.nodes[at], loop)
        return self.known[at, loop]

    def choices(self, divisor: Extent, most: float) -> tuple[Extent, ...]:
        return _choices(divisor, most)

    def link(self, node: Node, loop: int) -> Link | None:
        if (needs := needs_of(node, loop)) is None:
            return None
        divisor, reread = extent_of(node, loop), 0
        for need in needs:
            if need.axis is None:
                reread += need.value.nbytes
            elif need.exact and need.value.shape[need.axis] != divisor:
                divisor = common_divisor(divisor, need.value.shape[need.axis])
        stored = [_base_need(need) for need in needs if need.value.base in self.memory.storage]
        return Link(stored, divisor, most_efficient_pieces(node, loop), reread)


class Chain:
    def __init__(self, links: Links, end: int, loop: int) -> None:
        self.links, self.memory, self.end, self.loop = links, links.memory, end, loop
        self.members: dict[int, int] = {}  # position and loop, last first
        self.ahead: list[int] = []
        self.wanted: dict[Value, tuple[int | None, Extent]] = {}
        self.pending: set[Value] = set()  # wanted in parts, from nodes not yet reached
        self.inputs: dict[Storage, Value] = {}  # read or written by the chain, and dead after it
        self.live: dict[int, int] = {}  # bytes within the chain at each position
        self.input_bytes = self.divided = self.reread = 0
        self.divisor: Extent = 0
        self.most = float("inf")
        self.must_reach = end  # a pad or concat that is begun elsewhere cannot be made in here

    def grow(self, longest: int) -> Iterator[int]:
        """Yields the position of each node that has just joined."""
        nodes = self.memory.graph.nodes
        if not self._join(self.end, self.loop, 0):
            return
        yield (latest := self.end)
        for at in range(self.end - 1, max(-1, self.end - longest), -1):
            node = nodes[at]
            if not self.pending or isinstance(node, Loop) or latest - at > WINDOW:
                self.pending.clear()
                return
            self.pending.difference_update(node.results)
            is_wanted = not self.wanted.keys().isdisjoint(node.results)
            found = self._agreed_loop(node) if is_wanted else self._sibling_loop(at)
            if found and self._join(at, *found):
                yield (latest := at)
            else:
                self.ahead.append(at)
                for value in self.memory.operands[at]:
                    self.wanted[value.base] = None, 0
                    self.pending.discard(value.base)

    def _agreed_loop(self, node: Node) -> tuple[int, Extent] | None:
        agreed = None
        for result in node.results:
            if wanted := self.wanted.get(result):
                loop = None if wanted[0] is None else loop_of(node, result, wanted[0])
                if loop is None or (agreed and agreed[0] != loop):
                    return None
                agreed = loop, common_divisor(wanted[1], agreed[1]) if agreed else wanted[1]
        return agreed

    def _sibling_loop(self, at: int) -> tuple[int, Extent] | None:
        """A node that the chain does not need may still share its parts of an operand with it."""
        node = self.memory.graph.nodes[at]
        if any(value.base in self.pending for value in self.memory.operands[at]):
            for loop in loops_of(node):
                is_parallel = not isinstance(node, Compute) or node.is_parallel(loop)
                if is_parallel and (link := self.links.get(at, loop)):
                    shared = [need for need in link.needs if need[0] in self.pending]
                    if all(axis == self.wanted[base][0] for base, axis, _ in shared):
                        return loop, 0
        return None

    def _join(self, at: int, loop: int, divisor: Extent) -> bool:
        if (link := self.links.get(at, loop)) is None:
            return False
        divisor = common_divisor(common_divisor(divisor, link.divisor), self.divisor)
        most = min(self.most, link.most)
        if not self.links.choices(divisor, most):
            return False
        self.divisor, self.most, self.members[at] = divisor, most, loop
        self.reread += link.reread
        memory, end = self.memory, self.end
        node = memory.graph.nodes[at]
        for result in node.results:
            storage = memory.storage[result]
            if storage.born == at and storage.dies <= end:
                self._make_internal(storage)
            elif storage.dies > end and result not in memory.homes:
                self.must_reach = min(self.must_reach, storage.born)
        start = memory.overwritten.get(node.results[0]) if axis_of(node, 0, loop) is None else None
        for base, axis, parts in link.needs:
            if earlier := self.wanted.get(base):
                axis, parts = (
                    axis if earlier[0] == axis else None,
                    common_divisor(parts, earlier[1]),
                )
            self.wanted[base] = axis, parts
            storage = memory.storage[base]
            if axis is None:
                self.pending.discard(base)
            elif isinstance(base, Result) and (storage.dies <= end or end - storage.born < WINDOW):
                self.pending.add(base)
            becomes_result = start is not None and start.base is base
            if storage.dies <= end and storage not in self.inputs and not becomes_result:
                self.inputs[storage] = base
                self.input_bytes += storage.nbytes
        return True

    def _make_internal(self, storage: Storage) -> None:
        if self.inputs.pop(storage, None):
            self.input_bytes -= storage.nbytes
        memory, live = self.memory, self.live
        reused = memory.overwritten.get(memory.graph.nodes[storage.dies].results[0])
        handed_on = reused is not None and memory.storage.get(reused.base) is storage
        for at in range(storage.born, storage.dies + (not handed_on or storage.dies == self.end)):
            live[at] = total = live.get(at, 0) + storage.nbytes
            if total > self.divided:
                self.divided = total

    def _overwritten_bytes(self) -> int:
        """The size of the last result, if it can take an input's place piece by piece."""
        memory = self.memory
        node = memory.graph.nodes[self.end]
        result, axis = node.results[0], axis_of(node, 0, self.loop)
        if axis is None or memory.storage[result].born < self.end or result in memory.homes:
            return 0
        for value in self.inputs.values():
            alike = value.shape == result.shape and value.element == result.element
            if alike and self.wanted[value][0] == axis and value not in memory.homes:
                read = (v for at in self.members for v in memory.operands[at] if v.base is value)
                if all(operand is value for operand in read):
                    return memory.storage[result].nbytes
        return 0

    def choices(self) -> tuple[Extent, ...]:
        return self.links.choices(self.divisor, self.most)

    def candidate(self, start: int, *, in_place: bool = True) -> Candidate | None:
        if start > self.must_reach or not self.divided:
            return None
        memory = self.memory
        overwritten = self._overwritten_bytes() if in_place else 0
        after, ahead = memory.before[self.end + 1], 0
        for at in self.ahead:
            if 32 * (memory.new[at] + abs(memory.before[at + 1] - memory.before[at])) > after:
                kept = sum(storage.nbytes for storage in self.inputs if storage.dies < at)
                ahead = max(ahead, memory.during[at] - self.live.get(at, 0) + kept)
        return Candidate(
            self.loop,
            self.end - start + 1,
            self.choices(),
            self.input_bytes - overwritten,
            self.divided + overwritten,
            ahead - after if ahead else -(1 << 62),
            self.reread,
        )


def can_end_in(node: Node, loop: int) -> bool:
    if isinstance(node, Compute) and axis_of(node, 0, loop) is None:
        return can_accumulate_along(node, loop)
    return not isinstance(node, Compute) or node.is_parallel(loop)


def loops_of(node: Node) -> range:
    if isinstance(node, Loop):
        return range(0)
    return range(len(node.extents if isinstance(node, Compute) else node.results[0].shape))
