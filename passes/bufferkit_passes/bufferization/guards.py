"""Closes the gaps in upstream's in-place analysis before it runs.

The analysis takes each call result and each loop-carried tensor for writable memory of its own,
and does not see that the results of `scf.index_switch` alias what its cases yield. Where that is
false and a write follows, a guard makes it true. Where no write follows, nothing changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bufferkit_passes.analysis.steps import is_tensor
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.bufferization.copies import copy_before, copy_onto_itself, copy_result
from bufferkit_passes.bufferization.switches import switch_to_ifs
from bufferkit_passes.bufferization.tensor_aliases import TensorAliases, destinations, tensors
from bufferkit_passes.graphs import strong_components
from bufferkit_passes.passes import Log
from bufferkit_passes.traversal import all_ops, exits, is_within, terminator

HOLDS_BLOCKS = ("func.func", "scf.execute_region")
_GUARDED = ("func.call", "scf.for", "scf.while", "scf.index_switch")
_CONSTANT = "it may be a constant or shared with another result, and is written later"
_TWIN = "it may share memory with another value passed on here, and is written later"
_OUTER = "it may be a tensor from outside the loop, which the next trip would overwrite"


def _is_used(value: ir.Value) -> bool:
    return next(iter(value.uses), None) is not None


def _hazards(
    aliases: TensorAliases, passed: Sequence[Sequence[ir.Value]], receivers: Sequence[ir.Value]
) -> dict[int, str]:
    """Which receivers need a copy, and why. `passed` has the values of each way to get there."""
    found: dict[int, str] = {}
    indices = [i for i, value in enumerate(receivers) if is_tensor(value.type)]
    written = [i for i in indices if receivers[i] in aliases.may_be_written]
    for values in passed if written else ():
        shared = {i: aliases.shares(values[i]) for i in indices}
        sharers: dict[ir.Value, set[int]] = {}
        for index in indices:
            for tensor in shared[index]:
                sharers.setdefault(tensor, set()).add(index)
        for index in written:
            twins = {i for tensor in shared[index] for i in sharers[tensor]} - {index, *found}
            if any(aliases.is_unwritable(tensor) for tensor in shared[index]):
                found[index] = _CONSTANT
            elif twins and (
                defining_op(receivers[index]) is None or any(_is_used(receivers[i]) for i in twins)
            ):
                found[index] = _TWIN
    return found


def _outer_yields(aliases: TensorAliases, loop: ir.Operation) -> Iterator[int]:
    """Upstream copies what `scf.condition` forwards, but not what the second region yields."""
    before, after = loop.regions[0].blocks[0], loop.regions[1].blocks[0]

    def is_outside(tensor: ir.Value) -> bool:
        return not is_within(tensor, loop)

    inner = [op for op in all_ops(loop) if op != loop]
    overwritten = [
        tensor
        for op in inner
        for tensor in (tensors([*op.operands]) if op.name in _GUARDED else destinations(op))
    ]
    writes_outer = any(is_outside(v) for tensor in overwritten for v in aliases.lineage(tensor))
    for index, value in enumerate([*terminator(after).operands]):
        at_risk = writes_outer or before.arguments[index] in aliases.may_be_written
        if at_risk and is_tensor(value.type) and any(map(is_outside, aliases.lineage(value))):
            yield index


def _hides_aliases(aliases: TensorAliases, switch: ir.Operation) -> bool:
    yields = [[*end.operands] for region in switch.regions for end in exits(region)]
    earlier = (v for values in yields for t in tensors(values) for v in aliases.lineage(t))
    return bool(_hazards(aliases, yields, [*switch.results])) or any(
        not is_within(tensor, switch)
        and (tensor in aliases.may_be_written or tensor in aliases.overwritten)
        for tensor in earlier
    )


def _in_cycles(op: ir.Operation) -> list[ir.Block]:
    if len(op.regions[0].blocks) < 2:
        return []
    successors = {block: [*terminator(block).successors] for block in op.regions[0].blocks}
    groups = strong_components(list(successors), successors.__getitem__)
    return [b for group in groups for b in group if len(group) > 1 or b in successors[b]]


def _outer_writes(aliases: TensorAliases, block: ir.Block) -> Iterator[tuple[ir.Operation, int]]:
    """Upstream overlooks that a `cf` loop repeats a write, unless the read is in the same region."""
    inside = [op for outer in block.operations for op in all_ops(outer.operation)]
    local = {value for op in inside for value in _defined_by(op)}
    for op in inside:
        for index in aliases.written_operands(op):
            if not local.issuperset(aliases.shares(op.operands[index])):
                yield op, index


def _defined_by(op: ir.Operation) -> list[ir.Value]:
    blocks = [block for region in op.regions for block in region.blocks]
    return [*op.results, *(value for block in blocks for value in block.arguments)]


def guard(every_op: list[ir.Operation], log: Log, *, across_calls: bool) -> int:
    """Returns the number of changes made."""
    guarded = [
        op for op in every_op if op.name in _GUARDED and tensors([*op.results, *op.operands])
    ]
    entries = [
        op.regions[0].blocks[0]
        for op in every_op
        if op.name == "func.func" and len(op.regions[0].blocks) > 1
    ]
    cycles = [block for op in every_op if op.name in HOLDS_BLOCKS for block in _in_cycles(op)]
    if not guarded and not entries and not cycles:
        return 0
    tables: dict[ir.Operation, dict[str, ir.Operation]] = {}
    for op in every_op:
        if across_calls and op.name == "func.func":
            tables.setdefault(op.parent, {})[op.attributes["sym_name"].value] = op
    aliases = TensorAliases(every_op, tables)

    # All is decided before anything changes, since the aliases refer to the ops as they are.
    switches, copies, results = [], [], []
    for op in guarded:
        if op.name == "scf.index_switch":
            switches += [op] if _hides_aliases(aliases, op) else []
        elif op.name == "func.call":
            callee = aliases.callee_of(op)
            returns = [[*end.operands] for end in exits(callee.regions[0])] if callee else []
            results += [
                (op, *hazard) for hazard in _hazards(aliases, returns, [*op.results]).items()
            ]
        else:
            end = terminator(op.regions[len(op.regions) - 1].blocks[0])
            carried = [*op.regions[0].blocks[0].arguments][-len(end.operands) :]
            hazards = _hazards(aliases, [[*end.operands]], carried if len(end.operands) else [])
            if op.name == "scf.while":
                hazards |= dict.fromkeys(_outer_yields(aliases, op), _OUTER)
            copies += [(end, *hazard) for hazard in hazards.items()]
    copies += [(*use, _OUTER) for block in cycles for use in _outer_writes(aliases, block)]
    arguments = [value for block in entries for value in block.arguments]
    ranked = [value for value in arguments if isinstance(value.type, ir.RankedTensorType)]
    redefined = [value for value in ranked if value in aliases.may_be_written]
    for argument in redefined:
        # Upstream sees no conflict between an argument and a write in another block than its own.
        copy_onto_itself(argument)
    for op, index, cause in copies:
        log.cause(op.location, f"a tensor is copied: {cause}")
        op.operands[index] = copy_before(op, op.operands[index], op.location)
    for op, index, cause in results:
        log.cause(op.location, f"a result is copied: {cause}")
        copy_result(op, op.results[index])
    for switch in switches:
        switch_to_ifs(switch)
    return len(copies) + len(results) + len(switches) + len(redefined)
