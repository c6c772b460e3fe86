"""A `linalg.generic` as loops that each move every operand by a fixed number of elements.

In this form layouts, permutations, broadcasts and sliding windows all look alike.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bufferkit_passes.lowering.indexing import Subscript, extent_sources
from bufferkit_passes.lowering.kernels.writer import Size, Writer

LARGE = 1024  # what a size counts as when only the run will tell


class Layout(NamedTuple):
    sizes: Sequence[Size]
    strides: Sequence[Size]


class Loop(NamedTuple):
    extent: Size
    steps: tuple[Size, ...]  # one for each operand


def estimate(size: Size) -> int:
    return abs(size) if isinstance(size, int) else LARGE


def loops_of(
    writer: Writer,
    operands: list[list[Subscript]],
    layouts: Sequence[Layout],
    counted: Collection[int],
) -> tuple[list[Loop], list[Size]]:
    """The loops that run more than once, and each operand's first offset.

    Each loop in `counted` becomes a further operand, whose offset is that loop's counter.
    """

    def offset(number: int, coefficients: list[int]) -> Size:
        total: Size = 0
        for coefficient, stride in zip(coefficients, layouts[number].strides, strict=True):
            total = writer.add(total, writer.multiply(coefficient, stride))
        return total

    loops = []
    for loop, (source, axis) in sorted(extent_sources(operands).items()):
        if (extent := layouts[source].sizes[axis]) != 1:
            steps = [
                offset(number, [(subscript.steps or {}).get(loop, 0) for subscript in axes])
                for number, axes in enumerate(operands)
            ]
            loops.append(Loop(extent, (*steps, *(int(loop == each) for each in counted))))
    starts = [offset(n, [subscript.start for subscript in axes]) for n, axes in enumerate(operands)]
    return loops, starts + [0] * len(counted)


def merged(writer: Writer, loops: Sequence[Loop]) -> list[Loop]:
    """Join each loop with the next where it only carries on from the end of that one."""
    result: list[Loop] = []
    for inner in loops:
        if result and all(
            outer == _known_product(step, inner.extent)
            for outer, step in zip(result[-1].steps, inner.steps, strict=True)
        ):
            inner = Loop(writer.multiply(result.pop().extent, inner.extent), inner.steps)
        result.append(inner)
    return result


def _known_product(step: Size, extent: Size) -> Size | None:
    if step in (0, 1):
        return extent if step else 0
    return step * extent if isinstance(step, int) and isinstance(extent, int) else None


def by_locality(loops: Sequence[Loop], weights: Sequence[int], outputs: range) -> list[Loop]:
    """The loops with the shortest steps innermost. `weights` says how much each operand counts.

    Loops that revisit an output keep their order, since the body need not be commutative.
    """

    def distance(loop: Loop) -> int:
        return sum(w * estimate(step) for w, step in zip(weights, loop.steps, strict=False))

    def revisits(loop: Loop) -> bool:
        return any(loop.steps[number] == 0 for number in outputs)

    in_order = filter(revisits, loops)
    ranked = sorted(loops, key=distance, reverse=True)
    return [next(in_order) if revisits(loop) else loop for loop in ranked]
