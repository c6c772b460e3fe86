"""Cuts the chains that hold a function's peak into pieces.

A round first finds the lowest peak that any choice of chains reaches, over all the graphs. Then it
cuts the cheapest chains that stay just above that, so no tile is smaller than it must be. The
bodies of its loops take part in the next round.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from bufferkit_passes.passes import Log, option
from bufferkit_passes.tensor.chains import Candidate
from bufferkit_passes.tensor.graph import Graph, Loop
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.rewriting import SMALLEST_HELP, GraphPass
from bufferkit_passes.tensor.selection import Selection

# The peak may stay this far above the lowest possible, for the sake of larger tiles.
_SLACK = 1.03
_SLACK_FOR_STRIPES = 1.12  # Each further stripe is more code.
# Each round must bring the peak down to this share of what it was,
_ROUNDS = (0.98, 0.93, 0.93)
# and what takes more code, or a gamble, to this share of what plain loops reach.
_CLEARLY_LOWER = 0.85


def _selections(graphs: list[Graph]) -> list[Selection]:
    found = [Selection(Memory(graph), 0) for graph in graphs]
    for outer in found:
        for node, live in zip(outer.nodes, outer.memory.during, strict=True):
            if isinstance(node, Loop):
                found.append(Selection(outer.memory.within(node), outer.base + live))
    return found


def _peak(selections: list[Selection]) -> int:
    return max((s.base + live for s in selections for live in s.memory.during), default=0)


def _lowest_peak(selections: list[Selection], known: int) -> int:
    """Explores ever lower points, until the peak that can be reached is above all the others."""
    floor = max(s.base + max(s.memory.before[0], s.memory.before[-1]) for s in selections)
    lowest, threshold = known, math.inf
    while floor * _SLACK < lowest <= threshold:
        threshold = max(0.6 * lowest, floor)
        for selection in selections:
            selection.explore(threshold)
        lowest = max(selection.lowest_peak() for selection in selections)
    return lowest


def _lowest_with(selections: list[Selection], switch: str, lowest: int) -> int:
    """Turn on a switch of every selection, if that lowers the peak clearly."""
    for selection in selections:
        setattr(selection, switch, True)
    if (lower := _lowest_peak(selections, lowest)) <= _CLEARLY_LOWER * lowest:
        return lower
    for selection in selections:
        setattr(selection, switch, False)
    return lowest


@dataclass
class _Outcome:
    peak: int
    without_nesting: float = math.inf  # what the first round alone could have reached
    rounds: list[list[Selection]] = field(default_factory=list)
    cuts: list[tuple[Graph, Candidate]] = field(default_factory=list)


@dataclass(frozen=True)
class TileAtPeak(GraphPass):
    """Run the chains of ops that hold the peak in loops, a piece of one axis at a time.

    The axis may be channels, heads, rows or the batch, or a reduction of the chain's last op.
    Convolutions may run in stripes that hand their shared rows on. No element is computed twice,
    and tiles are as large as the lowest reachable peak allows.
    """

    name = "tile-at-peak"

    smallest: int = option(4096, SMALLEST_HELP)
    stripes: bool = option(True, "Also cut across convolution windows, which takes more code.")

    def rewrite(self, graphs: list[Graph], log: Log) -> None:
        outcome = self._tile(graphs, count_on_nesting=True)
        if outcome.peak > outcome.without_nesting * _SLACK:
            for selections in reversed(outcome.rounds):
                for selection in selections:
                    selection.undo()
            outcome = self._tile(graphs, count_on_nesting=False)
        for graph, candidate in outcome.cuts:
            graph.changed = True
            log.count(self, "striped chains" if candidate.striped else "loops")

    def _tile(self, graphs: list[Graph], *, count_on_nesting: bool) -> _Outcome:
        selections = _selections(graphs)
        outcome, enough = _Outcome(_peak(selections)), 4 * self.smallest
        for share in _ROUNDS:
            if outcome.peak <= enough:
                break
            lowest = _lowest_peak(selections, outcome.peak)
            if self.stripes:
                lowest = _lowest_with(selections, "may_stripe", lowest)
            if count_on_nesting and not outcome.rounds:
                plain, lowest = lowest, _lowest_with(selections, "counts_on_nesting", lowest)
                outcome.without_nesting = plain if lowest < plain else math.inf
            if lowest > share * outcome.peak:
                break
            slack = _SLACK_FOR_STRIPES if selections[0].may_stripe else _SLACK
            limit = min(max(lowest * slack, enough), (lowest + outcome.peak) / 2)
            cuts = [(s.memory.graph, candidate) for s in selections for candidate in s.cut(limit)]
            earlier, selections = selections, _selections(graphs)
            if _peak(selections) >= outcome.peak:
                for selection in earlier:
                    selection.undo()
                break
            outcome.peak = _peak(selections)
            outcome.rounds.append(earlier)
            outcome.cuts += cuts
        return outcome
