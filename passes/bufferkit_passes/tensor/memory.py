"""Predicts how many bytes are live at each node of a graph once it is bufferized.

It assumes that each buffer is freed at its last use, and that an elementwise op overwrites an
operand that dies there. It also settles which results are written straight into the pad or concat
that they are part of; the writer follows that, so prediction and output agree.
"""

from __future__ import annotations

from collections import Counter
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeGuard

from bufferkit_passes.tensor.graph import Assemble, Compute, Graph, Loop, Node
from bufferkit_passes.tensor.values import (
    Box,
    Carried,
    Outside,
    Result,
    Splat,
    Value,
    is_whole,
)

_LONGEST_UPDATE_CHAIN = 3


class Home(NamedTuple):
    """Where a result is made: in the pad or concat `within`, at `box` of the outermost one."""

    within: Result
    whole: Result
    box: Box


class Storage:
    """One buffer. It is live from node `born` to node `dies`, both included."""

    __slots__ = ("born", "dies", "nbytes")

    def __init__(self, nbytes: int, born: int) -> None:
        self.nbytes, self.born, self.dies = nbytes, born, born


def takes_destination(result: Result) -> bool:
    """Whether its node can make it in any memory that it is given."""
    node = result.node
    number = node.results.index(result)
    if isinstance(node, Compute):
        initial = node.writes[number].initial
    else:
        initial = node.yields[number].initial if isinstance(node, Loop) else None
    return initial is None or isinstance(initial, Splat)


