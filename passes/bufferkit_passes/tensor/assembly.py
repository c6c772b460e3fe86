"""Lets producers write into the pads and concats of their results. `memory.py` picks which."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.tensor.graph import Assemble, Compute, Graph
from bufferkit_passes.tensor.rewriting import LocalPass
from bufferkit_passes.tensor.values import Result, Value, sliced


@dataclass(frozen=True)
class AssembleInPlace(LocalPass):
    """Write each operand of a pad or concat straight into its place there, rather than copy it.

    Later users of a padded tensor read it from the pad's interior, so that only one is kept.
    """

    name = "assemble-in-place"

    def rewrite_one(self, graph: Graph) -> int:
        interiors: dict[Value, Value] = {}
        candidates = 0
        for node in graph.nodes:
            if isinstance(node, Assemble):
                candidates += any(isinstance(piece, Result) for piece in node.operands())
                (piece, box), whole = node.pieces[0], node.results[0]
                if node.padding and isinstance(piece, Result) and whole.nbytes < 1.5 * piece.nbytes:
                    interiors.setdefault(piece, sliced(whole, box))
            elif interiors and isinstance(node, Compute):
                node.reads = [
                    read._replace(value=interiors[read.value]) if read.value in interiors else read
                    for read in node.reads
                ]
        graph.assembles_in_place = candidates > 0
        return candidates
