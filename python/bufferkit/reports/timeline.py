"""Walks a buffer program in order, through its calls, noting when each piece of memory is in use.

A *block* is memory that the program takes: a heap allocation, an arena, a stack buffer. A *use*
is one buffer's stay in a block. Loops are walked once and both branches in turn.
"""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass, field

from bufferkit_passes import editing, ops
from bufferkit_passes.analysis.calls import Program
from bufferkit_passes.analysis.flow import Flow, Kind, Step, Variable
from bufferkit_passes.analysis.sizes import DYNAMIC, element_bytes
from bufferkit_passes.analysis.writes import written_operands
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import OUT_PARAM
from bufferkit_passes.planning.arenas import POOL
from bufferkit_passes.planning.extents import Extents
from bufferkit_passes.planning.lifetimes import RETURNED, find_reaches
from bufferkit_passes.planning.places import Places
from bufferkit_passes.planning.polynomials import Atom, Polynomial, atoms_under, evaluate
from bufferkit_passes.traversal import Nested, run_nested

_MOST_STEPS = 1_000_000  # Calls multiply a program's length; beyond this they are not entered.
_FILLS = ("linalg.fill", "memref.copy", "linalg.copy")


@dataclass(eq=False)
class Span:
    size: int
    start: int
    end: int  # inclusive


@dataclass(eq=False)
class Block(Span):
    kind: str  # "heap", "result", "arena", "stack", "global" or "argument"
    name: str = ""
    padding: int = 0  # what an aligned allocation asks malloc for beyond its size


@dataclass(eq=False)
class Use(Span):
    block: Block
    offset: int
    type: str
    allocation: ir.Operation
    producer: ir.Operation
    is_frame: bool = False  # it only holds other uses


@dataclass
class Timeline:
    blocks: list[Block] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    length: int = 0
    exact: bool = True  # every size is known, and no allocation exists several times at once


class _Function:
    """What is the same for every call of one function."""

    def __init__(self, flow: Flow, *, until_block_ends: bool) -> None:
        self.flow, self.extents, self.places = flow, Extents(flow), Places(flow)
        if until_block_ends:
            for step, place in self.places.of_step.items():
                for variable in step.defines:
                    variable.last = max(variable.last, place.node.end)
        self.reaches = find_reaches(flow, {})
        self.producers: dict[ir.Value, ir.Operation] = {}
        for step, _ in flow.steps:
            if step.kind in (Kind.USE, Kind.CALL):
                for value in written_operands(step.op):
                    self._note_writer(value, step.op)

    def _note_writer(self, value: ir.Value, op: ir.Operation) -> None:
        """The op that computes a buffer names it, not the one that first clears it."""
        if alias := self.flow.alias_of.get(value):
            known = self.producers.get(alias.variable.value)
            if known is None or (known.name in _FILLS and op.name not in _FILLS):
                self.producers[alias.variable.value] = op