class Memory:
    def __init__(self, graph: Graph, placed: frozenset[Value] | None = None) -> None:
        """For the body of a loop, `placed` has the outputs that need no memory of their own."""
        self.graph, self.placed = graph, placed or frozenset()
        self.position = {node: at for at, node in enumerate(graph.nodes)}
        self.operands = [node.operands() for node in graph.nodes]
        self.last_read = {v.base: at for at, values in enumerate(self.operands) for v in values}
        self.last_read |= {value.base: len(graph.nodes) for value in graph.outputs}
        self.homes: dict[Value, Home] = {}
        self.updated: dict[Value, Value] = {}  # what a result overwrites within its home
        if graph.assembles_in_place:
            self._choose_homes()
        self.storage: dict[Value, Storage] = {}
        self._lay_out(owns_outside=placed is None)
        changes = [0] * (len(graph.nodes) + 3)
        self.new = [0] * (len(graph.nodes) + 1)  # bytes that each node allocates
        for storage in {id(storage): storage for storage in self.storage.values()}.values():
            changes[storage.born + 1] += storage.nbytes
            changes[storage.dies + 1] -= storage.nbytes
            self.new[storage.born] += storage.nbytes
        # Live just before each node, and after the last.
        self.before = list(accumulate(changes))[: len(graph.nodes) + 1]
        self.overwritten: dict[Value, Value] = {}  # the operand whose memory a result takes over
        # Live while each node runs, not counting what the body of a loop allocates.
        self.during = [
            self.before[at] + self.new[at] - self._reused(node, at)
            for at, node in enumerate(graph.nodes)
        ]

    def within(self, loop: Loop) -> Memory:
        """The memory of a loop's body. Pieces go straight into results that overwrite nothing."""
        placed = frozenset(
            piece
            for result, piece, (axis, *_) in zip(
                loop.results, loop.body.outputs, loop.yields, strict=True
            )
            if axis is not None and result not in self.overwritten and result not in self.updated
            if isinstance(piece, Result) and takes_destination(piece)
        )
        return Memory(loop.body, placed)

    def _choose_homes(self) -> None:
        graph, homes = self.graph, self.homes
        for node in reversed(graph.nodes):
            if isinstance(node, Assemble):
                outer, counts = homes.get(node.results[0]), Counter(node.operands())
                for piece, box in node.pieces:
                    is_single = counts[piece] == 1 and piece is not node.copies
                    if self._is_movable(piece) and is_single and self._gains(piece, node):
                        whole = outer.whole if outer else node.results[0]
                        place = outer.box.narrowed(box) if outer else box
                        homes[piece] = Home(node.results[0], whole, place)
        begun: set[Value] = set()
        for node in graph.nodes:
            for piece in node.results:
                if (home := homes.get(piece)) is None or isinstance(node, Assemble):
                    continue
                # Starting a large whole early costs more than a temporary for its first piece.
                is_cheap = home.whole in begun or home.whole.nbytes <= 1.5 * piece.nbytes
                if self._settle(piece, home, _LONGEST_UPDATE_CHAIN * is_cheap):
                    begun.add(home.whole)

    def _is_movable(self, value: Value) -> TypeGuard[Result]:
        is_ours = isinstance(value, Result) and value.node in self.position
        return is_ours and value not in self.homes and self.last_read[value] < len(self.position)

    def _settle(self, piece: Result, home: Home, longest: int) -> bool:
        """Keep `piece` at home if it can be made there, with the values that it would overwrite."""
        del self.homes[piece]
        chain: list[Result] = []
        value: Result | None = piece
        while value and len(chain) <= longest and not self._touches(value, home.whole):
            chain.append(value)
            value = self._predecessor(value)
        while chain and not takes_destination(chain[-1]):
            chain.pop()
        if chain:
            # An op that frees more than the whole had better overwrite, and be copied afterwards.
            first, at = chain[-1], self.position[chain[-1].node]
            freed = {self._dying_whole(operand, at) for operand in self.operands[at]}
            overwrites = self._overwritable(first.node, first.node.results.index(first))
            if (
                not freed.isdisjoint(overwrites)
                and sum(v.nbytes for v in freed if v) > 1.5 * home.whole.nbytes
            ):
                return False
        self.homes |= dict.fromkeys(chain, home)
        self.updated |= pairwise(chain)
        return bool(chain)

    def _dying_whole(self, value: Value, at: int) -> Value | None:
        return (
            value.base
            if isinstance(value.base, Result) and self.last_read[value.base] == at
            else None
        )

    def _touches(self, value: Result, whole: Value) -> bool:
        """Upstream cannot tell that two parts of a tensor are disjoint, and would copy it."""
        others = self.operands[self.position[value.node]] + value.node.results
        beside = (self.homes.get(other.base) for other in others)
        return any(home and home.whole is whole for home in beside)

    def _predecessor(self, value: Result) -> Result | None:
        node, at = value.node, self.position[value.node]
        if len(node.results) == 1:
            for operand in self._overwritable(node, 0):
                is_alike = operand.shape == value.shape and self._is_movable(operand)
                if is_alike and self.last_read[operand] == at:
                    assert isinstance(operand, Result)
                    if not isinstance(operand.node, Assemble):
                        return operand
        return None

    def _gains(self, piece: Result, assemble: Assemble) -> bool:
        """False if the whole would be live while far larger tensors are."""
        made, copied = self.position[piece.node], self.position[assemble]
        most = 2 * assemble.results[0].nbytes
        between = self.graph.nodes[made + 1 : min(copied, made + 64)]
        return all(result.nbytes <= most for node in between for result in node.results)

    def _lay_out(self, owns_outside: bool) -> None:
        storage, homes = self.storage, self.homes
        for at, node in enumerate(self.graph.nodes):
            for result in node.results:
                whole = homes[result].whole if result in homes else result
                if whole not in storage:
                    nbytes = 0 if whole in self.placed else whole.nbytes
                    storage[whole] = Storage(nbytes, at)
                storage[result] = storage[whole]
        for value, at in self.last_read.items():
            if owns_outside and isinstance(value, Outside) and value.dies:
                storage[value] = Storage(value.nbytes, -1)
            if found := storage.get(value):
                found.dies = max(found.dies, at)

    def can_overwrite(self, value: Value, at: int) -> bool:
        """Whether `value` is a whole buffer that is not needed after node `at`."""
        storage = self.storage.get(value.base)
        whole = is_whole(value) and value.base not in self.homes
        return storage is not None and whole and storage.dies == at and storage.nbytes > 0

    def _reused(self, node: Node, at: int) -> int:
        reused = 0
        for number, result in enumerate(node.results):
            if result in self.homes or isinstance(node, Assemble):
                continue
            for operand in self._overwritable(node, number):
                is_carried = isinstance(operand, Carried)
                fresh = all(self.overwritten.get(r) is not operand for r in node.results)
                if fresh and (is_carried or self.can_overwrite(operand, at)):
                    if self.storage[result].nbytes:
                        self.overwritten[result] = operand
                        reused += result.nbytes
                    break
        return reused

    def _overwritable(self, node: Node, number: int) -> list[Value]:
        result = node.results[number]
        if isinstance(node, Loop):
            axis, _, initial = node.yields[number]
            if axis is None:
                return [initial] if initial and initial.base not in node.cut_axes else []
            return [
                value
                for value, cut in node.cut_axes.items()
                if cut == axis and (value.shape, value.element) == (result.shape, result.element)
            ]
        assert isinstance(node, Compute)
        loops, initial = node.writes[number]
        if initial is not None:
            return [] if any(r.value.base is initial.base for r in node.reads) else [initial]
        if len(node.results) > 1:
            return []
        return [
            value
            for value, map_ in node.reads
            if map_ == loops
            and value.element == result.element
            and all(r == (value, map_) for r in node.reads if r.value.base is value.base)
        ]
