"""The algorithms by name. Each packs one pool and always returns a valid packing, fit or not."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

from bufferkit_passes.packing import heuristics
from bufferkit_passes.packing.budget import Budget
from bufferkit_passes.packing.problem import Offsets, Problem
from bufferkit_passes.packing.search import MAX_CONFLICTS, Search

# Once within the tolerance, heuristics go on only until they have placed this many buffers.
_SPARE_PLACEMENTS = 4_000
# Shrinking a plan that already fits gets this share of the steps, unless asked for by name.
_SHARE_FOR_SHRINKING = 0.02
# When the first packings miss a capacity by this factor, further ones hardly ever meet it.
_BEYOND_HEURISTICS = 1.1


@dataclass
class Packing:
    offsets: Offsets
    height: int
    bound: int  # no packing is lower

    def fits(self, capacity: int | None) -> bool:
        return capacity is None or self.height <= capacity

    def close_enough(self, capacity: int | None, tolerance: float) -> bool:
        hopeless = capacity is not None and self.bound > capacity
        return hopeless or (self.fits(capacity) and self.height <= self.bound * (1 + tolerance))


Packer = Callable[[Problem, int | None, Budget], Packing]


@contextmanager
def _until_interrupted(budget: Budget) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        budget.interrupted = True


def _best(
    problem: Problem, trials: Iterator[Offsets], capacity: int | None, budget: Budget
) -> Packing:
    first = next(trials)
    best = Packing(first, problem.height(first), problem.bound)
    placed = problem.count
    with _until_interrupted(budget):
        while best.height > best.bound and not budget.out_of_time():
            if placed > _SPARE_PLACEMENTS and best.close_enough(capacity, budget.tolerance):
                break
            if (offsets := next(trials, None)) is None:
                break
            placed += problem.count
            if (height := problem.height(offsets)) < best.height:
                best = Packing(offsets, height, best.bound)
    return best


def _heuristic(trials: Callable[[Problem], Iterator[Offsets]]) -> Packer:
    return lambda problem, capacity, budget: _best(problem, trials(problem), capacity, budget)


def _searched(
    problem: Problem, best: Packing, capacity: int | None, budget: Budget, *, exact: bool
) -> Packing:
    tolerance = 0 if exact else budget.tolerance
    too_large = max(sum(problem.degrees), sum(problem.sum_per_section([1] * problem.count)))
    if best.close_enough(capacity, tolerance) or budget.exhausted() or too_large > MAX_CONFLICTS:
        return best
    search = Search(problem, best.offsets, budget)
    with _until_interrupted(budget):
        if capacity is not None and best.height > capacity:
            shrink = search.fit(capacity, math.inf) and exact
        else:
            shrink = True
        if shrink:
            aligned = (alignment for alignment in problem.alignments if alignment > 1)
            unit = math.gcd(*problem.sizes, *problem.pins.values(), *aligned)
            search.minimize(unit, tolerance, 1 if exact else _SHARE_FOR_SHRINKING)
    return Packing(search.offsets, problem.height(search.offsets), search.bound)


def auto(problem: Problem, capacity: int | None, budget: Budget) -> Packing:
    trials = heuristics.portfolio(problem)
    best = _best(problem, islice(trials, 2), capacity, budget)
    if capacity is not None and best.height > _BEYOND_HEURISTICS * capacity:
        best = _searched(problem, best, capacity, budget, exact=False)
        if best.fits(capacity):
            return best
    bound, best = best.bound, _best(problem, chain([best.offsets], trials), capacity, budget)
    best.bound = bound
    if best.fits(capacity) and not best.close_enough(capacity, budget.tolerance):
        climb = islice(heuristics.hill_climb(problem, best.offsets), 1 + 20_000 // problem.count)
        best = min(best, _best(problem, climb, capacity, budget), key=lambda found: found.height)
    return _searched(problem, best, capacity, budget, exact=False)


def exact(problem: Problem, capacity: int | None, budget: Budget) -> Packing:
    best = _best(problem, heuristics.portfolio(problem), capacity, budget)
    return _searched(problem, best, capacity, budget, exact=True)


PACKERS: dict[str, Packer] = {
    "auto": auto,
    "greedy-by-size": _heuristic(heuristics.greedy_by_size),
    "greedy-by-conflicts": _heuristic(heuristics.greedy_by_conflicts),
    "hill-climb": _heuristic(heuristics.hill_climb),
    "exact": exact,
}
