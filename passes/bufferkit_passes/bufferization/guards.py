"""Closes the gaps in upstream's in-place analysis before it runs.

The analysis takes each call result and each loop-carried tensor for writable memory of its own,
and does not see that the results of `scf.index_switch` alias what its cases yield. Where that is
false and a write follows, a guard makes it true. Where no write follows, nothing changes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.bindings import NEWER_UPSTREAM, defining_op, ir
from bufferkit_passes.bufferization import write_guards
from bufferkit_passes.bufferization.copies import (
    copy_before,
    copy_onto_itself,
    copy_result,
    is_plain,
)
from bufferkit_passes.bufferization.switches import switch_to_ifs
from bufferkit_passes.bufferization.tensor_aliases import TensorAliases, destinations, tensors
from bufferkit_passes.passes import Log
from bufferkit_passes.traversal import all_ops, exits, is_within, terminator

_Copy = tuple[ir.Operation, int, str]  # an op, the position of its operand or result, and why
_GUARDED = ("func.call", "scf.for", "scf.while", "scf.index_switch")
_CONSTANT = "it may be a constant or shared with another result, and is written later"
_TWIN = "it may share memory with another value passed on here, and is written later"
_PARTLY = "the op writes only some of its elements"
_STORED = "it is a global that may be stored to while it is still needed"
_RETURNED = "it comes from a call, and LLVM 19 cannot replace that"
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


def _yielded_outer_views(
    aliases: TensorAliases, loop: ir.Operation, end: ir.Operation
) -> Iterator[int]:
    """Upstream copies the outer tensors that `scf.for` yields, but loses track of a view once it
    has decided to copy that too."""
    for index, value in enumerate([*end.operands]):
        shared = aliases.shares(value) if is_tensor(value.type) else ()
        if any(view in aliases.viewed and not is_within(view, loop) for view in shared):
            yield index


def _hides_aliases(aliases: TensorAliases, switch: ir.Operation) -> bool:
    yields = [[*end.operands] for region in switch.regions for end in exits(region)]
    earlier = (v for values in yields for t in tensors(values) for v in aliases.lineage(t))
    return bool(_hazards(aliases, yields, [*switch.results])) or any(
        not is_within(tensor, switch)
        and (tensor in aliases.may_be_written or tensor in aliases.overwritten)
        for tensor in earlier
    )


def _hazardous_yields(aliases: TensorAliases, loop: ir.Operation) -> list[_Copy]:
    end = terminator(loop.regions[len(loop.regions) - 1].blocks[0])
    carried = [*loop.regions[0].blocks[0].arguments][-len(end.operands) :]
    hazards = _hazards(aliases, [[*end.operands]], carried if len(end.operands) else [])
    if loop.name == "scf.while":
        hazards |= dict.fromkeys(_outer_yields(aliases, loop), _OUTER)
    else:
        hazards |= dict.fromkeys(_yielded_outer_views(aliases, loop, end), _OUTER)
    return [(end, *hazard) for hazard in hazards.items()]


def _hazardous_results(aliases: TensorAliases, call: ir.Operation) -> list[_Copy]:
    callee = aliases.callee_of(call)
    returns = [[*end.operands] for end in exits(callee.regions[0])] if callee else []
    return [(call, *hazard) for hazard in _hazards(aliases, returns, [*call.results]).items()]


def _loads_of_stored_globals(every_op: list[ir.Operation]) -> list[_Copy]:
    stored = {op.attributes["global"] for op in every_op if op.name == "ml_program.global_store"}
    loads = [op for op in every_op if op.name == "ml_program.global_load"] if stored else []
    return [
        (op, 0, _STORED)
        for op in loads
        if op.attributes["global"] in stored and tensors(op.results)
    ]


def _functions_by_module(
    every_op: list[ir.Operation],
) -> dict[ir.Operation, dict[str, ir.Operation]]:
    tables: dict[ir.Operation, dict[str, ir.Operation]] = {}
    for op in every_op:
        if op.name == "func.func":
            tables.setdefault(op.parent, {})[op.attributes["sym_name"].value] = op
    return tables


def guard(every_op: list[ir.Operation], log: Log, *, across_calls: bool) -> int:
    """Returns the number of changes made."""
    guarded = [
        op for op in every_op if op.name in _GUARDED and tensors([*op.results, *op.operands])
    ]
    writers = [op for op in every_op if len(op.results) and destinations(op)]
    repeating = write_guards.blocks_that_may_repeat_around(writers + guarded)
    repeating += [block for op in every_op for block in write_guards.blocks_in_cycles(op)]
    bodies = [op.regions[0] for op in every_op if op.name == "func.func"]
    arguments = [v for body in bodies if len(body.blocks) > 1 for v in body.blocks[0].arguments]
    several = [op for op in writers if len(op.results) > 1] + guarded

    # All is decided before anything changes, since the aliases refer to the ops as they are.
    whole: dict[ir.Attribute, bool] = {}
    generics = [op for op in writers if op.name == "linalg.generic"]
    operands = [(op, i, _PARTLY) for op in generics for i in write_guards.partial_writes(op, whole)]
    results, switches, redefined = _loads_of_stored_globals(every_op), [], []
    if several or repeating or arguments:
        aliases = TensorAliases(every_op, _functions_by_module(every_op) if across_calls else {})
        for op in guarded:
            if op.name == "scf.index_switch":
                switches += [op] if _hides_aliases(aliases, op) else []
            elif op.name == "func.call":
                results += _hazardous_results(aliases, op)
            else:
                operands += _hazardous_yields(aliases, op)
        operands += [
            (*use, _OUTER) for b in repeating for use in write_guards.outer_writes(aliases, b)
        ]
        operands += [
            (op, i, _TWIN) for op in several for i in write_guards.twin_writes(aliases, op)
        ]
        for op in writers + guarded if across_calls and not NEWER_UPSTREAM else ():
            operands += [
                (op, i, _RETURNED) for i in write_guards.overwritten_call_results(aliases, op)
            ]
        redefined = [v for v in arguments if is_plain(v) and v in aliases.may_be_written]

    for argument in redefined:
        # Upstream sees no conflict between an argument and a write in another block than its own.
        copy_onto_itself(argument)
    copied: set[ir.Value] = set()
    for op, index, cause in operands:
        if op.operands[index] not in copied:
            log.cause(op.location, f"a tensor is copied: {cause}")
            op.operands[index] = copy = copy_before(op, op.operands[index], op.location)
            copied.add(copy)
    for op, index, cause in results:
        log.cause(op.location, f"a result is copied: {cause}")
        copy_result(op, op.results[index])
    for switch in switches:
        switch_to_ifs(switch)
    return len(copied) + len(results) + len(switches) + len(redefined)
