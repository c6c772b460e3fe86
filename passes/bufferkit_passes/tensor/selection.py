"""Which chains of one graph to cut, by dynamic programming over its order of nodes."""

from __future__ import annotations

import math
from typing import Any

from bufferkit_passes.tensor.chains import WINDOW, Candidate, Chain, Links, can_end_in, loops_of
from bufferkit_passes.tensor.extents import Extent, assumed
from bufferkit_passes.tensor.graph import Assemble, Compute
from bufferkit_passes.tensor.loops import loop_over
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.stripes import StripeLinks, has_windows, stripe_candidates, stripes_of
from bufferkit_passes.tensor.values import Slice, views_of

# What one more op costs, as bytes loaded: when it runs in a loop, and when it is written out.
_OP_COST = 20_000
_STRIPED_OP_COST = 2_000_000
# Chains are sought that end within this many nodes after a point that is too high.
_REACH = 8


class Selection:
    """`base` bytes are live around the graph."""

    def __init__(self, memory: Memory, base: int) -> None:
        self.memory, self.base = memory, base
        self.nodes = memory.graph.nodes
        self.links, self.stripe_links = Links(memory), StripeLinks(memory)
        self.loops: dict[int, list[Candidate]] = {}  # by last node
        self.stripes: dict[int, list[Candidate]] = {}
        self.may_stripe = False
        self.counts_on_nesting = False
        self.remembered: dict[tuple[int, ...], tuple[list[Candidate], list[int]]] = {}
        self.signatures: dict[Any, int] = {}
        self.kinds = [-1] * len(self.nodes)
        self.followed: set[tuple[int, int]] = set()

    def _kind(self, at: int) -> int:
        """Equal for nodes that look the same to a chain, as those of repeated layers do."""
        if self.kinds[at] < 0:
            memory, node = self.memory, self.nodes[at]
            before = memory.before[at]
            facts: list[Any] = [memory.during[at] - before, memory.before[at + 1] - before]
            if isinstance(node, Compute):
                facts += [node.extents, *(read.map for read in node.reads)]
                facts += [write.loops for write in node.writes]
            elif isinstance(node, Assemble):
                facts += [box for _, box in node.pieces]
            for value in (*memory.operands[at], *node.results):
                if storage := memory.storage.get(value.base):
                    born, dies = min(at - storage.born, WINDOW), min(storage.dies - at, WINDOW)
                    facts += [born, dies, storage.nbytes, value.base.shape]
                    facts += [v.box if isinstance(v, Slice) else v.shape for v in views_of(value)]
            self.kinds[at] = self.signatures.setdefault(tuple(facts), len(self.signatures))
        return self.kinds[at]

    def _loops_ending_in(self, end: int) -> list[int]:
        node = self.nodes[end]
        is_needed = all(self.memory.storage[result].dies > end for result in node.results)
        return [loop for loop in loops_of(node) if is_needed and can_end_in(node, loop)]

    def _loop_candidates(self, end: int) -> list[Candidate]:
        key = tuple([self._kind(at) for at in range(max(0, end - WINDOW + 1), end + 1)])
        if key not in self.remembered:
            found, unfinished = self.remembered[key] = [], []
            for loop in self._loops_ending_in(end):
                chain = Chain(self.links, end, loop)
                found += filter(None, map(chain.candidate, chain.grow(WINDOW)))
                unfinished += [loop] * bool(chain.pending)
        found, unfinished = self.remembered[key]
        for loop in unfinished:  # Such a chain, over a batch perhaps, is followed only once.
            if (end, loop) not in self.followed:
                chain = Chain(self.links, end, loop)
                starts = (start for start in chain.grow(end + 1) if end - start >= WINDOW)
                found = [*found, *filter(None, map(chain.candidate, starts))]
                self.followed.update(chain.members.items())
        return found

    def _stripe_candidates(self, end: int) -> list[Candidate]:
        before = self.memory.before
        is_low = end + 2 == len(before) or before[end + 1] < before[end + 2]
        is_low = is_low or before[end + 1] < before[end]
        if not is_low or not any(map(has_windows, self.nodes[max(0, end - WINDOW) : end + 1])):
            return []
        loops = self._loops_ending_in(end)
        return [c for loop in loops for c in stripe_candidates(self.stripe_links, end, loop)]

    def explore(self, threshold: float) -> None:
        """Find the chains that end at, or soon after, a point that is above `threshold`."""
        hot, ends = -_REACH, []
        for at, live in enumerate(self.memory.during):
            hot = at if self.base + live > threshold else hot
            if at - hot < _REACH:
                ends.append(at)
        for end in reversed(ends):
            if end not in self.loops:
                self.loops[end] = self._loop_candidates(end)
            if self.may_stripe and end not in self.stripes:
                self.stripes[end] = self._stripe_candidates(end)

    def _candidates(self, end: int) -> list[Candidate]:
        loops = self.loops.get(end, [])
        return loops + self.stripes.get(end, []) if self.may_stripe else loops

    def _peak(self, end: int, candidate: Candidate, pieces: Extent) -> int:
        after = self.memory.before[end + 1]
        around, tile = after + candidate.fixed, candidate.divided // assumed(pieces)
        # Attention over a long sequence has few heads, but each can then be cut into rows.
        if self.counts_on_nesting and pieces == candidate.choices[-1] and not candidate.striped:
            tile = tile if tile < around else max(tile // 16, around // 3)
        return max(after + candidate.ahead, around + tile)

    def lowest_peak(self) -> int:
        memory, best = self.memory, [0]
        for end, live in enumerate(memory.during):
            least, after = max(best[end], live), memory.before[end + 1]
            for candidate in self._candidates(end):
                earlier = best[end + 1 - candidate.length]
                if after + candidate.fixed < least > earlier:
                    peak = self._peak(end, candidate, candidate.choices[-1])
                    least = min(least, max(peak, earlier))
            best.append(least)
        return self.base + best[-1]

    def _cheapest(self, limit: float) -> list[tuple[int, Candidate, Extent]]:
        """The end, candidate and number of pieces of each chain to cut, last first."""
        limit -= self.base
        costs = [0.0]
        picks: list[tuple[Candidate, Extent] | None] = []
        for end, live in enumerate(self.memory.during):
            cost, pick = costs[end] if live <= limit else math.inf, None
            for candidate in self._candidates(end):
                earlier = costs[end + 1 - candidate.length]
                if earlier < cost and self._peak(end, candidate, candidate.choices[-1]) <= limit:
                    pieces = next(
                        n for n in candidate.choices if self._peak(end, candidate, n) <= limit
                    )
                    ops = candidate.length * (_STRIPED_OP_COST if candidate.striped else _OP_COST)
                    total = earlier + assumed(pieces) * (candidate.reread + ops)
                    if total < cost:
                        cost, pick = total, (candidate, pieces)
            costs.append(cost)
            picks.append(pick)
        chosen, end = [], len(picks) - 1
        while end >= 0:
            if pick := picks[end]:
                chosen.append((end, *pick))
            end -= pick[0].length if pick else 1
        return chosen

    def cut(self, limit: float) -> list[Candidate]:
        """Give the graph new nodes whose peak should be within `limit`. Returns what was cut."""
        nodes, made = list(self.nodes), []
        for end, candidate, pieces in self._cheapest(limit):
            # The candidate may come from a look-alike, so nothing but this growth is relied on.
            links = self.stripe_links if candidate.striped else self.links
            chain, start = Chain(links, end, candidate.loop), end + 1 - candidate.length
            if candidate.loop not in self._loops_ending_in(end):
                continue
            if start in chain.grow(candidate.length) and pieces in chain.choices():
                new = [nodes[at] for at in reversed(chain.ahead)]
                if candidate.striped:
                    new += stripes_of(self.memory, chain.members, pieces)
                else:
                    new.append(loop_over(self.memory, chain.members, pieces))
                nodes[start : end + 1] = new
                made.append(candidate)
        self.memory.graph.nodes = nodes
        return made

    def undo(self) -> None:
        self.memory.graph.nodes = self.nodes
        for node in self.nodes:
            for result in node.results:
                result.node = node
