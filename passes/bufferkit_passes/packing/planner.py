"""The way in: checks the question, runs an algorithm, and checks its answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from bufferkit_passes.errors import Error
from bufferkit_passes.packing.algorithms import PACKERS
from bufferkit_passes.packing.budget import Budget, Progress
from bufferkit_passes.packing.check import check_plan
from bufferkit_passes.packing.model import MAX_BYTES, Buffer, Placement, Plan, Pool, whole_number
from bufferkit_passes.packing.pools import Distribution, problem_of
from bufferkit_passes.packing.problem import Problem

Algorithm = Callable[[Sequence[Buffer], Sequence[Pool]], Mapping[str, tuple[str, int] | int]]

ALGORITHMS = tuple(PACKERS)
DEFAULT_POOL = "workspace"
DEFAULT_STEPS = 10_000_000


def memory_pressure(buffers: Iterable[Buffer]) -> int:
    """The most bytes live at once: a lower bound on any plan's workspace.

    With explicit conflicts, it is the heaviest mutually conflicting set that a greedy search finds.
    """
    return Problem([buffer for buffer in buffers if buffer.size]).pressure


def plan(
    buffers: Iterable[Buffer],
    pools: Iterable[Pool] | None = None,
    *,
    algorithm: str | Algorithm = "auto",
    tolerance: float = 0.01,
    steps: int | None = None,
    timeout: float | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Plan:
    """Give each buffer a pool and an offset, or raise `DoesNotFit`.

    `pools` defaults to one unlimited pool named "workspace". `algorithm` is one of `ALGORITHMS`,
    or a function from the buffers and pools to a `(pool, offset)` for each name. `auto` searches
    only if its heuristics miss a capacity or stay more than `tolerance` above the lower bound.
    The search ends after `steps`, which is repeatable, or after `timeout` seconds, which is not;
    Ctrl-C ends it too, keeping the best plan so far.
    """
    buffers = list(buffers)
    pools = [Pool(DEFAULT_POOL)] if pools is None else list(pools)
    candidates = _candidates(buffers, pools)
    if not (tolerance >= 0 and (timeout is None or timeout >= 0)):
        raise Error("tolerance and timeout must not be negative")
    limit = whole_number(steps, "steps", 0) if steps is not None else DEFAULT_STEPS
    only_time = steps is None and timeout is not None
    budget = Budget(math.inf if only_time else limit, timeout, tolerance, progress)

    if callable(algorithm):
        placements = _placements_from(algorithm(buffers, pools), buffers, candidates)
        problems: dict[Pool, Problem] = {}
        bounds: dict[Pool, int] = {}
    elif algorithm in PACKERS:
        sized = [i for i, buffer in enumerate(buffers) if buffer.size]
        filled = Distribution(
            [buffers[i] for i in sized], [candidates[i] for i in sized], PACKERS[algorithm], budget
        ).solve(thorough=algorithm in ("auto", "exact"))
        placements = {
            buffer.name: Placement(choices[0].name, buffer.offset or 0)
            for buffer, choices in zip(buffers, candidates, strict=True)
        }
        for pool, problem, packing in filled:
            for buffer, offset in zip(problem.buffers, packing.offsets, strict=True):
                placements[buffer.name] = Placement(pool.name, offset)
        problems = {entry.pool: entry.problem for entry in filled}
        bounds = {entry.pool: entry.packing.bound for entry in filled}
    else:
        raise Error(f"unknown algorithm {algorithm!r}; choose from {', '.join(ALGORITHMS)}")

    check_plan(buffers, pools, placements)
    members: dict[str, list[Buffer]] = {pool.name: [] for pool in pools}
    for buffer in buffers:
        if buffer.size:
            members[placements[buffer.name].pool].append(buffer)
    for pool in pools:
        if members[pool.name] and pool not in problems:
            problems[pool] = problem_of(pool, members[pool.name])
            bounds[pool] = problems[pool].bound
    sizes = {
        name: max((placements[buffer.name].offset + buffer.size for buffer in placed), default=0)
        for name, placed in members.items()
    }
    workspaces = [problem for pool, problem in problems.items() if pool.kind == "workspace"]
    return Plan(
        placements=placements,
        pool_sizes=sizes,
        inputs={b.name: placements[b.name] for b in buffers if b.kind == "input"},
        outputs={b.name: placements[b.name] for b in buffers if b.kind == "output"},
        workspace_size=sum(sizes[pool.name] for pool in pools if pool.kind == "workspace"),
        pressure=workspaces[0].pressure
        if len(workspaces) == 1
        else memory_pressure(buffer for problem in workspaces for buffer in problem.buffers),
        optimal=all(sizes[pool.name] <= bound for pool, bound in bounds.items())
        and all(
            placements[b.name].pool == c[0].name for b, c in zip(buffers, candidates, strict=True)
        ),
        interrupted=budget.interrupted,
    )


def _candidates(buffers: list[Buffer], pools: list[Pool]) -> list[list[Pool]]:
    """The pools that each buffer may go to, once the whole question is known to make sense."""
    for what, kind, items in (("buffer", Buffer, buffers), ("pool", Pool, pools)):
        seen = set()
        for item in items:
            if not isinstance(item, kind):
                raise Error(f"expected a {kind.__name__}, not {item!r}")
            if item.name in seen:
                raise Error(f"two {what}s are named '{item.name}'")
            seen.add(item.name)
    if sum(b.size + b.alignment + (b.offset or 0) for b in buffers) > MAX_BYTES:
        raise Error("the buffers' sizes, alignments and offsets add up to more than 2**60 bytes")
    names = {buffer.name for buffer in buffers}
    pool_named = {pool.name: pool for pool in pools}
    workspaces = [pool for pool in pools if pool.kind == "workspace"]
    candidates = []
    for buffer in buffers:
        for name in buffer.conflicts or ():
            if name not in names:
                raise Error(f"buffer '{buffer.name}' conflicts with '{name}', which is no buffer")
        for name in buffer.pools:
            if name not in pool_named:
                raise Error(f"buffer '{buffer.name}' asks for pool '{name}', which does not exist")
        candidates.append([pool_named[name] for name in buffer.pools] or workspaces)
        if not candidates[-1]:
            raise Error(f"buffer '{buffer.name}' names no pool, and there is no workspace pool")
    return candidates


def _placements_from(
    answer: object, buffers: list[Buffer], candidates: list[list[Pool]]
) -> dict[str, Placement]:
    """A user's answer, in which a bare offset stands for the buffer's first candidate."""
    answer = answer.placements if isinstance(answer, Plan) else answer
    if not isinstance(answer, Mapping):
        raise Error("an algorithm must return a mapping from each buffer's name to (pool, offset)")
    placements = {}
    for buffer, pools in zip(buffers, candidates, strict=True):
        if (given := answer.get(buffer.name)) is not None:
            is_pair = isinstance(given, tuple | list) and len(given) == 2
            pool, offset = given if is_pair else (pools[0], given)
            what = f"invalid plan: the offset of buffer '{buffer.name}'"
            name = pool.name if isinstance(pool, Pool) else pool
            placements[buffer.name] = Placement(name, whole_number(offset, what))
    return placements
