"""Exact search: splits a problem into independent parts and restarts the kernel on each.

Small parts are searched by the interpreter first, so that Numba is loaded only for real work.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, count
from typing import Any

from bufferkit_passes.packing import kernel
from bufferkit_passes.packing.budget import Budget
from bufferkit_passes.packing.problem import Offsets, Problem

# The kernel lists every conflict and every member of every clique.
MAX_CONFLICTS = 4_000_000
# A step of the budget is this many visits of a buffer or a clique: a few microseconds, compiled.
_WORK_PER_STEP = 1_000
_INTERPRETED_WORK = 400_000
_PER_CLIQUE = ("failures", "stale", "bottom", "slack", "bridges", "choices")
_RUN_PER_BUFFER = 2
_WORK_PER_CALL = 20_000_000


@functools.cache
def _compiled_search() -> Callable[..., int]:
    import numba
    from numba.extending import register_jitable

    # The kernel allocates nothing, and counting references to its arrays would triple its time.
    options = {"_nrt": False, "error_model": "numpy"}
    for helper in vars(kernel).values():
        if isinstance(helper, type(kernel.search)) and helper.__module__ == kernel.__name__:
            register_jitable(**options)(helper)
    try:
        return numba.njit(cache=True, **options)(kernel.search)
    except RuntimeError:  # no folder to keep the cache in
        return numba.njit(**options)(kernel.search)


def _luby() -> Iterator[int]:
    """1, 1, 2, 1, 1, 2, 4, ...: within a logarithm of the best restart schedule."""
    run, length = 1, 1
    while True:
        yield length
        run, length = (run + 1, 1) if run & -run == length else (run, 2 * length)


def _independent_parts(problem: Problem) -> list[list[int]]:
    seen = set(problem.pins)
    parts = []
    for start in range(problem.count):
        if start not in seen:
            seen.add(start)
            part = [start]
            for buffer in part:
                fresh = [other for other in problem.neighbours[buffer] if other not in seen]
                seen.update(fresh)
                part += fresh
            parts.append(sorted(part))
    return parts


class _Part:
    """Unpinned buffers that conflict with no others, and what their search has learnt."""

    def __init__(self, problem: Problem, buffers: list[int], cliques_of: list[list[int]]) -> None:
        self.buffers = buffers
        self.random = random.Random(0)
        self.compiled = False
        self.lengths = _luby()
        number = {buffer: i for i, buffer in enumerate(buffers)}
        sizes = [problem.sizes[b] for b in buffers]
        alignments = [problem.alignments[b] for b in buffers]
        neighbours = [[number[o] for o in problem.neighbours[b] if o in number] for b in buffers]
        renumbered = dict(zip(sorted({c for b in buffers for c in cliques_of[b]}), count()))
        cliques = [[renumbered[clique] for clique in cliques_of[b]] for b in buffers]
        members: list[list[int]] = [[] for _ in renumbered]
        obstacles, families = [], []
        family_of: dict[Any, int] = {}
        for i, buffer in enumerate(buffers):
            for clique in cliques[i]:
                members[clique].append(i)
            pinned = [(problem.pins[o], o) for o in problem.neighbours[buffer] if o in problem.pins]
            obstacles.append([x for at, o in sorted(pinned) for x in (at, at + problem.sizes[o])])
            company = frozenset((buffer, *problem.neighbours[buffer]))
            key = i if sizes[i] % alignments[i] else (alignments[i], company)
            families.append(family_of.setdefault(key, i))
        self.kinds = list(zip(families, sizes, strict=True))
        self.widths = {kind: len(cliques[i]) for i, kind in enumerate(self.kinds)}
        # Along one path, each placement can lift, and each floor be refused to, every neighbour.
        changes = 4 * (sum(map(len, neighbours)) + 2 * len(buffers))
        vectors = {"size": sizes, "alignment": alignments, "family": families}
        for name, lists in [
            ("neighbours", neighbours),
            ("cliques", cliques),
            ("members", members),
            ("obstacles", obstacles),
        ]:
            vectors[name] = list(chain.from_iterable(lists))
            vectors[f"{name}_at"] = [0, *accumulate(map(len, lists))]
        vectors |= {name: [0] * len(buffers) for name in ("rank", "offset", "floor", "low")}
        vectors |= {name: [0] * len(members) for name in _PER_CLIQUE}
        self.state = kernel.State(
            **vectors, trail=[0] * (3 * changes), decisions=[0, 0] * len(buffers), counters=[0] * 4
        )

    def _shuffle(self) -> None:
        """Rank wide and large buffers first, with noise drawn anew. Old failures fade."""
        draw = self.random.random
        by_size, noise = draw(), 2 * draw()
        merit = {
            kind: width * kind[1] ** by_size * (1 + noise * draw())
            for kind, width in self.widths.items()
        }
        rank = dict(zip(sorted(merit, key=merit.__getitem__, reverse=True), count()))
        self.state.rank[:] = [rank[kind] for kind in self.kinds]
        self.state.failures[:] = [failures // 2 for failures in self.state.failures]

    def _advance(self, capacity: int, steps: int, restart: bool) -> int:
        state = self.state
        work = state.counters[kernel.WORK] + steps * len(state.members) // 2
        is_loaded = _compiled_search.cache_info().currsize  # Both ways give the same plan.
        if not self.compiled and (is_loaded or work > _INTERPRETED_WORK):
            import numpy as np

            self.state = state = kernel.State(*(np.array(vector, np.int64) for vector in state))
            self.compiled = True
        search = _compiled_search() if self.compiled else kernel.search
        return search(state, capacity, steps, restart)

    def fit(self, capacity: int, go_on: Callable[[int], bool]) -> int:
        """Search until there is an answer, or until `go_on(steps spent)` says no."""
        per_call = max(1, _WORK_PER_CALL // len(self.state.members))
        while True:
            self._shuffle()
            length = next(self.lengths) * (_RUN_PER_BUFFER * len(self.buffers) + 20)
            for done in range(0, length, per_call):
                before = int(self.state.counters[kernel.WORK])
                status = self._advance(capacity, min(per_call, length - done), not done)
                work = int(self.state.counters[kernel.WORK]) - before
                if not go_on(1 + work // _WORK_PER_STEP) or status != kernel.PAUSED:
                    return status


class Search:
    """Improves `offsets`, which must be a valid packing, in place. It stays valid throughout."""

    def __init__(self, problem: Problem, offsets: Offsets, budget: Budget) -> None:
        self.problem, self.offsets, self.budget = problem, offsets, budget
        self.bound = problem.bound  # raised by each proof that a capacity is too small
        self.height = problem.height(offsets)
        self.groups = _independent_parts(problem)
        self.parts: dict[int, _Part] = {}
        self.cliques_of = [[c for a, b in spans for c in range(a, b)] for spans in problem.spans]
        for number, clique in enumerate(problem.named_cliques, len(problem.times)):
            for buffer in clique:
                self.cliques_of[buffer].append(number)
        for buffer, cliques in enumerate(self.cliques_of):
            if not cliques:
                cliques.append(-1 - buffer)

    def fit(self, capacity: int, steps: float) -> bool:
        """Try for at most `steps` to bring every buffer within `capacity`."""
        budget, sizes = self.budget, self.problem.sizes
        limit = budget.spent + steps

        def go_on(spent: int) -> bool:
            budget.spend(spent, self.height, self.bound)
            return budget.spent < limit and not budget.exhausted()

        for number, group in enumerate(self.groups):
            if all(self.offsets[buffer] + sizes[buffer] <= capacity for buffer in group):
                continue
            if number not in self.parts:
                self.parts[number] = _Part(self.problem, group, self.cliques_of)
            part = self.parts[number]
            status = part.fit(capacity, go_on)
            if status == kernel.IMPOSSIBLE:
                self.bound = capacity + 1
            if status != kernel.FOUND:
                return False
            improved = self.offsets.copy()
            for buffer, offset in zip(group, part.state.offset, strict=True):
                improved[buffer] = int(offset)
            self.offsets[:] = improved  # at one stroke, so that Ctrl-C finds a valid packing
            self.height = self.problem.height(improved)
        return True

    def minimize(self, unit: int, tolerance: float, share: float) -> None:
        """Bisect between the bound and the best so far, in rounds of growing patience.

        Spends at most `share` of the budget's steps. Every height is a multiple of `unit`.
        """
        budget = self.budget
        limit = budget.spent + share * budget.steps

        def unfinished() -> bool:
            self.bound += -self.bound % unit
            close = self.height - self.bound <= self.bound * tolerance
            return not close and budget.spent < limit and not budget.exhausted()

        patience = 10_000
        while unfinished():
            given_up = self.bound
            self.fit(given_up, min(3 * patience, limit - budget.spent))
            while unfinished():
                given_up = max(given_up, self.bound - unit)
                middle = (given_up + self.height) // (2 * unit) * unit
                if middle <= given_up:
                    break
                if not self.fit(middle, min(patience, limit - budget.spent)):
                    given_up = middle
            patience *= 3
