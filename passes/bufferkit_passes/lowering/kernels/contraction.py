"""Register tiling for any nest whose body is `out += left * right`.

That covers matrix products and convolutions under any permutation and stride. A tile that hangs
over an edge repeats the last row or vector, and stores the same values there again, so no shape
needs code for remainders. The only scratch memory is one panel on the stack.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

from bufferkit_passes.lowering.kernels.nest import Loop, estimate, merged
from bufferkit_passes.lowering.kernels.target import Target
from bufferkit_passes.lowering.kernels.writer import Size, Writer

PANEL_BYTES = 32 * 1024  # stays in the first-level cache
_STREAMED_BYTES = 384 * 1024  # stays in the second
_WIDEST_SHUFFLE = 4
_MULTIPLIES_IN_FLIGHT = 8
# In cycles of multiplying: what it costs to sum a vector's lanes, and to gather one vector.
_SUM_COST, _GATHER_COST = 10, 80
_OUT = 2


def _tile_shape(rows: Size, columns: Size, widest: int, registers: int) -> tuple[int, int]:
    """The rows and columns of accumulators that waste the least time."""

    def cost(shape: tuple[int, int]) -> tuple[float, int]:
        height, width = shape
        tiles = math.ceil(estimate(rows) / height) * math.ceil(estimate(columns) / width)
        each = max(height * width, _MULTIPLIES_IN_FLIGHT) + (height + width) / 2
        return tiles * each, height * width

    shapes = product(range(1, 9), range(1, widest + 1))
    return min((s for s in shapes if s[0] * s[1] + min(s) + 2 <= registers), key=cost)


def _count(loops: Sequence[Loop]) -> int:
    return math.prod(estimate(loop.extent) for loop in loops)


def _take_longest(loops: list[Loop]) -> Loop:
    if not loops:
        return Loop(1, (0, 0, 0))
    return loops.pop(max(range(len(loops)), key=lambda n: (estimate(loops[n].extent), n)))


class Contraction:
    def __init__(
        self, writer: Writer, buffers: Sequence[str], element: str, size: int, target: Target
    ) -> None:
        self.writer, self.buffers, self.element = writer, buffers, element
        self.size, self.registers = size, target.registers
        self.lanes = target.vector_bytes // size
        self.flat = f"memref<?x{element}>"
        self.vector = self._vector_of(self.lanes)

    def write(self, loops: list[Loop], starts: list[Size]) -> bool:
        """Write the nest, unless its layout suits neither tiling."""
        writer = self.writer
        summed = [loop for loop in loops if loop.steps[_OUT] == 0]
        kept = [loop for loop in loops if loop.steps[_OUT] != 0]
        kept = merged(writer, sorted(kept, key=lambda loop: -estimate(loop.steps[_OUT])))
        summed = merged(writer, sorted(summed, key=lambda loop: -sum(map(estimate, loop.steps))))
        # The loops that move only one input, for each input, and the rest.
        own = [[n for n in kept if n.steps[side] and not n.steps[1 - side]] for side in (0, 1)]
        batch = [loop for loop in kept if loop not in own[0] + own[1]]
        if not summed:
            return False

        panel_cost = dot_cost = math.inf
        packed = next((side for side in (0, 1) if own[side][-1:] == kept[-1:] != []), None)
        if packed is not None and kept[-1].steps[_OUT] == 1:
            width, step = estimate(kept[-1].extent), estimate(kept[-1].steps[packed])
            packing = _GATHER_COST if step > _WIDEST_SHUFFLE else 2 * step
            padding = math.ceil(width / self.lanes) * self.lanes / max(width, 1)
            panel_cost = padding * (1 + packing / max(_count(own[1 - packed]), 1))
        if summed[-1].steps[:2] == (1, 1):
            depth = max(estimate(summed[-1].extent), 1)
            padding = math.ceil(depth / self.lanes) * self.lanes / depth
            dot_cost = padding * (1.1 + _SUM_COST * self.lanes / max(_count(summed), 1))
        if panel_cost == dot_cost == math.inf:
            return False
        with writer.loops(batch, starts) as offsets:
            if packed is not None and panel_cost < dot_cost:
                self._by_panels(packed, own[packed], own[1 - packed], summed, offsets)
            else:
                self._by_dot_products(own, summed, offsets)
        return True

    def _vector_of(self, lanes: int, element: str = "") -> str:
        return f"vector<{lanes}x{element or self.element}>"

    def _zeros(self, lanes: int) -> str:
        return self.writer.let(f"arith.constant dense<0.0> : {self._vector_of(lanes)}")

    def _masked(self, count: Size, lanes: int) -> tuple[str, str]:
        """A mask of the first `count` lanes, and the types of an access under it."""
        mask_type = self._vector_of(lanes, "i1")
        mask = self.writer.let(f"vector.create_mask {self.writer.index(count)} : {mask_type}")
        return mask, f"{mask_type}, {self._vector_of(lanes)}"

    def _place(self, buffer: str, offset: Size) -> str:
        return f"{buffer}[{self.writer.index(offset)}]"

    def _load(self, buffer: str, offset: Size, count: Size, lanes: int = 0) -> str:
        lanes = lanes or self.lanes
        place, vector = self._place(buffer, offset), self._vector_of(lanes)
        if count == lanes:
            return self.writer.let(f"vector.load {place} : {self.flat}, {vector}")
        mask, types = self._masked(count, lanes)
        operands = f"{place}, {mask}, {self._zeros(lanes)}"
        return self.writer.let(f"vector.maskedload {operands} : {self.flat}, {types} into {vector}")

    def _load_strided(self, buffer: str, offset: Size, count: Size, step: Size) -> str:
        writer, lanes = self.writer, self.lanes
        if step == 1:
            return self._load(buffer, offset, count)
        if isinstance(step, int) and 1 < step <= _WIDEST_SHUFFLE:
            span = writer.subtract(writer.multiply(count, step), step - 1)
            wide, wide_type = (
                self._load(buffer, offset, span, lanes * step),
                self._vector_of(lanes * step),
            )
            picks = list(range(0, lanes * step, step))
            return writer.let(f"vector.shuffle {wide}, {wide} {picks} : {wide_type}, {wide_type}")
        indices = self._vector_of(lanes, "index")
        ramp = writer.let(f"arith.constant dense<{list(range(lanes))}> : {indices}")
        stride = writer.let(f"vector.broadcast {writer.index(step)} : index to {indices}")
        distances = writer.let(f"arith.muli {ramp}, {stride} : {indices}")
        mask, types = self._masked(count, lanes)
        operands = f"{self._place(buffer, offset)}[{distances}], {mask}, {self._zeros(lanes)}"
        return writer.let(
            f"vector.gather {operands} : {self.flat}, {indices}, {types} into {self.vector}"
        )

    def _store(self, value: str, buffer: str, offset: Size, count: Size) -> None:
        place = self._place(buffer, offset)
        if count == self.lanes:
            self.writer.emit(f"vector.store {value}, {place} : {self.flat}, {self.vector}")
        else:
            mask, types = self._masked(count, self.lanes)
            self.writer.emit(f"vector.maskedstore {place}, {mask}, {value} : {self.flat}, {types}")

    def _scalar(self, buffer: str, offset: Size) -> str:
        return self.writer.let(f"memref.load {self._place(buffer, offset)} : {self.flat}")

    def _multiply_add(self, left: str, right: str, total: str) -> str:
        return self.writer.let(f"vector.fma {left}, {right}, {total} : {self.vector}")

    def _members(self, first: Size, count: int, extent: Size) -> list[Size]:
        """The positions in a tile, with those past the edge moved onto it."""
        positions = [self.writer.add(first, n) for n in range(count)]
        if isinstance(extent, int) and extent % count == 0:
            return positions
        last = self.writer.subtract(extent, 1)
        return [positions[0], *(self.writer.minimum(n, last) for n in positions[1:])]

    def _part(self, first: Size, count: int, extent: Size) -> Size:
        """How much of a piece of `count` lies within `extent`."""
        if isinstance(extent, int) and extent % count == 0:
            return count
        return self.writer.minimum(self.writer.subtract(extent, first), count)

    def _by_panels(
        self, packed: int, columns: list[Loop], rows: list[Loop], summed: list[Loop], at: list[Size]
    ) -> None:
        """Vectors run along the output. One input is copied to a panel, the other broadcast."""
        writer, lanes, spread = self.writer, self.lanes, 1 - packed
        along, row = columns.pop(), _take_longest(rows)
        pieces = writer.quotient(writer.add(along.extent, lanes - 1), lanes)
        vectors = pieces
        for loop in columns:
            vectors = writer.multiply(vectors, loop.extent)
        height, width = _tile_shape(row.extent, vectors, 4, self.registers)

        # The innermost sums that fit the panel lie in it whole, and the next is cut into blocks.
        summed.sort(key=lambda loop: -estimate(loop.steps[spread]))
        room, pitch = PANEL_BYTES // self.size, width * lanes
        whole: list[Loop] = []
        while (
            len(summed) > 1
            and isinstance(extent := summed[-1].extent, int)
            and 0 < extent * pitch <= room
        ):
            steps = summed.pop().steps
            whole.insert(0, Loop(extent, (steps[packed], steps[spread], pitch)))
            pitch *= extent
        cut, block = summed.pop(), room // pitch
        if isinstance(cut.extent, int) and cut.extent:
            block = math.ceil(cut.extent / math.ceil(cut.extent / block))
        panel = self._panel(room)

        with writer.loop(vectors, width) as first_vector:
            slots = []  # for each vector of the tile: the operands' offsets, and the lanes in use
            for number in self._members(first_vector, width, vectors):
                start = writer.multiply(writer.remainder(number, pieces), lanes)
                offsets = writer.advanced((0, 0, 0), along.steps, start)
                number = writer.quotient(number, pieces)
                for loop in reversed(columns):
                    offsets = writer.advanced(
                        offsets, loop.steps, writer.remainder(number, loop.extent)
                    )
                    number = writer.quotient(number, loop.extent)
                slots.append((offsets, self._part(start, lanes, along.extent)))
            with writer.loops(summed, at) as outer, writer.loop(cut.extent, block) as first_sum:
                base = writer.advanced(outer, cut.steps, first_sum)
                depth = self._part(first_sum, block, cut.extent)
                inside = [Loop(depth, (cut.steps[packed], cut.steps[spread], pitch)), *whole]
                with writer.loops(inside, (base[packed], 0, 0)) as (source, _, place):
                    for n, (offsets, count) in enumerate(slots):
                        start = writer.add(source, offsets[packed])
                        value = self._load_strided(
                            self.buffers[packed], start, count, along.steps[packed]
                        )
                        self._store(value, panel, writer.add(place, n * lanes), lanes)
                inside = merged(writer, [Loop(extent, steps[1:]) for extent, steps in inside])
                with writer.loops(rows, base) as corner, writer.loop(row.extent, height) as top:
                    starts = [
                        writer.advanced(corner, row.steps, n)
                        for n in self._members(top, height, row.extent)
                    ]
                    tile = [
                        (writer.add(start[_OUT], offsets[_OUT]), count)
                        for start in starts
                        for offsets, count in slots
                    ]
                    self._multiply_panel(panel, spread, [s[spread] for s in starts], tile, inside)

    def _panel(self, elements: int) -> str:
        fixed = f"memref<{elements}x{self.element}>"
        # A stack buffer within a loop would grow the stack on every trip.
        self.writer.at_entry(f"%panel = memref.alloca() {{alignment = 64}} : {fixed}")
        return self.writer.let(f"memref.cast %panel : {fixed} to {self.flat}")

    def _multiply_panel(
        self,
        panel: str,
        spread: int,
        rows: list[Size],
        tile: list[tuple[Size, Size]],
        loops: list[Loop],
    ) -> None:
        writer, lanes, out = self.writer, self.lanes, self.buffers[_OUT]

        def update(offsets: Sequence[Size], totals: list[str]) -> list[str]:
            places = (writer.add(offsets[1], n * lanes) for n in range(len(tile) // len(rows)))
            vectors = [self._load(panel, place, lanes) for place in places]
            result: list[str] = []
            for row in rows:
                scalar = self._scalar(self.buffers[spread], writer.add(row, offsets[0]))
                wide = writer.let(f"vector.broadcast {scalar} : {self.element} to {self.vector}")
                for vector in vectors:
                    result.append(self._multiply_add(wide, vector, totals[len(result)]))
            return result

        totals = [self._load(out, offset, count) for offset, count in tile]
        totals = writer.fold(loops, (0, 0), totals, self.vector, update)
        for total, (offset, count) in zip(totals, tile, strict=True):
            self._store(total, out, offset, count)

    def _by_dot_products(self, own: list[list[Loop]], summed: list[Loop], at: list[Size]) -> None:
        """Vectors run along the sum, where both inputs are contiguous, so nothing is copied."""
        writer = self.writer
        streamed = int(_count(own[1]) < _count(own[0]))
        row, column = _take_longest(own[streamed]), _take_longest(own[1 - streamed])
        width, height = _tile_shape(column.extent, row.extent, 4, self.registers)
        block = max(_STREAMED_BYTES // (max(_count(summed), 1) * self.size * height), 1) * height
        with writer.loops(own[0] + own[1], at) as corner, writer.loop(row.extent, block) as first:
            end = writer.add(first, self._part(first, block, row.extent))
            with writer.loop(column.extent, width) as left, writer.loop(end, height, first) as top:
                members = {
                    streamed: (row, self._members(top, height, row.extent)),
                    1 - streamed: (column, self._members(left, width, column.extent)),
                }
                sides = [
                    [
                        writer.advanced((0, 0, 0), members[side][0].steps, n)
                        for n in members[side][1]
                    ]
                    for side in (0, 1)
                ]
                self._dot_products(sides, summed, corner)

    def _dot_products(
        self, sides: list[list[list[Size]]], summed: list[Loop], at: list[Size]
    ) -> None:
        writer, lanes, out = self.writer, self.lanes, self.buffers[_OUT]
        *outer, along = summed
        full, rest = writer.quotient(along.extent, lanes), writer.remainder(along.extent, lanes)

        def update(offsets: Sequence[Size], totals: list[str], count: Size = lanes) -> list[str]:
            vectors = [
                [self._load(self.buffers[n], writer.add(offsets[n], s[n]), count) for s in sides[n]]
                for n in (0, 1)
            ]
            pairs = zip(product(*vectors), totals, strict=True)
            return [self._multiply_add(left, right, total) for (left, right), total in pairs]

        def sweep(offsets: Sequence[Size], totals: list[str]) -> list[str]:
            steps = (lanes, lanes, 0)
            totals = writer.fold([(full, steps)], offsets, totals, self.vector, update)
            return update(writer.advanced(offsets, steps, full), totals, rest) if rest else totals

        places = [writer.add(at[_OUT], writer.add(a[_OUT], b[_OUT])) for a, b in product(*sides)]
        totals = writer.fold(outer, at, [self._zeros(lanes)] * len(places), self.vector, sweep)
        before = [self._scalar(out, place) for place in places]
        for place, total, old in zip(places, totals, before, strict=True):
            new = writer.let(
                f"vector.reduction <add>, {total}, {old} fastmath<reassoc> "
                f": {self.vector} into {self.element}"
            )
            writer.emit(f"memref.store {new}, {self._place(out, place)} : {self.flat}")
