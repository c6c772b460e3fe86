"""Where buffers are written, to tell whether a copy could be told from its source."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from bufferkit_passes import ops
from bufferkit_passes.analysis.aliases import alias_classes, argument_indices
from bufferkit_passes.analysis.calls import Program
from bufferkit_passes.analysis.flow import FIRST_ARGUMENT, SHARED, Flow, Graph, Kind, Step, Variable
from bufferkit_passes.bindings import ir

_OUTSIDE = -1  # the class of all memory that other functions can reach: it may all be one buffer


def written_operands(op: ir.Operation) -> list[ir.Value]:
    writes, operands = ops.behaviour_of(op.name).writes, [*op.operands]
    if writes == "outs":
        if "operandSegmentSizes" in op.attributes:
            return operands[op.attributes["operandSegmentSizes"][0] :]
        single = op.name in ("linalg.transpose", "linalg.broadcast", "linalg.map")
        return operands[-1:] if single else operands
    if writes == "first":
        return [value for value in operands if isinstance(value.type, ir.ShapedType)][:1]
    return {"all": operands, "none": [], "last": operands[-1:]}[writes]


def _is_outside(traits: int) -> bool:
    return bool(traits & SHARED) or traits >= FIRST_ARGUMENT


class Writes:
    """The writes of a whole program."""

    def __init__(self, program: Program) -> None:
        self._traits_written: dict[Flow, int] = defaultdict(int)
        self._tables: dict[Flow, _Table] = {}
        for group in program.groups:
            changed = True
            while changed:
                changed = False
                for flow in group:
                    traits = self._traits_written[flow]
                    for step, _ in flow.steps:
                        traits |= SHARED * self._writes_shared(step)
                        for variable in self.written_by(flow, step):
                            traits |= variable.traits
                    changed |= flow.recursive and traits != self._traits_written[flow]
                    self._traits_written[flow] = traits

    def arguments_written_by(self, flow: Flow) -> list[int]:
        return list(argument_indices(self._traits_written[flow]))

    def written_by(self, flow: Flow, step: Step) -> list[Variable]:
        if step.call and step.call.callee:
            indices = self.arguments_written_by(step.call.callee)
            return [step.call.arguments[index].variable for index in indices]
        if step.kind in (Kind.USE, Kind.CALL, Kind.FREE, Kind.ALLOCATE):
            written = written_operands(step.op)
            return [flow.alias_of[value].variable for value in written if value in flow.alias_of]
        return []

    def _writes_shared(self, step: Step) -> bool:
        if step.call is None:
            return False
        return step.call.callee is None or bool(self._traits_written[step.call.callee] & SHARED)

    def _table(self, flow: Flow) -> _Table:
        if flow not in self._tables:
            self._tables[flow] = _Table(flow, self._each_write(flow))
        return self._tables[flow]

    def _each_write(self, flow: Flow) -> Iterator[tuple[Variable | None, Step, Graph]]:
        for step, graph in flow.steps:
            if self._writes_shared(step):
                yield None, step, graph
            for variable in self.written_by(flow, step):
                yield variable, step, graph

    def may_follow(
        self, flow: Flow, variables: Iterable[Variable], position: int, *, shared: bool = False
    ) -> bool:
        """Whether an alias of `variables` may be written after `position`, here or in a caller.

        With `shared`, so may any memory that other functions can reach.
        """
        pending, visited = [(flow, list(variables), position)], set()
        while pending:
            flow, variables, position = pending.pop()
            table = self._table(flow)
            classes = {key for variable in variables for key in table.keys_of(variable)}
            classes |= {_OUTSIDE} if shared else set()
            if any(table.is_written_after(key, position) for key in classes):
                return True
            if flow not in visited and not classes.isdisjoint(table.returned):
                visited.add(flow)
                pending += [(user, s.defines + s.uses, s.position) for user, s in flow.callers]
        return False


class _Table:
    """For each class of aliases in a function, the spans of positions that a write may follow."""

    def __init__(self, flow: Flow, writes: Iterable[tuple[Variable | None, Step, Graph]]) -> None:
        self._classes = alias_classes(flow)
        self._outside = {self._classes[v][0] for v in flow.variables if _is_outside(v.traits)}
        self.returned = {self._classes[result][0].number for result in flow.results.values()}
        spans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for variable, step, graph in writes:
            span = _span_before(variable, step, graph, flow)
            if variable is None or _is_outside(variable.traits):
                spans[_OUTSIDE].append(span)
            if variable is not None:
                spans[self._classes[variable][0].number].append(span)
        self._starts = {key: sorted(start for start, _ in found) for key, found in spans.items()}
        self._ends = {
            key: list(itertools.accumulate((end for _, end in sorted(found)), max))
            for key, found in spans.items()
        }

    def keys_of(self, variable: Variable) -> list[int]:
        leader = self._classes[variable][0]
        return [leader.number, _OUTSIDE] if leader in self._outside else [leader.number]

    def is_written_after(self, key: int, position: int) -> bool:
        begun = bisect.bisect_right(self._starts.get(key, ()), position)
        return begun > 0 and self._ends[key][begun - 1] > position


def _span_before(
    variable: Variable | None, step: Step, graph: Graph | None, flow: Flow
) -> tuple[int, int]:
    """The positions that this write may come after, with the written memory already there."""
    is_new = variable and variable.op and variable.op.name in ("memref.alloc", "memref.alloca")
    start = variable.position if variable and is_new else -1
    end = step.position
    if step.kind is Kind.FREE or ops.behaviour_of(step.op.name).stand_in:
        end = flow.graph.end  # A free, a pointer and an asynchronous write all have a long reach.
    while graph is not None:
        if graph.is_scope and ops.behaviour_of(graph.op.name).stand_in and graph.start > start:
            end = flow.graph.end
        elif graph.branches_back or (graph.repeats and graph.start > start):
            end = max(end, graph.end)
        graph = graph.parent if graph.start > start else None
    return start, end
