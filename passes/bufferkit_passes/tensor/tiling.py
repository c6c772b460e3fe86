"""Chooses which chains become loops.

First the lowest peak that any choice of loops reaches is found, over all graphs of the function.
Then the cheapest loops that stay just above it are built, so no tile is smaller than it must be.
The loops' bodies take part in the next round.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from bufferkit_passes.passes import Log, option
from bufferkit_passes.tensor.chains import WINDOW, Candidate, Chain, Links, loops_to_try
from bufferkit_passes.tensor.cuts import axis_of, can_accumulate_along
from bufferkit_passes.tensor.extents import Extent, assumed
from bufferkit_passes.tensor.graph import Assemble, Compute, Graph, Loop, Node
from bufferkit_passes.tensor.loops import loop_over
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.rewriting import SMALLEST_HELP, GraphPass
from bufferkit_passes.tensor.values import Slice, views_of

# The peak may stay this far above the lowest possible, for the sake of larger tiles.
_SLACK = 1.03
# Each round of nesting must bring the peak down to this share of what it was.
_ROUNDS = (0.98, 0.93, 0.93)
# What running one more op costs, as bytes loaded.
_OP_COST = 20_000


class _Planner:
    """The candidates of one graph. `base` bytes are live around it."""

    def __init__(self, memory: Memory, base: int) -> None:
        self.memory, self.base = memory, base
        self.nodes = memory.graph.nodes
        self.links = Links(memory)
        self.candidates: dict[int, list[Candidate]] = {}
        self.remembered: dict[tuple[int, ...], tuple[list[Candidate], list[int]]] = {}
        self.signatures: dict[Any, int] = {}
        self.kinds = [-1] * len(self.nodes)
        self.followed: set[tuple[int, int]] = set()

    def _kind(self, at: int) -> int:
        """Equal for nodes that look the same to a chain, as those of repeated layers do."""
        if self.kinds[at] < 0:
            memory, node = self.memory, self.nodes[at]
            facts: list[Any] = [
                memory.during[at] - memory.before[at],
                memory.before[at + 1] - memory.before[at],
            ]
            if isinstance(node, Compute):
                facts += [
                    node.extents,
                    *(r.map for r in node.reads),
                    *(w.loops for w in node.writes),
                ]
            elif isinstance(node, Assemble):
                facts += [box for _, box in node.pieces]
            for value in (*memory.operands[at], *node.results):
                if storage := memory.storage.get(value.base):
                    born, dies = min(at - storage.born, WINDOW), min(storage.dies - at, WINDOW)
                    facts += [born, dies, storage.nbytes, value.base.shape]
                    if value is not value.base:
                        facts += [
                            v.box if isinstance(v, Slice) else v.shape for v in views_of(value)
                        ]
            self.kinds[at] = self.signatures.setdefault(tuple(facts), len(self.signatures))
        return self.kinds[at]

    def _grown(self, end: int, loop: int, longest: int) -> tuple[list[Candidate], Chain]:
        """The chain's candidates, but for those that one more node would improve."""
        chain = Chain(self.links, end, loop)
        found: list[Candidate] = []
        for start in chain.grow(longest):
            if longest > WINDOW and end - start < WINDOW:
                continue
            if candidate := chain.candidate(start):
                last = found[-1] if found else None
                if (
                    last
                    and last.fixed > 2 * candidate.fixed + last.divided
                    and last.choices == candidate.choices
                ):
                    found.pop()
                found.append(candidate)
        return found, chain

    def _find_candidates(self, end: int) -> None:
        node, memory = self.nodes[end], self.memory
        key = tuple([self._kind(at) for at in range(max(0, end - WINDOW + 1), end + 1)])
        if key not in self.remembered:
            found, unfinished = self.remembered[key] = [], []
            is_needed = all(memory.storage[result].dies > end for result in node.results)
            for loop in loops_to_try(node) if is_needed else ():
                if _can_end_in(node, loop):
                    candidates, chain = self._grown(end, loop, WINDOW)
                    found += candidates
                    unfinished += [loop] * bool(chain.pending and end >= WINDOW)
        found, unfinished = self.remembered[key]
        self.candidates[end] = found
        for loop in unfinished:  # Such a chain, over a batch perhaps, is followed only once.
            if (end, loop) not in self.followed:
                longer, chain = self._grown(end, loop, end + 1)
                self.candidates[end] = self.candidates[end] + longer
                self.followed.update(chain.members.items())

    def explore(self, threshold: float) -> None:
        """Find the candidates that end at, or soon after, a point with more than `threshold` live."""
        hot, during = -WINDOW, self.memory.during
        ends = []
        for at, live in enumerate(during):
            hot = at if self.base + live > threshold else hot
            if at - hot < WINDOW // 4 and at not in self.candidates:
                ends.append(at)
        for end in reversed(ends):
            self._find_candidates(end)

    def lowest_peak(self) -> int:
        memory, best = self.memory, [0]
        for end, live in enumerate(memory.during):
            least, after = max(best[end], live), memory.before[end + 1]
            for candidate in self.candidates.get(end, ()):
                if after + candidate.fixed < least:
                    peak = after + candidate.peak(candidate.choices[-1])
                    least = min(least, max(peak, best[end + 1 - candidate.length]))
            best.append(least)
        return self.base + best[-1]

    def cheapest_loops(self, limit: float) -> list[tuple[int, Candidate, Extent]]:
        """The end, candidate and number of pieces of each loop, last first."""
        memory, limit = self.memory, limit - self.base
        costs = [0.0]
        picks: list[tuple[Candidate, Extent] | None] = []
        for end, live in enumerate(memory.during):
            cost, pick = costs[end] if live <= limit else math.inf, None
            room = limit - memory.before[end + 1]
            for candidate in self.candidates.get(end, ()):
                earlier = costs[end + 1 - candidate.length]
                if earlier < cost and candidate.peak(candidate.choices[-1]) <= room:
                    pieces = next(n for n in candidate.choices if candidate.peak(n) <= room)
                    total = earlier + assumed(pieces) * (
                        candidate.reread + candidate.length * _OP_COST
                    )
                    if total < cost:
                        cost, pick = total, (candidate, pieces)
            costs.append(cost)
            picks.append(pick)
        loops, end = [], len(picks) - 1
        while end >= 0:
            if pick := picks[end]:
                loops.append((end, *pick))
            end -= pick[0].length if pick else 1
        return loops

    def build(self, limit: float) -> int:
        """Replace the graph's nodes by a new list, and return how many loops were made."""
        nodes, made = list(self.nodes), 0
        for end, candidate, pieces in self.cheapest_loops(limit):
            # The candidate may come from a look-alike, so nothing but this growth is relied on.
            chain, start = Chain(self.links, end, candidate.loop), end + 1 - candidate.length
            reached = _can_end_in(nodes[end], candidate.loop) and start in chain.grow(
                candidate.length
            )
            if reached and pieces in chain.choices():
                ahead = [nodes[at] for at in reversed(chain.ahead)]
                nodes[start : end + 1] = [*ahead, loop_over(self.memory, chain.members, pieces)]
                made += 1
        self.memory.graph.nodes = nodes
        return made

    def undo(self) -> None:
        self.memory.graph.nodes = self.nodes
        for node in self.nodes:
            for result in node.results:
                result.node = node


