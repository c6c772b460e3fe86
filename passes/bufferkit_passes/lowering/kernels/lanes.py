"""Writes vector operations on flat buffers. An access may use only its first `count` lanes."""

from __future__ import annotations

from bufferkit_passes.lowering.kernels.writer import Size, Writer

WIDEST_SHUFFLE = 4  # A longer stride is gathered.


class Lanes:
    def __init__(self, writer: Writer, element: str, width: int) -> None:
        self._writer, self.element, self.width = writer, element, width
        self.flat, self.type = f"memref<?x{element}>", f"vector<{width}x{element}>"

    def resized(self, width: int) -> Lanes:
        return Lanes(self._writer, self.element, width)

    def zeros(self) -> str:
        return self._writer.let(f"arith.constant dense<0.0> : {self.type}")

    def scratch(self, name: str, elements: int) -> str:
        fixed = f"memref<{elements}x{self.element}>"
        # A stack buffer within a loop would grow the stack on every trip.
        self._writer.at_entry(f"%{name} = memref.alloca() {{alignment = 64}} : {fixed}")
        return self._writer.let(f"memref.cast %{name} : {fixed} to {self.flat}")

    def _place(self, buffer: str, offset: Size) -> str:
        return f"{buffer}[{self._writer.index(offset)}]"

    def _mask(self, count: Size) -> tuple[str, str]:
        """The mask, and the types of an access under it."""
        mask_type = f"vector<{self.width}xi1>"
        mask = self._writer.let(f"vector.create_mask {self._writer.index(count)} : {mask_type}")
        return mask, f"{mask_type}, {self.type}"

    def load(self, buffer: str, offset: Size, count: Size | None = None) -> str:
        let, place = self._writer.let, self._place(buffer, offset)
        if count is None or count == self.width:
            return let(f"vector.load {place} : {self.flat}, {self.type}")
        mask, types = self._mask(count)
        operands = f"{place}, {mask}, {self.zeros()}"
        return let(f"vector.maskedload {operands} : {self.flat}, {types} into {self.type}")

    def load_strided(self, buffer: str, offset: Size, count: Size, step: Size) -> str:
        writer = self._writer
        if step == 1:
            return self.load(buffer, offset, count)
        if isinstance(step, int) and 1 < step <= WIDEST_SHUFFLE:
            wide = self.resized(self.width * step)
            span = wide.load(
                buffer, offset, writer.subtract(writer.multiply(count, step), step - 1)
            )
            picks = list(range(0, wide.width, step))
            return writer.let(f"vector.shuffle {span}, {span} {picks} : {wide.type}, {wide.type}")
        indices = f"vector<{self.width}xindex>"
        ramp = writer.let(f"arith.constant dense<{list(range(self.width))}> : {indices}")
        stride = writer.let(f"vector.broadcast {writer.index(step)} : index to {indices}")
        distances = writer.let(f"arith.muli {ramp}, {stride} : {indices}")
        mask, types = self._mask(count)
        operands = f"{self._place(buffer, offset)}[{distances}], {mask}, {self.zeros()}"
        return writer.let(
            f"vector.gather {operands} : {self.flat}, {indices}, {types} into {self.type}"
        )

    def store(self, value: str, buffer: str, offset: Size, count: Size | None = None) -> None:
        place = self._place(buffer, offset)
        if count is None or count == self.width:
            self._writer.emit(f"vector.store {value}, {place} : {self.flat}, {self.type}")
        else:
            mask, types = self._mask(count)
            self._writer.emit(f"vector.maskedstore {place}, {mask}, {value} : {self.flat}, {types}")

    def _scalar(self, buffer: str, offset: Size) -> str:
        return self._writer.let(f"memref.load {self._place(buffer, offset)} : {self.flat}")

    def broadcast(self, buffer: str, offset: Size) -> str:
        scalar = self._scalar(buffer, offset)
        return self._writer.let(f"vector.broadcast {scalar} : {self.element} to {self.type}")

    def add(self, left: str, right: str) -> str:
        return self._writer.let(f"arith.addf {left}, {right} : {self.type}")

    def multiply_add(self, left: str, right: str, total: str) -> str:
        return self._writer.let(f"vector.fma {left}, {right}, {total} : {self.type}")

    def sum_each(self, vectors: list[str]) -> list[str]:
        """Vectors whose lanes are, in order, the sums of the lanes of each of `vectors`."""
        for _ in range(self.width.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [
                self.add(self._alternate(a, b, 0), self._alternate(a, b, 1)) for a, b in pairs
            ]
        return vectors

    def _alternate(self, first: str, second: str, start: int) -> str:
        picks = list(range(start, 2 * self.width, 2))
        return self._writer.let(
            f"vector.shuffle {first}, {second} {picks} : {self.type}, {self.type}"
        )

    def add_element(self, source: str, source_offset: Size, buffer: str, offset: Size) -> None:
        operands = f"{self._scalar(buffer, offset)}, {self._scalar(source, source_offset)}"
        total = self._writer.let(f"arith.addf {operands} : {self.element}")
        self._writer.emit(f"memref.store {total}, {self._place(buffer, offset)} : {self.flat}")
