"""Rewrites of tensor programs that lower their peak memory, one per file.

None recomputes anything, needs the values of weights, or changes a result beyond rounding.
"""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.passes import Log, option
from bufferkit_passes.tensor.assembly import AssembleInPlace
from bufferkit_passes.tensor.concats import SplitConcats
from bufferkit_passes.tensor.copies import FoldCopies
from bufferkit_passes.tensor.destinations import FoldSplats, OwnDestinations
from bufferkit_passes.tensor.fusion import FuseElementwise
from bufferkit_passes.tensor.graph import Graph
from bufferkit_passes.tensor.residuals import AccumulateIntoResiduals
from bufferkit_passes.tensor.rewriting import SMALLEST_HELP, GraphPass
from bufferkit_passes.tensor.schedule import Schedule
from bufferkit_passes.tensor.slices import SplitSliced
from bufferkit_passes.tensor.tiling import TileAtPeak


@dataclass(frozen=True)
class LowerPeak(GraphPass):
    """Run all the rewrites that lower the peak memory of a tensor program, in their best order."""

    name = "lower-peak"

    smallest: int = option(4096, SMALLEST_HELP)
    tile: bool = option(True, "Run `--tile-at-peak`.")
    stripes: bool = option(True, "As for `--tile-at-peak`.")

    def rewrite(self, graphs: list[Graph], log: Log) -> None:
        stages: list[GraphPass] = [
            OwnDestinations(),
            FoldSplats(),
            FoldCopies(),
            SplitSliced(self.smallest),
            SplitConcats(self.smallest),
            FoldCopies(),
            AccumulateIntoResiduals(self.smallest),
            FuseElementwise(),
            Schedule(),
            AssembleInPlace(),
        ]
        for stage in stages + [TileAtPeak(self.smallest, self.stripes)] * self.tile:
            stage.rewrite(graphs, log)


PASSES = (
    LowerPeak,
    OwnDestinations,
    FoldSplats,
    FoldCopies,
    SplitSliced,
    SplitConcats,
    AccumulateIntoResiduals,
    FuseElementwise,
    Schedule,
    AssembleInPlace,
    TileAtPeak,
)
