"""Offsets for buffers whose sizes may be polynomials.

With dynamic sizes, buffers are packed at a few sample values. The stacking order that does best
over all samples is kept, and each offset is the highest end among the buffers beneath it.
"""

from __future__ import annotations

import bisect
from dataclasses import dataclass

from bufferkit_passes import packing
from bufferkit_passes.planning.polynomials import Algebra, Polynomial, atoms_under, evaluate
from bufferkit_passes.planning.pools import Pool

_SAMPLES = (8, 64, 512)
# Above the lower bound. Searching for the rest would cost more than all the other stages together.
_TOLERANCE = 0.0175


@dataclass(eq=False)
class Request:
    name: str
    size: Polynomial
    lower: int
    upper: int
    alignment: int
    pools: list[Pool]
    kind: str = "intermediate"
    # The answer:
    pool: Pool | None = None
    offset: Polynomial = Polynomial.of(0)  # noqa: RUF009


@dataclass
class Arena:
    pool: Pool
    size: Polynomial
    alignment: int
    pressure: int | None  # None if it depends on the input
    requests: list[Request]


def _buffers(requests: list[Request], sizes: list[int]) -> list[packing.Buffer]:
    return [
        packing.Buffer(r.name, size, r.lower, r.upper, r.alignment, pools=[p.name for p in r.pools])
        for r, size in zip(requests, sizes, strict=True)
    ]


def _stack(requests: list[Request], algebra: Algebra) -> tuple[list[Polynomial], Polynomial]:
    """The offset of each request in turn, resting on the earlier ones, and the total height."""
    times, heights = [-1], [Polynomial.of(0)]  # the skyline: each height holds from its time on
    offsets = []
    for request in requests:
        first, last = (
            bisect.bisect_right(times, request.lower) - 1,
            bisect.bisect_left(times, request.upper),
        )
        offsets.append(algebra.maximum(heights[first:last]))
        after = (
            []
            if times[last : last + 1] == [request.upper]
            else [(request.upper, heights[last - 1])]
        )
        start = first + (times[first] < request.lower)
        pieces = [(request.lower, offsets[-1] + request.size), *after]
        times[start:last], heights[start:last] = zip(*pieces, strict=True)
    return offsets, algebra.maximum(heights)


def _lay_out_dynamic(arena: Arena, algebra: Algebra, algorithm: str) -> None:
    requests = arena.requests
    for request in requests:
        request.size = algebra.ceiling_quotient(request.size, arena.alignment) * arena.alignment
        request.pools, request.alignment = [arena.pool], arena.alignment
    sizes = [request.size for request in requests]
    pools = [packing.Pool(arena.pool.name)]
    stackings, pressures = [], []
    for sample in _SAMPLES:
        buffers = _buffers(requests, at_sample(sizes, sample))
        plan = packing.plan(buffers, pools, algorithm=algorithm, tolerance=_TOLERANCE, steps=0)
        order = sorted(requests, key=lambda r: plan.placements[r.name].offset)
        stackings.append((order, *_stack(order, algebra)))
        pressures.append(max(plan.pressure, 1))
        totals = [stackings[-1][2]]
        if all(at_sample(totals, s) == [_pressure_at(requests, sizes, s)] for s in _SAMPLES):
            break  # The best for every sample: no other order can improve on it.

    def excess(total: Polynomial) -> float:
        return sum(at_sample([total], s)[0] / p for s, p in zip(_SAMPLES, pressures, strict=False))

    order, offsets, arena.size = min(stackings[::-1], key=lambda stacking: excess(stacking[2]))
    for request, offset in zip(order, offsets, strict=True):
        request.offset = offset


def _pressure_at(requests: list[Request], sizes: list[Polynomial], sample: int) -> int:
    return packing.memory_pressure(_buffers(requests, at_sample(sizes, sample)))


def at_sample(sizes: list[Polynomial], sample: int) -> list[int]:
    values = evaluate(atoms_under(sizes), lambda leaf: int(min(sample, leaf.interval.high)))
    return [min(size.value_with(values), 2**44) for size in sizes]


def lay_out(
    requests: list[Request], algebra: Algebra, algorithm: str, alignment: int
) -> list[Arena]:
    """Give each request a pool and an offset. A dynamic one needs a pool without a capacity."""
    pools = {pool.name: pool for request in requests for pool in request.pools}
    static = [request for request in requests if request.size.constant is not None]
    buffers = _buffers(static, [request.size.constant or 0 for request in static])
    limits = [packing.Pool(pool.name, pool.capacity) for pool in pools.values()]
    plan = packing.plan(buffers, limits, algorithm=algorithm, tolerance=_TOLERANCE)
    for request in requests:
        name, offset = plan.placements.get(request.name, (request.pools[0].name, 0))
        request.pool, request.offset = pools[name], Polynomial.of(offset)
    arenas = []
    for pool in pools.values():
        if members := [request for request in requests if request.pool is pool]:
            strictest = max(alignment, *(request.alignment for request in members))
            arena = Arena(pool, Polynomial.of(plan.pool_sizes[pool.name]), strictest, None, members)
            if any(request.size.constant is None for request in members):
                _lay_out_dynamic(arena, algebra, algorithm)
            else:
                placed = [b for b in buffers if plan.placements[b.name].pool == pool.name]
                arena.pressure = packing.memory_pressure(placed)
            arenas.append(arena)
    return arenas
