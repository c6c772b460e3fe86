"""Writes the text of a function body, folding the index arithmetic that is known already."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

Size = int | str  # a number, or the name of an index value


class Writer:
    def __init__(self) -> None:
        self.longest_unrolled = 8
        self._numbers: dict[str, int] = {}
        self._entry: list[str] = []
        self._lines: list[str] = []

    def text(self, largest_constant: float = math.inf) -> tuple[str, dict[str, int]]:
        """The body, and the larger numbers in it, which it leaves to be defined by name."""
        sizes = {name: n for name, n in self._numbers.items() if n > largest_constant}
        constants = (
            f"{name} = arith.constant {n} : index"
            for name, n in self._numbers.items()
            if name not in sizes
        )
        return "\n".join([*constants, *self._entry, *self._lines]), sizes

    def at_entry(self, line: str) -> None:
        self._entry.append(line)

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def let(self, expression: str) -> str:
        name = f"%v{len(self._lines)}"
        self.emit(f"{name} = {expression}")
        return name

    def index(self, size: Size) -> str:
        if isinstance(size, str):
            return size
        self._numbers[name := f"%n{len(self._numbers)}"] = size
        return name

    def fixed(self, number: int) -> Size:
        """A number that stays a constant of the code, however large."""
        return number and self.let(f"arith.constant {number} : index")

    def _binary(self, op: str, fold: Callable[[int, int], int], left: Size, right: Size) -> Size:
        if isinstance(left, int) and isinstance(right, int):
            return fold(left, right)
        return self.let(f"arith.{op} {self.index(left)}, {self.index(right)} : index")

    def add(self, left: Size, right: Size) -> Size:
        if 0 in (left, right):
            return left or right
        return self._binary("addi", operator.add, left, right)

    def subtract(self, left: Size, right: Size) -> Size:
        return left if right == 0 else self._binary("subi", operator.sub, left, right)

    def multiply(self, left: Size, right: Size) -> Size:
        if 0 in (left, right):
            return 0
        if 1 in (left, right):
            return right if left == 1 else left
        return self._binary("muli", operator.mul, left, right)

    def minimum(self, left: Size, right: Size) -> Size:
        return self._binary("minsi", min, left, right)

    def quotient(self, left: Size, right: Size) -> Size:
        return left if right == 1 else self._binary("divui", operator.floordiv, left, right)

    def remainder(self, left: Size, right: Size) -> Size:
        return 0 if right == 1 else self._binary("remui", operator.mod, left, right)

    def advanced(self, offsets: Sequence[Size], steps: Sequence[Size], count: Size) -> list[Size]:
        """Each offset after `count` of its steps."""
        pairs = zip(offsets, steps, strict=True)
        return [self.add(offset, self.multiply(step, count)) for offset, step in pairs]

    def _hints(self, extent: Size) -> str:
        """Unrolling any but the shortest loops costs LLVM much time and gains the kernel little."""
        if isinstance(extent, int) and extent <= self.longest_unrolled:
            return ""
        return " {loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}"

    @contextmanager
    def loop(self, end: Size, step: int = 1, start: Size = 0) -> Iterator[Size]:
        """Yields the counter. A loop known to run once is left out."""
        if isinstance(end, int) and isinstance(start, int) and 0 < end - start <= step:
            yield start
            return
        counter = f"%i{len(self._lines)}"
        bounds = f"{self.index(start)} to {self.index(end)} step {self.index(step)}"
        self.emit(f"scf.for {counter} = {bounds} {{")
        yield counter
        self.emit("}" + self._hints(end))

    @contextmanager
    def loops(
        self, loops: Sequence[tuple[Size, Sequence[Size]]], offsets: Sequence[Size]
    ) -> Iterator[list[Size]]:
        """A nest of loops, each an extent and a step per offset. Yields the inner offsets."""
        with ExitStack() as nest:
            for extent, steps in loops:
                offsets = self.advanced(offsets, steps, nest.enter_context(self.loop(extent)))
            yield list(offsets)

    def fold(
        self,
        loops: Sequence[tuple[Size, Sequence[Size]]],
        offsets: Sequence[Size],
        values: list[str],
        value_type: str,
        update: Callable[[Sequence[Size], list[str]], list[str]],
    ) -> list[str]:
        """Like `loops`, but carries `values` through `update`, and returns their last state."""
        types = ", ".join([value_type] * len(values))
        opened = []
        for extent, steps in loops:
            name = f"%f{len(self._lines)}"
            carried = [f"{name}_{n}" for n in range(len(values))]
            initial = ", ".join(f"{a} = {b}" for a, b in zip(carried, values, strict=True))
            bounds = f"{self.index(0)} to {self.index(extent)} step {self.index(1)}"
            self.emit(
                f"{name}:{len(values)} = scf.for {name}_i = {bounds} "
                f"iter_args({initial}) -> ({types}) {{"
            )
            offsets, values = self.advanced(offsets, steps, f"{name}_i"), carried
            opened.append((name, self._hints(extent)))
        values = update(offsets, values)
        for name, hints in reversed(opened):
            self.emit(f"scf.yield {', '.join(values)} : {types} }}{hints}")
            values = [f"{name}#{n}" for n in range(len(values))]
        return values
