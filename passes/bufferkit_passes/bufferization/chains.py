"""Cuts long chains of in-place updates, on which upstream's analysis takes cubic time.

    %b = to_buffer %link            // counts as a write, so nothing older is read afterwards
    %next = to_tensor %b restrict writable

starts a new alias set in the same memory. Bufferization folds the pair away. A cut hides the
older links from the analysis, so it is made only if nothing but the chain can write to them.
"""

from __future__ import annotations

from typing import NamedTuple

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.bufferization.copies import as_buffer, as_tensor
from bufferkit_passes.bufferization.tensor_aliases import destinations
from bufferkit_passes.editing import Builder

_LONGEST_CHAIN = 12
_NEW_TENSORS = ("empty", "splat", "generate", "from_elements", "pad", "concat")
_STARTS = ("arith.constant", *(f"tensor.{name}" for name in _NEW_TENSORS))


class _Chain(NamedTuple):
    length: int
    dense: bool


def _cut_before(user: ir.Operation, link: ir.Value, *, dense: bool) -> None:
    builder = Builder(user, user.location)
    tensor = as_tensor(builder, as_buffer(builder, link, dense=dense), link.type)
    for index, operand in enumerate([*user.operands]):
        if operand == link:
            user.operands[index] = tensor


def _started_by(value: ir.Value, dense_arguments: bool) -> _Chain | None:
    if op := defining_op(value):
        return _Chain(0, True) if op.name in _STARTS else None
    function = value.owner.owner.operation
    is_argument = function.name == "func.func" and len(function.regions[0].blocks) == 1
    return _Chain(0, dense_arguments) if is_argument else None


def _is_only_read_besides(writer: ir.Operation, link: ir.Value, done: set[ir.Operation]) -> bool:
    """Whether the link's other users come earlier, and neither write to it nor take a view."""
    for use in link.uses:
        user = use.owner.operation
        reads = user.name in ("tensor.extract", "tensor.dim") or (
            user.name.startswith("linalg.") and link not in destinations(user)
        )
        if user != writer and not (reads and user in done):
            return False
    return True


def cut_chains(every_op: list[ir.Operation], *, dense_arguments: bool) -> None:
    """`every_op` is in program order."""
    lengths: dict[ir.Value, int] = {}
    writers = []
    for op in every_op:
        if len(op.results) == 1 and len(written := destinations(op)) == 1:
            lengths[op.results[0]] = lengths.get(written[0], 0) + 1
            writers.append((op, written[0]))
    if max(lengths.values(), default=0) <= _LONGEST_CHAIN:
        return
    destination_of, done = dict(writers), set[ir.Operation]()
    chains: dict[ir.Value, _Chain] = {}  # by their last link
    for op in every_op:
        done.add(op)
        if (link := destination_of.get(op)) is None or op.parent.name != "func.func":
            continue
        chain = chains.pop(link, None) or _started_by(link, dense_arguments)
        plain = isinstance(link.type, ir.RankedTensorType) and link.type.encoding is None
        if not (chain and plain and len(op.parent.regions[0].blocks) == 1):
            continue
        if _is_only_read_besides(op, link, done):
            if chain.length == _LONGEST_CHAIN:
                _cut_before(op, link, dense=chain.dense)
            chains[op.results[0]] = _Chain(chain.length % _LONGEST_CHAIN + 1, chain.dense)
