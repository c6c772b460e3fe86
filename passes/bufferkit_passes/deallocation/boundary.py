"""The public calling convention: callers keep their arguments and own every result."""

from __future__ import annotations

from collections.abc import Iterator

from bufferkit_passes import editing
from bufferkit_passes.analysis.calls import Program
from bufferkit_passes.analysis.flow import FIRST_ARGUMENT, SHARED, Flow, Step
from bufferkit_passes.analysis.writes import Writes
from bufferkit_passes.deallocation.decisions import Clone
from bufferkit_passes.deallocation.ownership import Solver
from bufferkit_passes.deallocation.transfer import consumes, is_regular
from bufferkit_passes.locations import error_at, note_at
from bufferkit_passes.wrappers import split_off_body


def add_wrappers(program: Program, solver: Solver) -> bool:
    """Give a private body to each function that needs both conventions. Returns whether any did."""
    in_need = [
        flow
        for flow in program.flows
        if flow.callers
        and (flow.is_public or flow.address_taken)
        and not is_regular(flow, solver.summaries.get(flow, {}))
    ]
    for flow in in_need:
        split_off_body(flow.op, [step.op for _, step in flow.callers])
    return bool(in_need)


def _public_calls(
    flow: Flow, indirect: list[tuple[Flow, Step]], *, direct_too: bool
) -> Iterator[tuple[Flow, Step]]:
    if direct_too:
        yield from flow.callers
    if flow.address_taken:
        type_ = editing.function_type(flow.op)
        yield from (call for call in indirect if call[1].op.operands[0].type == type_)


def check_public_calls(program: Program, solver: Solver, *, direct_too: bool) -> None:
    """Refuse calls in the module that the public convention would change."""
    flows = [flow for flow in program.flows if flow.address_taken or (direct_too and flow.callers)]
    if not flows:
        return
    indirect = [(f, s) for f in program.flows for s, _ in f.steps if s.call and not s.call.name]
    writes = None
    remedy = "call it directly, with --buffer-deallocation running on the whole module"
    for flow in flows:
        summary = solver.summaries.get(flow, {})
        cloned = 0
        for edge in flow.graph.exit.incoming:
            for action in solver.decisions.actions.get(edge, ()):
                if isinstance(action, Clone):
                    cloned |= edge.arguments[action.parameter].variable.traits
        aliasing = cloned >= FIRST_ARGUMENT or cloned & SHARED or (cloned and len(flow.results) > 1)
        for caller, step in _public_calls(flow, indirect, direct_too=direct_too):
            assert step.call is not None
            there = note_at(flow.op, "the function is here")
            if consumes(flow, summary) and not (step.call.name and is_regular(flow, summary)):
                message = (
                    f"@{flow.name} may free an argument, which this call cannot know; {remedy}"
                )
                raise error_at(step.op, message, there)
            source_is_gone = step in solver.calls_with_last_references and len(step.defines) == 1
            if not aliasing or (source_is_gone and not cloned & SHARED):
                continue
            writes = writes or Writes(program)
            touched, shared = step.defines + step.uses, bool(cloned & SHARED)
            if writes.may_follow(caller, touched, step.position, shared=shared):
                raise error_at(
                    step.op,
                    f"@{flow.name} may return a buffer that exists already; this call would get a "
                    f"clone of it, and a later write could tell the two apart; {remedy}",
                    there,
                )