class _Call:
    """One call of a function, with the values and the memory that its arguments have."""

    def __init__(self, function: _Function, timeline: Timeline, known: dict[object, int]) -> None:
        self.function, self.timeline, self.known = function, timeline, known
        self.homes: dict[ir.Value, tuple[Block, int, Use | None]] = {}
        self.open: list[tuple[Span, Variable]] = []  # whose ends are known once the walk is over

    def number(self, polynomial: Polynomial) -> int:
        def is_known(leaf: Atom) -> bool:
            return (leaf.value, leaf.axis) in self.known

        if polynomial.constant is not None:
            return polynomial.constant
        bound = self.function.extents.algebra.upper_bound(polynomial, is_known)
        if bound is None:
            self.timeline.exact = False
            return 0
        values = evaluate(atoms_under([bound]), lambda leaf: self.known[leaf.value, leaf.axis])
        return bound.value_with(values)

    def shape_of(self, buffer: ir.Value) -> list[int]:
        extents = iter(self.function.extents.of(buffer))
        return [
            max(self.number(next(extents)), 0) if n == DYNAMIC else n for n in buffer.type.shape
        ]

    def bytes_of(self, buffer: ir.Value) -> int:
        ranked = isinstance(buffer.type, ir.MemRefType)
        width = element_bytes(buffer.type.element_type) if ranked else None
        self.timeline.exact &= width is not None
        return width * math.prod(self.shape_of(buffer)) if width else 0

    def add_use(
        self, buffer: ir.Value, op: ir.Operation, block: Block, offset: int, start: int
    ) -> Use:
        variable = self.function.flow.alias_of[buffer].variable
        shape = self.shape_of(buffer) if isinstance(buffer.type, ir.MemRefType) else []
        type_ = "x".join([*map(str, shape), str(buffer.type.element_type)])
        producer = self.function.producers.get(variable.value, op)
        use = Use(self.bytes_of(buffer), start, start, block, offset, type_, op, producer)
        self.timeline.uses.append(use)
        self.open.append((use, variable))
        self.homes[buffer] = block, offset, use
        return use

    def add_block(
        self, buffer: ir.Value, op: ir.Operation, kind: str, start: int, name: str = ""
    ) -> None:
        block = Block(self.bytes_of(buffer), start, start, kind, name)
        if kind in ("heap", "arena") and "alignment" in op.attributes:
            block.padding = op.attributes["alignment"].value
        self.timeline.blocks.append(block)
        self.open.append((block, self.function.flow.alias_of[buffer].variable))
        self.add_use(buffer, op, block, 0, start)


class _Walker:
    def __init__(self, *, until_block_ends: bool) -> None:
        self.timeline = Timeline()
        self.until_block_ends = until_block_ends
        self.functions: dict[Flow, _Function] = {}
        self.active: set[Flow] = set()

    def function(self, flow: Flow) -> _Function:
        if flow not in self.functions:
            self.functions[flow] = _Function(flow, until_block_ends=self.until_block_ends)
        return self.functions[flow]

    def walk(self, call: _Call) -> Nested[list[Span]]:
        """Returns the spans that outlive the call."""
        flow, timeline = call.function.flow, self.timeline
        self.active.add(flow)
        positions, times = [0], [timeline.length]
        for step in sorted((step for step, _ in flow.steps), key=lambda step: step.position):
            if step.kind is not Kind.NESTED and step.kind is not Kind.SCOPE:
                yield from self.visit(call, step)
                positions.append(step.position)
                timeline.length += _takes_time(step)
                times.append(timeline.length - 1)
        self.active.remove(flow)
        escaping = []
        for span, variable in call.open:
            reach = call.function.reaches[variable]
            last = flow.graph.end if reach.fate & RETURNED else reach.last
            span.end = max(span.end, times[bisect.bisect_right(positions, last) - 1])
            escaping += [span] if reach.fate & RETURNED else []
            timeline.exact &= not (isinstance(span, Block) and reach.first < variable.position)
        return escaping

    def visit(self, call: _Call, step: Step) -> Nested[None]:
        op, now = step.op, self.timeline.length
        if step.call:
            yield from self.enter(call, step)
        elif op.name == "memref.view" and ops.PLANNED in op.attributes:
            if home := call.homes.get(op.operands[0]):
                block, base, parent = home
                offset = base + call.number(call.function.extents.number(op.operands[1]))
                if op.results[0] not in call.homes:
                    call.add_use(op.results[0], op, block, offset, now)
                if parent:
                    parent.is_frame = True
        elif step.defines and step.defines[0].op is op and not step.defines[0].stand_in:
            buffer = step.defines[0].value
            if POOL in op.attributes:
                call.add_block(buffer, op, "arena", now, op.attributes[POOL].value)
            elif ops.behaviour_of(op.name).allocates:
                call.add_block(buffer, op, "heap", now)
            elif op.name == "memref.alloca":
                call.add_block(buffer, op, "stack", now)
            elif op.name == "memref.get_global" and _holds_plan(buffer):
                call.add_block(buffer, op, "global", now, op.attributes["name"].value)

    def enter(self, call: _Call, step: Step) -> Nested[None]:
        assert step.call is not None
        callee, timeline = step.call.callee, self.timeline
        if callee is None or callee in self.active or timeline.length > _MOST_STEPS:
            timeline.exact &= callee is None and not step.defines
            for result in step.defines:
                call.add_block(result.value, step.op, "heap", timeline.length)
            return
        inner = _Call(self.function(callee), timeline, {})
        formals = callee.op.regions[0].blocks[0].arguments
        exact, extents = timeline.exact, call.function.extents
        for formal, actual in zip(formals, step.op.operands, strict=True):
            if actual in call.homes:
                inner.homes[formal] = call.homes[actual]
            for axis, polynomial in _numbers_of(actual, extents):
                timeline.exact = True  # An argument that is unknown matters only if a size uses it.
                number = call.number(polynomial)
                inner.known |= {(formal, axis): number} if timeline.exact else {}
        timeline.exact = exact
        for span in (yield self.walk(inner)):
            call.open += [(span, result) for result in step.defines]


