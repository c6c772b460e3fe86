"""Register tiling for any nest whose body is `out += left * right`.

That covers matrix products and convolutions under any permutation and stride. A tile that hangs
over an edge repeats the last row or vector, so no shape needs code for remainders. The only scratch
memory is one panel and one tile, on the stack.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from bufferkit_passes.lowering.kernels.lanes import WIDEST_SHUFFLE, Lanes
from bufferkit_passes.lowering.kernels.nest import Loop, estimate, merged
from bufferkit_passes.lowering.kernels.target import Target
from bufferkit_passes.lowering.kernels.writer import Size, Writer

_PANEL_BYTES = 32 * 1024  # stays in the first-level cache
_STREAMED_BYTES = 384 * 1024  # stays in the second
_TALLEST_TILE, _WIDEST_TILE = 8, 4
_MULTIPLIES_IN_FLIGHT = 8
# In vector multiplications: what it costs to sum a vector's lanes, to copy one, and to gather one.
_SUM_COST, _COPY_COST, _GATHER_COST = 6, 3, 80
_OUT = 2
_ORIGIN = (0, 0, 0)


class _Piece(NamedTuple):
    """A run of outputs that fills a vector, or half of one."""

    offsets: list[Size]
    length: Size


def _tile_shape(rows: Size, columns: Size, registers: int) -> tuple[int, int]:
    """The rows and columns of accumulators that waste the least time."""

    def cost(shape: tuple[int, int]) -> tuple[float, int]:
        height, width = shape
        tiles = math.ceil(estimate(rows) / height) * math.ceil(estimate(columns) / width)
        each = max(height * width, _MULTIPLIES_IN_FLIGHT) + (height + width) / 2
        return tiles * each, height * width

    shapes = product(range(1, _TALLEST_TILE + 1), range(1, _WIDEST_TILE + 1))
    return min((s for s in shapes if s[0] * s[1] + min(s) + 2 <= registers), key=cost)


def _count(loops: Sequence[Loop]) -> int:
    return max(math.prod(estimate(loop.extent) for loop in loops), 1)


def _padding(extent: Size, lanes: int) -> float:
    return math.ceil(estimate(extent) / lanes) * lanes / max(estimate(extent), 1)


def _take_longest(loops: list[Loop]) -> Loop:
    if not loops:
        return Loop(1, _ORIGIN)
    return loops.pop(max(range(len(loops)), key=lambda n: (estimate(loops[n].extent), n)))


class Contraction:
    def __init__(
        self, writer: Writer, buffers: Sequence[str], element: str, size: int, target: Target
    ) -> None:
        self.writer, self.buffers = writer, buffers
        self.size, self.registers = size, target.registers
        self.lanes = Lanes(writer, element, target.vector_bytes // size)

    def write(self, loops: list[Loop], starts: list[Size]) -> bool:
        """Write the nest, unless its layout suits neither tiling."""
        writer, width = self.writer, self.lanes.width
        summed = [loop for loop in loops if loop.steps[_OUT] == 0]
        kept = [loop for loop in loops if loop.steps[_OUT] != 0]
        if not summed:
            return False
        kept = merged(writer, sorted(kept, key=lambda loop: -estimate(loop.steps[_OUT])))
        summed = merged(writer, sorted(summed, key=lambda loop: -sum(map(estimate, loop.steps))))
        # The loops that move only one input, for each input, and the rest.
        own = [[n for n in kept if n.steps[side] and not n.steps[1 - side]] for side in (0, 1)]
        batch = [loop for loop in kept if loop not in own[0] + own[1]]

        # Each way to tile: its relative cost, the input to pack, and the lanes of a piece.
        ways: list[tuple[float, int, int]] = []
        for side in (0, 1):
            if own[side] and own[side][-1] == kept[-1] and kept[-1].steps[_OUT] == 1:
                step = estimate(kept[-1].steps[side])
                for piece in {width, max(width // 2, min(width, 4))}:
                    copying = _COPY_COST * step * width / piece
                    packing = _GATHER_COST if step > WIDEST_SHUFFLE else copying
                    cost = 1 + (packing / _count(own[1 - side]))
                    cost += 4 * _COPY_COST * (width / piece - 1) / min(_count(summed), 128)
                    ways.append((_padding(kept[-1].extent, piece) * cost, side, piece))
        if summed[-1].steps[:2] == (1, 1):
            cost = 1.1 + _SUM_COST * width / _count(summed)
            ways.append((_padding(summed[-1].extent, width) * cost, 0, 0))
        if not ways:
            return False
        _, side, piece = min(ways)
        writer.longest_unrolled = 0  # The tile is unrolled already.
        with writer.loops(batch, starts) as at:
            if piece:
                self._by_panels(side, self.lanes.resized(piece), own, summed, at)
            else:
                self._by_dot_products(own, summed, at)
        return True

    def _members(self, first: Size, count: int, extent: Size) -> list[Size]:
        """The positions in a tile, with those past the edge moved onto it."""
        positions = [self.writer.add(first, n) for n in range(count)]
        if isinstance(extent, int) and extent % count == 0:
            return positions
        last = self.writer.subtract(extent, 1)
        return [positions[0], *(self.writer.minimum(n, last) for n in positions[1:])]

    def _part(self, first: Size, count: int, extent: Size) -> Size:
        """How much of a stretch of `count` lies within `extent`."""
        if isinstance(extent, int) and extent % count == 0:
            return count
        return self.writer.minimum(self.writer.subtract(extent, first), count)

    def _spilled(self, totals: list[str]) -> str:
        """From memory a loop can add the totals to the output, in far less code."""
        tile = self.lanes.scratch("tile", len(totals) * self.lanes.width)
        for number, total in enumerate(totals):
            self.lanes.store(total, tile, self.writer.fixed(number * self.lanes.width))
        return tile

    def _piece(self, number: Size, columns: list[Loop], per_run: Size, width: int) -> _Piece:
        writer, (*outer, along) = self.writer, columns
        start = writer.multiply(writer.remainder(number, per_run), width)
        offsets = writer.advanced(_ORIGIN, along.steps, start)
        number = writer.quotient(number, per_run)
        for loop in reversed(outer):
            offsets = writer.advanced(offsets, loop.steps, writer.remainder(number, loop.extent))
            number = writer.quotient(number, loop.extent)
        return _Piece(offsets, self._part(start, width, along.extent))

    def _split_sums(self, summed: list[Loop], packed: int, pitch: int) -> tuple[list[Loop], int]:
        """Take from `summed` the loops that lie in the panel, stepping the inputs and the panel.

        The first is cut into blocks of the size returned, and the others fit whole.
        """
        room, inside = _PANEL_BYTES // self.size, list[Loop]()
        summed.sort(key=lambda loop: -estimate(loop.steps[1 - packed]))
        while True:
            extent, steps = summed.pop()
            inside.insert(0, Loop(extent, (steps[0], steps[1], pitch)))
            if not isinstance(extent, int) or not extent:
                return inside, room // pitch
            if not summed or extent * pitch > room:
                return inside, math.ceil(extent / math.ceil(extent / (room // pitch)))
            pitch *= extent

    def _by_panels(
        self, packed: int, part: Lanes, own: list[list[Loop]], summed: list[Loop], at: list[Size]
    ) -> None:
        """Vectors run along the output. One input is copied to a panel, the other broadcast."""
        writer, lanes, spread = self.writer, self.lanes, 1 - packed
        columns, rows = own[packed], own[spread]
        along, row = columns[-1], _take_longest(rows)
        total = per_run = writer.quotient(writer.add(along.extent, part.width - 1), part.width)
        for loop in columns[:-1]:
            total = writer.multiply(total, loop.extent)
        per_vector = lanes.width // part.width
        height, width = _tile_shape(row.extent, -(-estimate(total) // per_vector), self.registers)
        (cut, *whole), block = self._split_sums(summed, packed, width * lanes.width)
        panel = lanes.scratch("panel", _PANEL_BYTES // self.size)

        with writer.loop(total, width * per_vector) as first_piece:
            numbers = self._members(first_piece, width * per_vector, total)
            pieces = [self._piece(number, columns, per_run, part.width) for number in numbers]
            with writer.loops(summed, at) as outer, writer.loop(cut.extent, block) as first_sum:
                base = writer.advanced(outer, (*cut.steps[:2], 0), first_sum)
                inside = [cut._replace(extent=self._part(first_sum, block, cut.extent)), *whole]
                with writer.loops(inside, (*base[:2], 0)) as offsets:
                    for number, piece in enumerate(pieces):
                        source = writer.add(offsets[packed], piece.offsets[packed])
                        value = part.load_strided(
                            self.buffers[packed], source, piece.length, along.steps[packed]
                        )
                        part.store(
                            value, panel, writer.add(offsets[2], writer.fixed(number * part.width))
                        )
                inside = merged(writer, [Loop(n, (steps[spread], steps[2])) for n, steps in inside])
                with writer.loops(rows, base) as corner, writer.loop(row.extent, height) as top:
                    members = self._members(top, height, row.extent)
                    starts = [writer.advanced(corner, row.steps, member) for member in members]
                    tile = self._multiply(panel, width, spread, starts, inside)
                    lines = (
                        self._part(top, height, row.extent),
                        (row.steps[_OUT], width * lanes.width),
                    )
                    with writer.loops([lines], (starts[0][_OUT], 0)) as (out, place):
                        self._add_line(part, pieces, tile, place, out)

    def _multiply(
        self, panel: str, width: int, spread: int, rows: list[list[Size]], loops: list[Loop]
    ) -> str:
        writer, lanes = self.writer, self.lanes

        def update(offsets: Sequence[Size], totals: list[str]) -> list[str]:
            places = (writer.add(offsets[1], writer.fixed(n * lanes.width)) for n in range(width))
            vectors = [lanes.load(panel, place) for place in places]
            result: list[str] = []
            for row in rows:
                scalar = lanes.broadcast(self.buffers[spread], writer.add(row[spread], offsets[0]))
                for vector in vectors:
                    result.append(lanes.multiply_add(scalar, vector, totals[len(result)]))
            return result

        zeros = [lanes.zeros()] * (len(rows) * width)
        return self._spilled(writer.fold(loops, (0, 0), zeros, lanes.type, update))

    def _add_line(
        self, part: Lanes, pieces: list[_Piece], tile: str, place: Size, at: Size
    ) -> None:
        """All are read before any is written, so that a repeated piece is added only once."""
        writer, out = self.writer, self.buffers[_OUT]
        targets = [(writer.add(at, piece.offsets[_OUT]), piece.length) for piece in pieces]
        sums = [
            part.add(
                part.load(out, *target),
                part.load(tile, writer.add(place, writer.fixed(n * part.width))),
            )
            for n, target in enumerate(targets)
        ]
        for value, target in zip(sums, targets, strict=True):
            part.store(value, out, *target)

    def _by_dot_products(self, own: list[list[Loop]], summed: list[Loop], at: list[Size]) -> None:
        """Vectors run along the sum, where both inputs are contiguous, so nothing is copied."""
        writer, lanes = self.writer, self.lanes
        streamed = int(_count(own[1]) < _count(own[0]))
        row, column = _take_longest(own[streamed]), _take_longest(own[1 - streamed])
        width, height = _tile_shape(column.extent, row.extent, self.registers)
        block = max(_STREAMED_BYTES // (_count(summed) * self.size * height), 1) * height
        with writer.loops(own[0] + own[1], at) as corner, writer.loop(row.extent, block) as first:
            end = writer.add(first, self._part(first, block, row.extent))
            with writer.loop(column.extent, width) as left, writer.loop(end, height, first) as top:
                sides = [
                    (
                        side,
                        [
                            writer.multiply(n, loop.steps[side])
                            for n in self._members(start, count, loop.extent)
                        ],
                    )
                    for side, loop, start, count in (
                        (1 - streamed, column, left, width),
                        (streamed, row, top, height),
                    )
                ]
                tile = self._dot_products(sides, summed, corner)
                start = writer.advanced(writer.advanced(corner, row.steps, top), column.steps, left)
                cells = [
                    (self._part(top, height, row.extent), (row.steps[_OUT], 1)),
                    (
                        self._part(left, width, column.extent),
                        (column.steps[_OUT], height),
                    ),
                ]
                with writer.loops(cells, (start[_OUT], 0)) as (out, place):
                    lanes.add_element(tile, place, self.buffers[_OUT], out)

    def _dot_products(
        self, sides: list[tuple[int, list[Size]]], summed: list[Loop], at: list[Size]
    ) -> str:
        writer, lanes, (*outer, along) = self.writer, self.lanes, summed
        full = writer.quotient(along.extent, lanes.width)
        rest = writer.remainder(along.extent, lanes.width)

        def update(
            offsets: Sequence[Size], totals: list[str], count: Size | None = None
        ) -> list[str]:
            vectors = [
                [lanes.load(self.buffers[side], writer.add(offsets[side], n), count) for n in lines]
                for side, lines in sides
            ]
            pairs = zip(product(*vectors), totals, strict=True)
            return [lanes.multiply_add(left, right, total) for (left, right), total in pairs]

        def sweep(offsets: Sequence[Size], totals: list[str]) -> list[str]:
            steps = (lanes.width, lanes.width, 0)
            totals = writer.fold([(full, steps)], offsets, totals, lanes.type, update)
            return update(writer.advanced(offsets, steps, full), totals, rest) if rest else totals

        zeros = [lanes.zeros()] * math.prod(len(lines) for _, lines in sides)
        return self._spilled(lanes.sum_each(writer.fold(outer, at, zeros, lanes.type, sweep)))
