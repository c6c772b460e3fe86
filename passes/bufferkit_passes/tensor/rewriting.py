"""What the passes on tensor graphs share: read each function once, rewrite, write once."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

from bufferkit_passes.bindings import ir
from bufferkit_passes.passes import Log, Pass, option
from bufferkit_passes.tensor.graph import Graph
from bufferkit_passes.tensor.memory import Memory
from bufferkit_passes.tensor.printer import Printer
from bufferkit_passes.tensor.reader import FunctionReader, Segment
from bufferkit_passes.tensor.values import Scalar
from bufferkit_passes.tensor.writer import GraphWriter
from bufferkit_passes.traversal import functions

SMALLEST_HELP = "Tensors of fewer bytes than this are not worth more ops or loops."


@dataclass(frozen=True)
class GraphPass(Pass):
    @abstractmethod
    def rewrite(self, graphs: list[Graph], log: Log) -> None:
        """Rewrite the graphs of one function, and mark those that are `changed`."""

    def apply(self, root: ir.Operation, log: Log) -> None:
        for function in functions(root):
            segments = FunctionReader(function).segments
            for segment in segments:
                segment.graph.remove_dead_nodes()
            self.rewrite([segment.graph for segment in segments], log)
            if left := _write_back([segment for segment in segments if segment.graph.changed]):
                log.count(self, "runs of ops left unchanged", left)


@dataclass(frozen=True)
class LocalPass(GraphPass):
    """A rewrite that looks at one graph at a time."""

    @abstractmethod
    def rewrite_one(self, graph: Graph) -> int:
        """Returns how many changes were made."""

    def rewrite(self, graphs: list[Graph], log: Log) -> None:
        for graph in graphs:
            if changes := self.rewrite_one(graph):
                graph.changed = True
                log.count(self, "rewrites", changes)


@dataclass(frozen=True)
class SizedPass(LocalPass):
    smallest: int = option(4096, SMALLEST_HELP)


def _parsed(segment: Segment) -> tuple[ir.Module, list[ir.Value]]:
    """The segment's new ops as a function, and the values that its arguments stand for."""
    printer = Printer(segment.ops[-1])
    writer = GraphWriter(printer, Memory(segment.graph))
    writer.write()
    results = []
    for value, (old, shape) in zip(segment.graph.outputs, segment.replaced.items(), strict=True):
        text, type_ = writer.text(value), str(old.type)
        if not isinstance(value, Scalar):
            text = printer.reshape(text, shape)
        cast = f"tensor.cast {text.name} : {text.type} to {type_}"
        results.append((text.name if text.type == type_ else printer.op(cast), type_))
    return ir.Module.parse(printer.function(results)), list(printer.arguments)


def _move_in(segment: Segment, scratch: ir.Module, arguments: list[ir.Value]) -> list[ir.Value]:
    """Returns the values that take the place of `segment.replaced`."""
    block = scratch.body.operations[0].regions[0].blocks[0]
    for argument, value in zip(block.arguments, arguments, strict=True):
        argument.replace_all_uses_with(value)
    *ops, last = block.operations
    for op in ops:
        op.move_before(segment.end)
    return list(last.operands)


def _write_back(changed: list[Segment]) -> int:
    """Returns how many segments had to be left as they were."""
    # Segments refer to each other's old values, so all are printed before any of those goes.
    replacement: dict[ir.Value, ir.Value] = {}
    segments = []
    for segment in changed:
        try:
            pieces = [(piece, *_parsed(piece)) for piece in (*segment.queries, segment)]
        except ir.MLIRError:
            # Once folded, dynamic extents can show a mismatch that the input has only at run time.
            continue
        segments.append(segment)
        for piece, scratch, arguments in pieces:
            replacement.update(
                zip(piece.replaced, _move_in(piece, scratch, arguments), strict=True)
            )
    for old, new in replacement.items():
        while new in replacement:
            new = replacement[new]
        old.replace_all_uses_with(new)
    leftovers = dict.fromkeys(op for segment in segments for op in segment.leftovers)
    for segment in reversed(segments):
        for query in segment.queries:
            query.ops[0].erase()
    for segment in reversed(segments):
        for op in reversed(segment.ops):
            op.erase()
    for op in sorted(leftovers, key=lambda op: op.name != "linalg.fill"):
        if next(iter(op.result.uses), None) is None:
            op.erase()
    return len(changed) - len(segments)