def _can_end_in(node: Node, loop: int) -> bool:
    if isinstance(node, Compute) and axis_of(node, 0, loop) is None:
        return can_accumulate_along(node, loop)
    return not isinstance(node, Compute) or node.is_parallel(loop)


def _planners(graphs: list[Graph]) -> list[_Planner]:
    planners = [_Planner(Memory(graph), 0) for graph in graphs]
    for planner in planners:
        for node, live in zip(planner.nodes, planner.memory.during, strict=True):
            if isinstance(node, Loop):
                planners.append(
                    _Planner(Memory(node.body, owns_outside=False), planner.base + live)
                )
    return planners


def _peak(planners: list[_Planner]) -> int:
    return max((p.base + live for p in planners for live in p.memory.during), default=0)


def _lowest_peak(planners: list[_Planner]) -> int:
    """Explores ever lower points, until the peak that loops can reach is above the rest."""
    lowest = _peak(planners)
    floor = max(p.base + max(p.memory.before[0], p.memory.before[-1]) for p in planners)
    threshold = math.inf
    while lowest <= threshold and lowest > floor * _SLACK:
        threshold = max(0.6 * lowest, floor)
        for planner in planners:
            planner.explore(threshold)
        lowest = max(planner.lowest_peak() for planner in planners)
    return lowest


@dataclass(frozen=True)
class TileAtPeak(GraphPass):
    """Run the chains of ops that hold the peak in loops, a piece of one axis at a time.

    The axis may be channels, heads, rows or the batch, or a reduction of the chain's last op. No
    element is computed twice, and tiles are as large as the lowest reachable peak allows.
    """

    name = "tile-at-peak"

    smallest: int = option(4096, SMALLEST_HELP)

    def rewrite(self, graphs: list[Graph], log: Log) -> None:
        planners = _planners(graphs)
        for share in _ROUNDS:
            peak = _peak(planners)
            if peak <= 4 * self.smallest:
                return
            lowest = _lowest_peak(planners)
            if lowest > share * peak:
                return
            limit = min(max(lowest * _SLACK, 4 * self.smallest), (lowest + peak) / 2)
            made = [planner.build(limit) for planner in planners]
            earlier, planners = planners, _planners(graphs)
            if _peak(planners) >= peak:
                for planner in earlier:
                    planner.undo()
                return
            log.count(self, "loops", sum(made))
            for graph, count in zip(graphs, made, strict=False):
                graph.changed |= count > 0
