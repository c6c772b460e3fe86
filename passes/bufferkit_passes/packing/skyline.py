"""Fill a pool from the bottom up, with no lists of conflicts. Requires a plain problem.

This is the best-fit rule of Sekiyama et al., "Profile-guided memory optimization for deep neural
networks": the lowest stretch of the skyline takes the foremost buffer whose lifetime lies within
it, or is raised to its lower neighbour if there is none.
"""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numpy as np

from bufferkit_passes.packing.problem import Offsets, Problem, round_up

_PLACED = np.iinfo(np.int32).max


class _Waiting:
    """The buffers still to be placed, sorted by their first section."""

    def __init__(self, problem: Problem, order: Sequence[int]) -> None:
        spans = np.array([problem.spans[i][0] for i in order], np.int32)
        self.order = order
        self.ranks = np.argsort(spans[:, 0], kind="stable").astype(np.int32)
        self.ends = spans[self.ranks, 1]
        sections = np.arange(len(problem.times) + 1)
        self.row_of = np.searchsorted(spans[self.ranks, 0], sections).tolist()

    def take_within(self, first: int, end: int) -> int | None:
        low, high = self.row_of[first], self.row_of[end]
        rows = (self.ends[low:high] <= end).nonzero()[0]
        if not len(rows):
            return None
        row = low + rows[self.ranks[low:high][rows].argmin()]
        self.ends[row] = _PLACED
        return self.order[self.ranks[row]]


def fill_skyline(problem: Problem, order: Sequence[int]) -> Offsets:
    waiting = _Waiting(problem, order)
    offsets = [0] * problem.count
    sections = len(problem.times)
    stretches = {0: (0, sections)}  # first section: height, end
    first_of = {sections: 0}  # end: first section
    lowest = [(0, 0, sections)]

    def add(first: int, end: int, height: int) -> None:
        if first and stretches.get(first_of.get(first, -1)) == (height, first):
            first = first_of.pop(first)
        if end in stretches and stretches[end][0] == height:
            end = stretches.pop(end)[1]
        stretches[first], first_of[end] = (height, end), first
        heapq.heappush(lowest, (height, first, end))

    left = problem.count
    while left:
        height, first, end = heapq.heappop(lowest)
        if stretches.get(first) != (height, end):
            continue
        del stretches[first], first_of[end]
        buffer = waiting.take_within(first, end)
        if buffer is None:
            sides = [at for at in (first_of.get(first), end) if at in stretches]
            add(first, end, min(stretches[at][0] for at in sides if at is not None))
            continue
        left -= 1
        lower, upper = problem.spans[buffer][0]
        offsets[buffer] = round_up(height, problem.alignments[buffer])
        add(lower, upper, offsets[buffer] + problem.sizes[buffer])
        if first < lower:
            add(first, lower, height)
        if upper < end:
            add(upper, end, height)
    return offsets


def peak_loads(problem: Problem) -> list[int]:
    """For each buffer, the most bytes live at once during its lifetime."""
    first, end = np.array([spans[0] for spans in problem.spans]).T
    levels = np.frexp(end - first)[1] - 1
    widest = np.array(problem.loads, np.int64)  # the maximum of each run of 2**level sections
    peaks = np.zeros(problem.count, np.int64)
    for level in range(levels.max() + 1):
        rows, width = levels == level, 1 << level
        peaks[rows] = np.maximum(widest[first[rows]], widest[end[rows] - width])
        widest = np.maximum(widest[:-width], widest[width:])
    return peaks.tolist()
