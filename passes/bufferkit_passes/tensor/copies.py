"""Reads the operand of a transpose or broadcast in place of its result."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.tensor.graph import Compute, Graph, Read, Use
from bufferkit_passes.tensor.maps import ZERO, Index, composed
from bufferkit_passes.tensor.rewriting import LocalPass
from bufferkit_passes.tensor.values import Outside, Result, Value


def _can_fold(use: Use) -> bool:
    node, value = use
    if not isinstance(node, Compute) or not isinstance(value, Result):
        return False
    gathers = any(read.value is value and read.map is None for read in node.reads)
    return not gathers and all(write.initial is not value for write in node.writes)


def _through(copy: Compute, read: Read) -> Read:
    source, source_map = copy.reads[0]
    assert read.map is not None and source_map is not None
    loops: list[Index] = [ZERO] * len(copy.extents)
    for loop, index in zip(copy.writes[0].loops, read.map, strict=True):
        loops[loop] = index
    return Read(source, composed(source_map, loops))


def _is_cheap_to_keep(source: Value, result: Value) -> bool:
    base = source.base
    return (isinstance(base, Outside) and not base.dies) or 4 * base.nbytes <= result.nbytes


@dataclass(frozen=True)
class FoldCopies(LocalPass):
    """Fold transposes and broadcasts into the indexing maps of the ops that read them.

    A weight is then never transposed at run time. A copy that some user still needs is folded only
    if keeping its operand costs little.
    """

    name = "fold-copies"

    def rewrite_one(self, graph: Graph) -> int:
        uses, folded = graph.uses(), 0
        for copy in graph.nodes:
            if not isinstance(copy, Compute) or not copy.is_copy():
                continue
            result = copy.results[0]
            users = [use.node for use in uses[result] if _can_fold(use)]
            if len(users) == len(uses[result]) or _is_cheap_to_keep(copy.reads[0].value, result):
                for user in users:
                    assert isinstance(user, Compute)
                    user.reads = [_through(copy, r) if r.value is result else r for r in user.reads]
                folded += len(users)
        if folded:
            graph.remove_dead_nodes()
        return folded
