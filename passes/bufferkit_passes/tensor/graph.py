"""A straight run of tensor ops as a small graph, on which all the rewrites work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from bufferkit_passes.tensor.bodies import COPY, Body
from bufferkit_passes.tensor.extents import Extent, Shape, divided, times, without_units
from bufferkit_passes.tensor.maps import ZERO, Index, Map, composed, is_plain
from bufferkit_passes.tensor.values import (
    Box,
    Element,
    Iota,
    Result,
    Scalar,
    Splat,
    Value,
    sliced,
    views_of,
)

if TYPE_CHECKING:
    from bufferkit_passes.bindings import ir


class Node:
    """An op that makes tensors. `origin` is the op of the input whose location it keeps."""

    __slots__ = ("origin", "results")

    def __init__(self, origin: ir.Operation, results: Sequence[Result]) -> None:
        self.origin, self.results = origin, list(results)
        for result in results:
            result.node = self

    def operands(self) -> list[Value]:
        raise NotImplementedError

    def substitute(self, replacement: Callable[[Value], Value]) -> None:
        raise NotImplementedError

    def can_fail(self) -> bool:
        return False


class Read(NamedTuple):
    """Without a map, the value is a scalar, or a tensor that the body indexes for itself."""

    value: Value
    map: Map | None


class Write(NamedTuple):
    """The loop of each axis of a result. `initial` is None if every element is written once."""

    loops: tuple[int, ...]
    initial: Value | None = None


class Compute(Node):
    """A `linalg.generic`. The loops that some result lacks are its reductions."""

    __slots__ = ("body", "extents", "reads", "writes")

    def __init__(
        self,
        origin: ir.Operation,
        extents: Shape,
        reads: list[Read],
        body: Body,
        writes: list[Write],
        results: Sequence[Result],
    ) -> None:
        super().__init__(origin, results)
        self.extents, self.reads, self.body, self.writes = extents, reads, body, writes

    def operands(self) -> list[Value]:
        initials = [write.initial for write in self.writes if write.initial is not None]
        return [read.value for read in self.reads] + initials

    def substitute(self, replacement: Callable[[Value], Value]) -> None:
        self.reads = [folded_read(replacement(value), map_) for value, map_ in self.reads]
        self.writes = [Write(loops, start and replacement(start)) for loops, start in self.writes]

    def can_fail(self) -> bool:
        return self.body.can_fail()

    def is_parallel(self, loop: int) -> bool:
        return all(loop in write.loops for write in self.writes)

    def is_elementwise(self) -> bool:
        return len(self.writes) == 1 and self.writes[0].initial is None

    def is_copy(self) -> bool:
        """Whether it only transposes or broadcasts a tensor."""
        if self.body != COPY or not self.is_elementwise():
            return False
        value, map_ = self.reads[0]
        return map_ is not None and is_plain(map_) and not isinstance(value, Iota)

    def is_contraction(self) -> bool:
        """Whether it sums products of two tensors, as matmuls and convolutions do."""
        if len(self.writes) != 1 or self.writes[0].initial is None or len(self.reads) != 2:
            return False
        return all(read.map for read in self.reads) and self.body.sums_products()


class Assemble(Node):
    """A pad or a concat: disjoint pieces, and `padding` wherever there is none."""

    __slots__ = ("copies", "padding", "pieces")

    def __init__(
        self,
        origin: ir.Operation,
        pieces: list[tuple[Value, Box]],
        padding: Scalar | None,
        result: Result,
        copies: Value | None = None,
    ) -> None:
        super().__init__(origin, [result])
        self.copies = copies  # a piece that is made too early to be made in place
        self.pieces, self.padding = pieces, padding

    def operands(self) -> list[Value]:
        return [value for value, _ in self.pieces]

    def substitute(self, replacement: Callable[[Value], Value]) -> None:
        self.pieces = [(replacement(value), box) for value, box in self.pieces]


class Yield(NamedTuple):
    """How the pieces of a loop make one result: side by side along `axis`, or by accumulating."""

    axis: int | None
    carried: Value | None = None
    initial: Value | None = None


class Loop(Node):
    """Runs `body` for each `counter` below `pieces`. The body reads outer values directly."""

    __slots__ = ("body", "counter", "cut_axes", "pieces", "yields")

    def __init__(
        self,
        origin: ir.Operation,
        counter: Extent,
        pieces: Extent,
        body: Graph,
        yields: list[Yield],
        cut_axes: dict[Value, int | None],
        results: Sequence[Result],
    ) -> None:
        super().__init__(origin, results)
        self.counter, self.pieces, self.body, self.yields = counter, pieces, body, yields
        # For each outer value that is read, the axis if each piece reads only its own part of it.
        self.cut_axes = cut_axes

    def operands(self) -> list[Value]:
        return [*self.cut_axes, *(y.initial for y in self.yields if y.initial is not None)]

    def can_fail(self) -> bool:
        return any(node.can_fail() for node in self.body.nodes)

    def box_of(self, result: Value, axis: int) -> Box:
        """The part of `result` that the current piece makes."""
        size = divided(result.shape[axis], self.pieces)
        return Box.along(result.shape, axis, times(self.counter, size), size)


class Use(NamedTuple):
    node: Node | None  # None for an output of the graph
    value: Value


@dataclass(eq=False)
class Graph:
    """`nodes` is in an order in which they can run. Only a `changed` graph is written back."""

    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    changed: bool = False
    shares_destinations: bool = False
    reads_splat_constants: bool = False
    assembles_in_place: bool = False

    def uses(self) -> dict[Value, list[Use]]:
        """Who reads each result, directly or through views."""
        uses: dict[Value, list[Use]] = {r: [] for node in self.nodes for r in node.results}
        for node in self.nodes:
            for value in node.operands():
                if (found := uses.get(value.base)) is not None:
                    found.append(Use(node, value))
        for value in self.outputs:
            if value.base in uses:
                uses[value.base].append(Use(None, value))
        return uses

    def remove_dead_nodes(self) -> None:
        needed = {value.base for value in self.outputs}
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.results) or node.can_fail():
                kept.append(node)
                needed.update([value.base for value in node.operands()])
        self.nodes = kept[::-1]

    def replace(self, replaced: dict[Value, Value]) -> None:
        """Use the given values in place of these results, also under views."""

        def current(value: Value) -> Value:
            base = value.base
            return rebased(value, base, replaced[base]) if base in replaced else value

        for node in self.nodes:
            if any(value.base in replaced for value in node.operands()):
                node.substitute(current)
        self.outputs = [current(value) for value in self.outputs]


def rebased(value: Value, old: Value, new: Value) -> Value:
    """`value`, which is `old` or a view of it, as that view of `new`."""
    views = views_of(value)
    for view in views[len(views_of(old)) :]:
        new = view.of(new)
    return new


def folded_read(value: Value, map_: Map | None) -> Read:
    if map_ is not None and isinstance(value, Splat) and value.scalar is not None:
        return Read(value.scalar, None)
    return Read(value, map_)


def _read_without_loops(read: Read, loops: list[Index], extents: Shape) -> Read:
    value, old = read
    if old is None:
        return read
    map_ = composed(old, loops)
    if isinstance(value, Iota):
        return Read(value, map_)
    # Once a window has shrunk to a point, linalg wants the axis to be as long as its loop.
    sizes = tuple(
        extents[new] if isinstance(new, int) and not isinstance(before, int) else size
        for before, new, size in zip(old, map_, value.shape, strict=True)
    )
    return Read(sliced(value, Box((0,) * len(sizes), sizes)), map_)


def compute(
    origin: ir.Operation,
    extents: Shape,
    reads: list[Read],
    body: Body,
    writes: list[Write],
    elements: Sequence[Element],
) -> Compute:
    """A `Compute` without loops of extent 1. The maps of `reads` must match their values' axes."""
    if 1 in extents:
        kept = [loop for loop, extent in enumerate(extents) if extent != 1]
        loops: list[Index] = [kept.index(n) if n in kept else ZERO for n in range(len(extents))]
        extents = without_units(extents)
        reads = [_read_without_loops(read, loops, extents) for read in reads]
        writes = [
            Write(tuple([kept.index(loop) for loop in write.loops if loop in kept]), write.initial)
            for write in writes
        ]
    results = [
        Result(tuple([extents[loop] for loop in write.loops]), element)
        for write, element in zip(writes, elements, strict=True)
    ]
    return Compute(origin, extents, reads, body, writes, results)


def plain_value(node: Compute) -> Value | None:
    """What `node` makes, if that takes no work: a splat, or its operand unchanged."""
    if node.body != COPY or not node.is_elementwise():
        return None
    (value, map_), result = node.reads[0], node.results[0]
    if isinstance(value, Scalar):
        return Splat(result.shape, result.element, value)
    unchanged = map_ == node.writes[0].loops and value.shape == result.shape
    return value if unchanged and not isinstance(value, Iota) else None