def _takes_time(step: Step) -> bool:
    """Views, allocations and frees count with the op after them."""
    behaviour = ops.behaviour_of(step.op.name)
    if step.kind is Kind.ALLOCATE:
        return step.op.name != "memref.alloc"
    return step.kind in (Kind.USE, Kind.CALL) and behaviour.view_of is None


def _holds_plan(buffer: ir.Value) -> bool:
    return any(ops.PLANNED in use.owner.operation.attributes for use in buffer.uses)


def _numbers_of(value: ir.Value, extents: Extents) -> list[tuple[int | None, Polynomial]]:
    if isinstance(value.type, ir.MemRefType):
        axes = [axis for axis, size in enumerate(value.type.shape) if size == DYNAMIC]
        return list(zip(axes, extents.of(value), strict=True))
    is_integer = isinstance(value.type, (ir.IndexType, ir.IntegerType))
    return [(None, extents.number(value))] if is_integer else []


def timeline_of(
    program: Program, entry: str, extent: int, *, until_block_ends: bool = False
) -> Timeline:
    """`extent` stands for each dynamic extent and integer argument of the entry function.

    With `until_block_ends`, a buffer lives to the end of its block, as upstream's frees have it.
    """
    walker, flow = _Walker(until_block_ends=until_block_ends), program.by_name[entry]
    function = walker.function(flow)
    arguments = [*flow.op.regions[0].blocks[0].arguments]
    known: dict[object, int] = {
        (v, axis): extent for v in arguments for axis, _ in _numbers_of(v, function.extents)
    }
    call, timeline = _Call(function, walker.timeline, known), walker.timeline
    for argument, marks in zip(
        arguments, editing.signature_attributes(flow.op, "arg"), strict=True
    ):
        if POOL in marks or OUT_PARAM in marks:
            call.add_block(
                argument, flow.op, "argument", 0, marks[POOL].value if POOL in marks else ""
            )
    for span in run_nested(walker.walk(call)):
        if isinstance(span, Block) and span.kind == "heap":
            span.kind = "result"
    timeline.length = max(
        [timeline.length, 1, *(span.end + 1 for span in timeline.blocks + timeline.uses)]
    )
    for block in timeline.blocks:
        if block.kind in ("argument", "global"):  # Their size may be dynamic; their contents tell.
            ends = [u.offset + u.size for u in timeline.uses if u.block is block and not u.is_frame]
            block.size = max(ends, default=block.size) if block.name else block.size
        if block.kind in ("argument", "global", "stack"):
            block.start, block.end = 0, timeline.length - 1
    timeline.uses = [use for use in timeline.uses if not use.is_frame]
    return timeline
