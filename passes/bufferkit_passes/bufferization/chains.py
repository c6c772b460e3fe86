"""Splits the large alias sets on which upstream's analysis takes quadratic or cubic time.

    %b = to_buffer %link            // counts as a write, so nothing older is read afterwards
    %next = to_tensor %b restrict writable

starts a new alias set in the same memory, and bufferization folds the pair away. A cut hides the
older tensors from the analysis, so it is made only where none of them is ever used again.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.bufferization.copies import as_buffer, as_tensor, is_plain
from bufferkit_passes.bufferization.tensor_aliases import VIEWS, destinations, tensors
from bufferkit_passes.editing import Builder
from bufferkit_passes.traversal import all_ops, children

_LONGEST_CHAIN = 12
_MOST_READERS = 32
_NEW_TENSORS = ("empty", "splat", "generate", "from_elements", "pad", "concat")
_STARTS = ("arith.constant", *(f"tensor.{name}" for name in _NEW_TENSORS))


@dataclass(eq=False)
class _Family:
    """The tensors that may be in the memory of one new tensor or argument."""

    type: ir.Type
    dense: bool
    in_use: set[ir.Value] = field(default_factory=set)
    writes: int = 0  # since the last cut
    is_known: bool = True


def _updates(op: ir.Operation) -> list[tuple[ir.Value, ir.Value]]:
    """Each result that takes the place of an operand, with that operand."""
    replaced = tensors([*op.operands]) if op.name == "scf.for" else destinations(op)
    return list(zip(tensors([*op.results]), replaced, strict=False)) if replaced else []


def _rename(value: ir.Value, renamed: ir.Value, buffer: ir.Value, definer: ir.Operation) -> None:
    value.replace_all_uses_with(renamed)
    buffer.owner.operation.operands[0] = value
    for made in (renamed, buffer):
        made.owner.operation.move_after(definer)


def _cut_after(op: ir.Operation, link: ir.Value, *, dense: bool) -> None:
    builder = Builder(op, op.location)
    buffer = as_buffer(builder, link, dense=dense)
    _rename(link, as_tensor(builder, buffer, link.type), buffer, op)


def _cut_in(function: ir.Operation, families: dict[ir.Value, _Family]) -> None:
    body = children(function)
    used = [[v for inner in all_ops(op) for v in [*inner.operands]] for op in body]
    last_use = {value: index for index, values in enumerate(used) for value in values}
    cuts = []
    for index, (op, values) in enumerate(zip(body, used, strict=True)):
        updates, results = _updates(op), tensors([*op.results])
        derived = dict(updates) if op.name not in VIEWS else {results[0]: values[0]}
        for result in results:
            if op.name in _STARTS and is_plain(result):
                families[result] = _Family(result.type, dense=True)
            elif result in derived and derived[result] in families:
                families[result] = families[derived[result]]
            elif result not in derived:  # It may be any tensor that the op can see.
                for value in filter(families.__contains__, values):
                    families[value].is_known = False
            if result in families and result in last_use:
                families[result].in_use.add(result)
        for value in values:
            if value in families and last_use[value] == index:
                families[value].in_use.discard(value)
        for link in (result for result, _ in updates if result in families):
            family = families[link]
            family.writes += 1
            alone = family.is_known and family.in_use == {link} and link.type == family.type
            if alone and family.writes >= _LONGEST_CHAIN:
                cuts.append((op, link, family.dense))
                family.writes = 0
    for op, link, dense in cuts:
        _cut_after(op, link, dense=dense)


def _only_reads(user: ir.Operation, position: int) -> bool:
    if user.name.startswith("linalg.") and len(user.results):
        return position < len(user.operands) - len(user.results)
    return position == 0 and user.name in ("tensor.insert_slice", "tensor.extract", "tensor.dim")


def _spread_reads(value: ir.Value, *, dense: bool) -> None:
    """The analysis visits all reads of a tensor at each one. If nothing can write to the tensor,
    each group of readers may as well have a tensor of its own over the same buffer."""
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    if not all(_only_reads(*use) for use in uses):
        return
    definer = defining_op(value)
    first = definer or value.owner.operations[0].operation
    builder = Builder(first, first.location)
    made = [as_buffer(builder, value, dense=dense, read_only=True)]
    for group in range(0, len(uses), _MOST_READERS):
        made.append(as_tensor(builder, made[0], value.type, read_only=True))
        for user, position in uses[group : group + _MOST_READERS]:
            user.operands[position] = made[-1]
    for each in reversed(made) if definer else ():
        each.owner.operation.move_after(definer)


def cut_chains(every_op: list[ir.Operation], *, dense_arguments: bool) -> None:
    """`every_op` is in program order."""
    lengths: dict[ir.Value, int] = {}
    readers: Counter[ir.Value] = Counter()
    for op in every_op:
        if updates := _updates(op):
            lengths |= {result: lengths.get(replaced, 0) + 1 for result, replaced in updates}
            readers.update([*op.operands])
    if max(lengths.values(), default=0) <= _LONGEST_CHAIN:
        return
    functions = [op for op in every_op if op.name == "func.func" and len(op.regions[0].blocks) == 1]
    arguments = {v: f for f in functions for v in f.regions[0].blocks[0].arguments if is_plain(v)}
    for value in [v for v, count in readers.items() if count > _MOST_READERS and is_plain(v)]:
        if value in arguments or ((op := defining_op(value)) and op.name in _STARTS):
            _spread_reads(value, dense=dense_arguments or value not in arguments)
    # A caller must know that a result is in its argument's memory, so those chains stay whole.
    called = {op.attributes["callee"].value for op in every_op if op.name == "func.call"}
    for function in functions:
        is_called = function.attributes["sym_name"].value in called
        own = () if is_called else filter(is_plain, function.regions[0].blocks[0].arguments)
        _cut_in(function, {value: _Family(value.type, dense_arguments, {value}) for value in own})
