"""Quick packings of one pool. Each function yields valid packings; the caller keeps the best."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from typing import Any

from bufferkit_passes.packing.first_fit import first_fit, is_sparse
from bufferkit_passes.packing.problem import Offsets, Problem

# Below this many buffers, first fit is done before NumPy has warmed up.
_FEW = 40


def _by_falling(problem: Problem, key: Callable[[int], Any]) -> list[int]:
    return sorted(range(problem.count), key=key, reverse=True)


def _size_order(problem: Problem) -> list[int]:
    return _by_falling(problem, lambda i: (problem.sizes[i], problem.degrees[i]))


def greedy_by_size(problem: Problem) -> Iterator[Offsets]:
    yield first_fit(problem, _size_order(problem))


def greedy_by_conflicts(problem: Problem) -> Iterator[Offsets]:
    yield first_fit(problem, _by_falling(problem, lambda i: (problem.degrees[i], problem.sizes[i])))


def hill_climb(problem: Problem, start: Offsets | None = None) -> Iterator[Offsets]:
    """Move a buffer that ends highest earlier in first fit's order; keep what is no worse."""
    draw = random.Random(0)
    sizes = problem.sizes
    order = sorted(range(problem.count), key=start.__getitem__) if start else _size_order(problem)
    offsets = first_fit(problem, order)
    yield offsets
    for _ in range(min(500, 60_000 // problem.count)):
        height = problem.height(offsets)
        highest = [at for at, i in enumerate(order) if offsets[i] + sizes[i] == height]
        changed, at = order.copy(), draw.choice(highest)
        changed.insert(draw.randint(0, at), changed.pop(at))
        if draw.random() < 0.5:
            changed.insert(draw.randint(0, at), changed.pop(draw.randint(0, at)))
        yield (trial := first_fit(problem, changed))
        if problem.height(trial) <= height:
            order, offsets = changed, trial


def _first_packings(problem: Problem) -> Iterator[Offsets]:
    sizes = problem.sizes
    if problem.count <= _FEW:
        yield first_fit(problem, _by_falling(problem, sizes.__getitem__))
    widths = [sum(end - first for first, end in spans) for spans in problem.spans]
    areas = [width * size for width, size in zip(widths, sizes, strict=True)]
    at_peak = set(problem.peak[0])
    keys: list[Callable[[int], Any]] = [
        areas.__getitem__,
        lambda i: (i in at_peak, areas[i]),
        lambda i: (widths[i], sizes[i]),
    ]
    if problem.plain and problem.count > _FEW:
        from bufferkit_passes.packing.skyline import fill_skyline, peak_loads

        peaks = peak_loads(problem)
        keys.insert(1, lambda i: (peaks[i], areas[i]))
        keys.append(lambda i: (peaks[i], widths[i], sizes[i]))
        for key in keys:
            yield fill_skyline(problem, _by_falling(problem, key))
        if not is_sparse(problem) and problem.count > 20_000:
            return
    else:
        keys.append(lambda i: (problem.alignments[i], sizes[i]))
        for key in keys:
            yield first_fit(problem, _by_falling(problem, key))
    yield from greedy_by_size(problem)
    yield from greedy_by_conflicts(problem)


def portfolio(problem: Problem) -> Iterator[Offsets]:
    """Several orders; then the best are turned upside down and refitted, which never harms."""
    packings = []
    for offsets in _first_packings(problem):
        packings.append(offsets)
        yield offsets
    packings.sort(key=problem.height)
    for offsets in packings[: max(1, 20_000 // problem.count)]:
        for _ in range(2):
            tops = list(map(int.__add__, offsets, problem.sizes))
            yield (offsets := first_fit(problem, _by_falling(problem, tops.__getitem__)))
