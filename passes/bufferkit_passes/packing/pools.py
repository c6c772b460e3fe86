"""Which pool each buffer goes to. Earlier candidates are preferred, and capacities are kept."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from bufferkit_passes.errors import Error
from bufferkit_passes.packing.algorithms import Packer, Packing
from bufferkit_passes.packing.budget import Budget
from bufferkit_passes.packing.first_fit import empty_arena
from bufferkit_passes.packing.model import Buffer, DoesNotFit, Pool
from bufferkit_passes.packing.problem import Problem

_LISTED_NAMES = 12
# What trying one buffer in one pool costs, in the budget's steps, for each buffer already there.
_STEPS_PER_BUFFER = 4


class Filled(NamedTuple):
    pool: Pool
    problem: Problem
    packing: Packing

    def fits(self) -> bool:
        return self.packing.fits(self.pool.capacity)


def problem_of(pool: Pool, buffers: Sequence[Buffer]) -> Problem:
    return Problem(buffers, all_live=pool.kind == "constant")


def _pin_clash(problem: Problem) -> Buffer | None:
    """A pinned buffer that overlaps an earlier pinned one with which it conflicts."""
    if len(problem.pins) > 1:
        arena = empty_arena(problem)
        for buffer, offset in problem.pins.items():
            if arena.lowest_free(buffer, offset) != offset:
                return problem.buffers[buffer]
            arena.put(buffer, offset)
    return None


def does_not_fit(pool: Pool, problem: Problem, packing: Packing, *, proved: bool) -> DoesNotFit:
    assert pool.capacity is not None
    members, time = problem.peak
    needed = packing.bound if proved and packing.bound > pool.capacity else packing.height
    if problem.pressure <= pool.capacity:  # The trouble is where the packing is highest.
        tops = list(map(int.__add__, packing.offsets, problem.sizes))
        highest = tops.index(max(tops))
        members, time = [highest, *sorted(problem.named.get(highest, ()))], None
        if sections := [s for first, end in problem.spans[highest] for s in range(first, end)]:
            section = max(sections, key=problem.loads.__getitem__)
            members, time = problem.live_in(section), problem.times[section]
    live = sorted((problem.buffers[i] for i in members), key=lambda buffer: -buffer.size)
    moment = time if isinstance(time, int) and pool.kind == "workspace" else None
    listed = ", ".join(f"'{buffer.name}' ({buffer.size:,})" for buffer in live[:_LISTED_NAMES])
    if len(live) > _LISTED_NAMES:
        listed += f" and {len(live) - _LISTED_NAMES:,} more"
    error = DoesNotFit(
        f"pool '{pool.name}' of {pool.capacity:,} bytes is {needed - pool.capacity:,} short: "
        f"{'it needs at least' if proved else 'the best plan found needs'} {needed:,}. "
        f"Live {'together' if moment is None else f'at time {moment}'}: {listed}. "
        f"Raise the capacity{'' if proved else ', search longer'} or add a pool"
    )
    error.pool, error.shortfall, error.time = pool.name, needed - pool.capacity, moment
    error.live, error.proved = tuple(buffer.name for buffer in live), proved
    return error


class Distribution:
    """Requires buffers of positive size, and for each a non-empty list of candidates."""

    def __init__(
        self,
        buffers: Sequence[Buffer],
        candidates: Sequence[Sequence[Pool]],
        packer: Packer,
        budget: Budget,
    ) -> None:
        self.buffers, self.candidates = buffers, candidates
        self.packer, self.budget = packer, budget
        self.undecided = False  # Some assignment was neither packed nor refuted.

    def solve(self, *, thorough: bool) -> list[Filled]:
        """The pools in use, filled. If `thorough`, try every assignment that the budget allows."""
        first_choices = [pools[0] for pools in self.candidates]
        if all(len(pools) == 1 for pools in self.candidates):
            return self._only(first_choices, no_alternative=True)
        steps, self.budget.steps = self.budget.steps, self.budget.steps / 10
        filled = self._packed(first_choices)
        self.budget.steps = steps
        filled = filled or self._spilled() or (self._enumerated() if thorough else None)
        return filled or self._overflowed(proved=thorough and not self.undecided)

    def _groups(self, assignment: Sequence[Pool | None]) -> dict[Pool, list[int]]:
        groups: dict[Pool, list[int]] = {}
        for buffer, pool in enumerate(assignment):
            if pool is not None:
                groups.setdefault(pool, []).append(buffer)
        return groups

    def _problem(self, pool: Pool, members: list[int]) -> Problem:
        return problem_of(pool, [self.buffers[i] for i in members])

    def _only(self, assignment: Sequence[Pool], *, no_alternative: bool) -> list[Filled]:
        filled = []
        for pool, members in self._groups(assignment).items():
            problem = self._problem(pool, members)
            if clash := _pin_clash(problem):
                raise Error(
                    f"buffer '{clash.name}', pinned to offset {clash.offset}, overlaps another "
                    "pinned buffer that it conflicts with; move or unpin one of them"
                )
            packing = self.packer(problem, pool.capacity, self.budget)
            if not packing.fits(pool.capacity):
                proved = pool.capacity is not None and packing.bound > pool.capacity
                raise does_not_fit(pool, problem, packing, proved=proved and no_alternative)
            filled.append(Filled(pool, problem, packing))
        return filled

    def _hopeless(self, pool: Pool, problem: Problem) -> bool:
        too_small = pool.capacity is not None and problem.bound > pool.capacity
        return too_small or _pin_clash(problem) is not None

    def _packed(self, assignment: Sequence[Pool | None]) -> list[Filled] | None:
        problems = {p: self._problem(p, members) for p, members in self._groups(assignment).items()}
        if any(self._hopeless(pool, problem) for pool, problem in problems.items()):
            return None
        filled = []
        for pool, problem in problems.items():
            filled.append(Filled(pool, problem, self.packer(problem, pool.capacity, self.budget)))
            if not filled[-1].fits():
                self.undecided |= filled[-1].packing.bound <= (pool.capacity or 0)
                return None
        return filled

    def _orders(self) -> Iterator[list[int]]:
        buffers = self.buffers

        def choices(i: int) -> float:
            unlimited = any(pool.capacity is None for pool in self.candidates[i])
            return float("inf") if unlimited else len(self.candidates[i])

        keys: list[Callable[[int], Any]] = [
            lambda i: (len(self.candidates[i]) > 1, buffers[i].offset is None, -buffers[i].size),
            lambda i: (buffers[i].offset is None, choices(i), -buffers[i].size),
            lambda i: (choices(i), buffers[i].offset is None, buffers[i].lower or 0),
        ]
        return (sorted(range(len(buffers)), key=key) for key in keys)

    def _first_fit(self, order: list[int]) -> tuple[list[Pool | None], list[int]]:
        """Each buffer in the first candidate that has room, or in None."""
        pools = dict.fromkeys(pool for pools in self.candidates for pool in pools)
        problems = {pool.kind: pool for pool in pools}
        shared = {kind: problem_of(pool, self.buffers) for kind, pool in problems.items()}
        arenas = {pool: empty_arena(shared[pool.kind]) for pool in pools}
        assignment: list[Pool | None] = [None] * len(order)
        offsets = [0] * len(order)
        for i in order:
            buffer = self.buffers[i]
            for pool in self.candidates[i]:
                offset = arenas[pool].lowest_free(i, buffer.offset or 0)
                has_room = pool.capacity is None or offset + buffer.size <= pool.capacity
                if has_room and buffer.offset in (None, offset):
                    arenas[pool].put(i, offset)
                    assignment[i], offsets[i] = pool, offset
                    break
        return assignment, offsets

    def _spilled(self) -> list[Filled] | None:
        for order in self._orders():
            assignment, offsets = self._first_fit(order)
            if None in assignment:
                continue
            filled = []
            for pool, members in self._groups(assignment).items():
                problem = self._problem(pool, members)
                found = [offsets[i] for i in members]
                packing = self.packer(problem, None, self.budget)
                if problem.height(found) < packing.height:
                    packing = Packing(found, problem.height(found), packing.bound)
                filled.append(Filled(pool, problem, packing))
            return filled
        return None

    def _enumerated(self) -> list[Filled] | None:
        order = next(self._orders())
        assignment: list[Pool | None] = [None] * len(order)
        stack = [iter(self.candidates[order[0]])]
        while stack:
            if self.budget.exhausted():
                self.undecided = True
                return None
            buffer = order[len(stack) - 1]
            pool = assignment[buffer] = next(stack[-1], None)
            if pool is None:
                stack.pop()
                continue
            members = [i for i in order[: len(stack)] if assignment[i] is pool]
            self.budget.spend(_STEPS_PER_BUFFER * (len(stack) + 10), 0, 0)
            if self._hopeless(pool, self._problem(pool, members)):
                continue
            if len(stack) < len(order):
                stack.append(iter(self.candidates[order[len(stack)]]))
            elif filled := self._packed(assignment):
                return filled
        return None

    def _overflowed(self, *, proved: bool) -> list[Filled]:
        """Send what has no room to its last candidate, and blame the pool that overflows."""
        assignment, _ = self._first_fit(next(self._orders()))
        self.budget.steps = 0
        last_resort = [p or pools[-1] for p, pools in zip(assignment, self.candidates, strict=True)]
        return self._only(last_resort, no_alternative=proved)
