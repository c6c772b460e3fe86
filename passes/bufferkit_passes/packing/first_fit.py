"""Put buffers, in a given order, each at the lowest offset that is free. Keeps every constraint."""

from __future__ import annotations

from collections.abc import Iterable

from bufferkit_passes.packing.problem import Offsets, Problem, round_up

# Above this many conflicts per buffer, scanning arrays is quicker than keeping lists.
_MOST_LISTED_CONFLICTS = 120


class ListedArena:
    """A pool being filled, for problems with few conflicts per buffer."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.extents: list[tuple[int, int] | None] = [None] * problem.count

    def lowest_free(self, buffer: int, start: int = 0) -> int:
        size, alignment = self.problem.sizes[buffer], self.problem.alignments[buffer]
        taken = filter(None, map(self.extents.__getitem__, self.problem.neighbours[buffer]))
        for bottom, top in sorted(taken):
            if start + size <= bottom:
                break
            if top > start:
                start = round_up(top, alignment)
        return start

    def put(self, buffer: int, offset: int) -> None:
        self.extents[buffer] = offset, offset + self.problem.sizes[buffer]


class ScannedArena:
    """A pool being filled, in memory linear in the number of buffers however many conflict."""

    def __init__(self, problem: Problem) -> None:
        import numpy as np

        self.problem = problem
        self.extents: dict[int, tuple[int, int]] = {}
        spans = sum(map(len, problem.spans))
        self.firsts, self.ends = np.empty((2, spans), np.int32)
        self.bottoms, self.tops = np.empty((2, spans), np.int64)
        self.filled = 0

    def lowest_free(self, buffer: int, start: int = 0) -> int:
        import numpy as np

        problem, filled = self.problem, self.filled
        meets = np.zeros(filled, bool)
        for first, end in problem.spans[buffer]:
            meets |= (self.firsts[:filled] < end) & (self.ends[:filled] > first)
        rows = meets.nonzero()[0]
        named = [self.extents[i] for i in problem.named.get(buffer, ()) if i in self.extents]
        more_bottoms, more_tops = zip(*named, (1 << 62, start), strict=True)
        # Sorted apart, the k-th top and the next bottom enclose free space if they are in order.
        bottoms = np.sort(np.concatenate((self.bottoms[rows], more_bottoms)))
        tops = np.concatenate((self.tops[rows], more_tops))
        if start:
            np.maximum(tops, start, out=tops)
        tops.sort()
        if (alignment := problem.alignments[buffer]) > 1:
            tops += -tops % alignment
        return int(tops[(bottoms - tops >= problem.sizes[buffer]).argmax()])

    def put(self, buffer: int, offset: int) -> None:
        top = offset + self.problem.sizes[buffer]
        self.extents[buffer] = offset, top
        for first, end in self.problem.spans[buffer]:
            row = self.filled
            self.firsts[row], self.ends[row] = first, end
            self.bottoms[row], self.tops[row] = offset, top
            self.filled += 1


def is_sparse(problem: Problem) -> bool:
    limit = _MOST_LISTED_CONFLICTS
    return problem.count <= limit or sum(problem.degrees) <= limit * problem.count


def empty_arena(problem: Problem) -> ListedArena | ScannedArena:
    return ListedArena(problem) if is_sparse(problem) else ScannedArena(problem)


def first_fit(problem: Problem, order: Iterable[int]) -> Offsets:
    arena = empty_arena(problem)
    offsets = [0] * problem.count
    for buffer, offset in problem.pins.items():
        offsets[buffer] = offset
        arena.put(buffer, offset)
    for buffer in order:
        if buffer not in problem.pins:
            offsets[buffer] = arena.lowest_free(buffer)
            arena.put(buffer, offsets[buffer])
    return offsets
