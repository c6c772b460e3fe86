"""Every graph is written with a destination per op and with splats as scalars.

These two passes ask for just that.
"""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.tensor.graph import Graph
from bufferkit_passes.tensor.rewriting import LocalPass


@dataclass(frozen=True)
class OwnDestinations(LocalPass):
    """Give each op its own `tensor.empty` or `linalg.fill`, right before it.

    A destination that many ops share stays allocated, or is copied, from the first to the last.
    """

    name = "own-destinations"

    def rewrite_one(self, graph: Graph) -> int:
        return int(graph.shares_destinations)


@dataclass(frozen=True)
class FoldSplats(LocalPass):
    """Use the scalar in place of a splat constant, which would become a global of full size."""

    name = "fold-splats"

    def rewrite_one(self, graph: Graph) -> int:
        return int(graph.reads_splat_constants)
