"""Builds the loop that runs a chain piece by piece."""

from __future__ import annotations

from bufferkit_passes.tensor.cuts import axis_of, extent_of, needs_of, part_of, viewed_part
from bufferkit_passes.tensor.extents import Extent, divided, times, unknown
from bufferkit_passes.tensor.graph import Compute, Graph, Loop, Yield
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.values import (
    Carried,
    Result,
    Splat,
    Value,
    sliced_along,
)


def loop_over(memory: Memory, members: dict[int, int], pieces: Extent) -> Loop:
    """`members` has the position of each node, and which of its loops is cut."""
    graph, end = memory.graph, max(members)
    counter = unknown("counter")
    tiles: dict[Value, Result] = {}
    body = Graph(assembles_in_place=graph.assembles_in_place)
    results, yields = [], []
    cut_axes: dict[Value, int | None] = {}

    def take(value: Value, axis: int, start: Extent, size: Extent) -> Value:
        if value.base in tiles:
            return viewed_part(value, axis, tiles[value.base], lambda whole: divided(whole, pieces))
        return sliced_along(value, axis, start, size)

    for at, loop in sorted(members.items()):
        node = graph.nodes[at]
        size = divided(extent_of(node, loop), pieces)
        part = part_of(node, loop, times(counter, size), size, take)
        body.nodes.append(part)
        accumulates = axis_of(node, 0, loop) is None
        needs = needs_of(node, loop) or []
        for value, axis, exact, *_ in needs[: -len(node.results)] if accumulates else needs:
            if value.base not in tiles and not isinstance(value, Splat):
                own_part = axis if exact and value is value.base else None
                cut_axes[value.base] = own_part if cut_axes.get(value.base, axis) == axis else None
        for number, (result, tile) in enumerate(zip(node.results, part.results, strict=True)):
            tiles[result] = tile
            if at == end or memory.last_read.get(result, 0) > end:
                results.append(result)
                body.outputs.append(tile)
                yields.append(Yield(axis_of(node, number, loop)))
            if accumulates:
                assert isinstance(part, Compute)
                state, write = Carried(result.shape, result.element), part.writes[number]
                yields[-1] = Yield(None, state, write.initial)
                part.writes[number] = write._replace(initial=state)
    return Loop(graph.nodes[end].origin, counter, pieces, body, yields, cut_axes, results)
