"""Looks over the final decisions: refuses what cannot be written, and explains what costs."""

from __future__ import annotations

from collections import Counter

from bufferkit_passes.analysis.flow import (
    FIRST_ARGUMENT,
    FRESH,
    SHIFTED,
    Edge,
    Node,
    Step,
    Variable,
)
from bufferkit_passes.bindings import ir
from bufferkit_passes.deallocation.conditions import FALSE, TRUE, Condition
from bufferkit_passes.deallocation.decisions import Clone, Decisions, Free, Site
from bufferkit_passes.deallocation.transfer import refusal
from bufferkit_passes.locations import error_at
from bufferkit_passes.passes import Log


def _op_at(site: Site) -> ir.Operation:
    if isinstance(site, Step):
        return site.op
    if isinstance(site, Edge) and site.op is not None:
        return site.op
    node = site.source if isinstance(site, Edge) else site
    return node.first_op or node.empty_region.owner.operation


def _merge_op(node: Node) -> ir.Operation:
    forwarding = node.incoming[-1].op or node.incoming[0].op
    return node.first_op or forwarding.parent


def check(decisions: Decisions, needed: list[Condition]) -> None:
    for condition in needed:
        variable = condition.variable
        plain = condition.operator == "address" and condition.step is None
        if plain and variable and variable.traits & SHIFTED:
            reason = "this result may be a memref.view of it, whose address does not identify it"
            raise refusal(variable.op, variable, reason)
    for site, actions in decisions.actions.items():
        for action in actions:
            if isinstance(action, Free) and len(action.variable.releases) > 1:
                kinds = " or ".join(sorted(action.variable.releases))
                raise error_at(
                    _op_at(site),
                    f"a buffer that dies here may need {kinds}; keep the kinds of allocation "
                    "apart, or copy one into the other",
                )


def _why_cloned(edge: Edge, source: Variable) -> str:
    if edge.target.receivers:
        return "a borrowed buffer is cloned here so that its free needs no flag (resolve=clone)"
    if source.traits >= FIRST_ARGUMENT:
        what = "may be an argument"
    else:
        what = "may also be another result" if source.traits & FRESH else "is a global"
    return f"a result is cloned: it {what}, and callers from outside free every result"


def account(decisions: Decisions, needed: list[Condition], log: Log) -> Counter[str]:
    """Count what the output will have, and remark on each clone and flag."""
    counts = Counter({"frees": 0, "clones": 0, "flags": 0, "address comparisons": 0})
    for site, actions in decisions.actions.items():
        for action in actions:
            if isinstance(action, Free):
                counts["frees"] += action.when.simplest() is not FALSE
            elif isinstance(action, Clone) and action.unless.simplest() is not TRUE:
                assert isinstance(site, Edge)
                counts["clones"] += 1
                why = _why_cloned(site, site.arguments[action.parameter].variable)
                log.remark("clone", _op_at(site).location, why)
            elif isinstance(action, Condition) and action.needed and action.operator == "same":
                counts["address comparisons"] += 1
                why = "addresses are compared here: two buffers are the same one on some paths only"
                log.remark("flag", _op_at(site).location, why)
    for condition in needed:
        if condition.node and not condition.is_address:
            counts["flags"] += 1
            why = "a flag travels with a buffer here: it is ours to free on some paths only"
            if log.explain:
                log.remark("flag", _merge_op(condition.node).location, why)
    return counts
