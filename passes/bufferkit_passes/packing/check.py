"""The referee of plans. It reads only the buffers and pools, and shares nothing with the search."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from bufferkit_passes.errors import Error
from bufferkit_passes.packing.model import Buffer, Placement, Pool


def check_plan(
    buffers: Sequence[Buffer], pools: Sequence[Pool], placements: Mapping[str, Placement]
) -> None:
    """Raise `Error` unless `placements` keeps every constraint of `buffers` and `pools`."""
    pool_named = {pool.name: pool for pool in pools}
    members: dict[str, list[tuple[Buffer, int]]] = {pool.name: [] for pool in pools}
    for buffer in buffers:
        if buffer.name not in placements:
            raise Error(f"invalid plan: buffer '{buffer.name}' has no placement")
        pool, offset = placements[buffer.name]
        if fault := _fault_of_placement(buffer, pool_named.get(pool), offset):
            raise Error(f"invalid plan: buffer '{buffer.name}' at {offset} in '{pool}' {fault}")
        if buffer.size:
            members[pool].append((buffer, offset))
    for name, placed in members.items():
        _check_lifetimes(placed, pool_named[name])
        _check_conflicts(placed)


def _fault_of_placement(buffer: Buffer, pool: Pool | None, offset: int) -> str | None:
    if pool is None or not (pool.name in buffer.pools if buffer.pools else pool.kind != "constant"):
        return "is not in one of its candidate pools"
    if offset < 0:
        return "starts before the pool"
    if offset % buffer.alignment:
        return f"is not aligned to {buffer.alignment}"
    if buffer.offset not in (None, offset):
        return f"is pinned to offset {buffer.offset}"
    if pool.capacity is not None and offset + buffer.size > pool.capacity:
        return f"ends past the capacity of {pool.capacity}"
    return None


def _overlap(first: str, second: str) -> Error:
    return Error(f"invalid plan: buffers '{first}' and '{second}' conflict, yet share memory")


def _check_lifetimes(placed: list[tuple[Buffer, int]], pool: Pool) -> None:
    events = []
    for buffer, offset in placed:
        for start, end in buffer.live_spans() if pool.kind == "workspace" else [(0, 1)]:
            events.append((start, True, offset, offset + buffer.size, buffer.name))
            events.append((end, False, offset, offset + buffer.size, buffer.name))
    events.sort(key=lambda event: event[:2])
    live: list[tuple[int, int, str]] = []  # disjoint, by address
    for _, begins, bottom, top, name in events:
        at = bisect_left(live, (bottom,))
        if not begins:
            del live[at]
            continue
        if at and live[at - 1][1] > bottom:
            raise _overlap(live[at - 1][2], name)
        if at < len(live) and live[at][0] < top:
            raise _overlap(live[at][2], name)
        live.insert(at, (bottom, top, name))


def _check_conflicts(placed: list[tuple[Buffer, int]]) -> None:
    extent = {buffer.name: (offset, offset + buffer.size) for buffer, offset in placed}
    for buffer, offset in placed:
        for other in buffer.conflicts or ():
            bottom, top = extent.get(other, (0, 0))
            if other != buffer.name and bottom < offset + buffer.size and offset < top:
                raise _overlap(buffer.name, other)
