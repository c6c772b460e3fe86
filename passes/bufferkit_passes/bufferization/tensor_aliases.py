"""Which tensors may share memory once bufferized, and which of them may then be written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from bufferkit_passes import ops
from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.analysis.writes import written_operands
from bufferkit_passes.bindings import TO_BUFFER, defining_op, ir
from bufferkit_passes.graphs import post_order
from bufferkit_passes.traversal import exits, terminator

VIEWS = frozenset(
    f"tensor.{name}"
    for name in ("extract_slice", "cast", "bitcast", "expand_shape", "collapse_shape", "reshape")
)
_INSERTS = ("tensor.insert", "tensor.insert_slice", "tensor.parallel_insert_slice")
_WRITE_SECOND = (
    *_INSERTS,
    "tensor.scatter",
    "vector.transfer_write",
    "bufferization.materialize_in_destination",
)
_UNDEFINED = ("tensor.empty", "bufferization.alloc_tensor")


def tensors(values: Iterable[ir.Value]) -> list[ir.Value]:
    return [value for value in values if is_tensor(value.type)]


def destinations(op: ir.Operation) -> list[ir.Value]:
    """The tensors that `op` overwrites if it bufferizes in place, in the order of its results."""
    name = op.name
    if name in _WRITE_SECOND:
        return tensors([op.operands[1]])
    if name == "vector.scatter":
        return tensors([op.operands[0]])
    if name.startswith("linalg.") and len(op.results):
        return tensors(written_operands(op))[-len(op.results) :]
    if name == "scf.forall" or (name == TO_BUFFER and "read_only" not in op.attributes):
        return tensors([*op.operands])
    return []


class TensorAliases:
    def __init__(
        self, every_op: list[ir.Operation], functions: dict[ir.Operation, dict[str, ir.Operation]]
    ) -> None:
        """`functions` has, by module and name, those whose calls will be bufferized."""
        self._functions = functions
        # Links that never stand for a copy: views, and what branches choose between.
        self.viewed: dict[ir.Value, list[ir.Value]] = defaultdict(list)
        self.overwritten: dict[ir.Value, ir.Value] = {}  # result: the destination it replaces
        self._carried: dict[ir.Value, list[ir.Value]] = defaultdict(list)  # by loops and calls
        self._written: list[ir.Value] = []
        for op in every_op:
            self._read(op)
        self.may_be_written = set(post_order(self._written, self._sources, set()))

    def _sources(self, value: ir.Value) -> list[ir.Value]:
        return self.viewed.get(value, []) + self._carried.get(value, [])

    def _link(
        self,
        links: dict[ir.Value, list[ir.Value]],
        sinks: Iterable[ir.Value],
        sources: Iterable[ir.Value],
    ) -> None:
        """Pair from the end, since forwarded values trail."""
        for sink, source in zip([*sinks][::-1], [*sources][::-1], strict=False):
            if is_tensor(sink.type):
                links[sink].append(source)

    def _read(self, op: ir.Operation) -> None:
        name, behaviour = op.name, ops.behaviour_of(op.name)
        if name in VIEWS:
            self.viewed[op.results[0]].append(op.operands[0])
        elif name == "arith.select":
            self._link(self.viewed, [op.results[0]] * 2, op.operands)
        elif name == "func.call":
            self._read_call(op)
        elif name in ops.BRANCHES:
            arguments = [value for block in [*op.successors] for value in block.arguments]
            self._link(self.viewed, arguments, op.operands)
        elif behaviour.regions == "branch":
            for leaving in (end for region in op.regions for end in exits(region)):
                self._link(self.viewed, op.results, leaving.operands)
        elif behaviour.regions:
            first, last = op.regions[0].blocks[0], op.regions[len(op.regions) - 1].blocks[0]
            for source in (op, terminator(last)):
                self._link(self._carried, first.arguments, source.operands)
            forwarded = first.arguments if first == last else terminator(first).operands
            self._link(self._carried, op.results, forwarded)
            if first != last:
                self._link(self._carried, last.arguments, forwarded)
        elif written := destinations(op):
            self._written += written
            self.overwritten.update(zip(tensors([*op.results]), written, strict=False))
        elif not behaviour.known and len(op.results):
            self._written += tensors([*op.operands])

    def callee_of(self, call: ir.Operation) -> ir.Operation | None:
        """The called function, if its body is known."""
        module = call.parent
        while module is not None and module not in self._functions:
            module = module.parent
        callee = self._functions.get(module, {}).get(call.attributes["callee"].value)
        return callee if callee and len(callee.regions[0].blocks) else None

    def _read_call(self, call: ir.Operation) -> None:
        if (callee := self.callee_of(call)) is None:
            self._written += tensors([*call.operands])
            return
        self._link(self._carried, callee.regions[0].blocks[0].arguments, call.operands)
        for leaving in exits(callee.regions[0]):
            self._link(self._carried, call.results, leaving.operands)

    def written_operands(self, op: ir.Operation) -> list[int]:
        """The positions of the tensors that `op` itself, its regions or its callee may write."""
        operands = [*op.operands]
        if op.name == "func.call" and (callee := self.callee_of(op)):
            formals = callee.regions[0].blocks[0].arguments
            return [i for i, formal in enumerate(formals) if formal in self.may_be_written]
        if op.name in ("scf.for", "scf.while"):
            carried = [*op.regions[0].blocks[0].arguments][::-1]
            pairs = zip(reversed(range(len(operands))), carried, strict=False)
            return sorted(i for i, argument in pairs if argument in self.may_be_written)
        if op.name == "func.call":
            return [i for i, value in enumerate(operands) if is_tensor(value.type)]
        count = len(destinations(op))
        first = (
            1
            if op.name in _WRITE_SECOND
            else 0
            if op.name == "vector.scatter"
            else len(operands) - count
        )
        return [*range(first, first + count)]

    def _passed_through(self, value: ir.Value) -> list[ir.Value]:
        """The tensors that `value` may be a view of, or hold as an inserted slice."""
        op = defining_op(value)
        if op and op.name == "func.call":
            return tensors([*op.operands]) if self._may_return_argument(value) else []
        if op and op.name == "tensor.insert_slice" and self._updates_slice(op.operands[0]):
            return [op.operands[0]]
        return self.viewed.get(value, [])

    def _updates_slice(self, value: ir.Value) -> bool:
        while value in self.overwritten:
            value = self.overwritten[value]
        return value in self.viewed or value in self._carried

    def _may_return_argument(self, result: ir.Value) -> bool:
        inside = post_order(self._carried.get(result, []), lambda v: self.viewed.get(v, []), set())
        owners = (defining_op(value) for value in inside if value not in self.viewed)
        return any(op is None or op.name == "func.call" for op in owners)

    def shares(self, value: ir.Value) -> set[ir.Value]:
        """Tensors whose memory `value` may be in. Two that are read together share by these only.

        A result that overwrites its destination counts as new, since upstream copies the
        destination if it is still read.
        """
        return set(post_order([value], self._passed_through, set()))

    def lineage(self, value: ir.Value) -> list[ir.Value]:
        """All tensors of the same function that may have had the memory of `value` before."""

        def before(later: ir.Value) -> list[ir.Value]:
            op = defining_op(later)
            if later in self.overwritten:
                return [self.overwritten[later]]
            if op and (op.name == "func.call" or later in self._carried):
                return tensors([*op.operands])
            return self.viewed.get(later, [])

        return post_order([value], before, set())

    def is_unwritable(self, value: ir.Value) -> bool:
        """Whether writing to `value` would hit a constant, or memory that others have filled."""
        if (op := defining_op(value)) is None:
            return False
        if op.name in _UNDEFINED and not tensors([*op.operands]):
            users = [use.owner.operation.name for use in value.uses]
            return len(users) - users.count("tensor.dim") > 1 and value in self.may_be_written
        if op.name == "bufferization.to_tensor":
            return "writable" not in op.attributes
        foreign = not ops.behaviour_of(op.name).known and not op.name.startswith("bufferization.")
        return op.name == "arith.constant" or foreign
