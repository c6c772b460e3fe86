"""What each step does to ownership, and what a function does as its callers see it."""

from __future__ import annotations

from bufferkit_passes import ops
from bufferkit_passes.analysis.flow import (
    MARKED,
    Call,
    Edge,
    Flow,
    Graph,
    Kind,
    Step,
    Variable,
    number_of,
)
from bufferkit_passes.bindings import ir
from bufferkit_passes.deallocation.conditions import TRUE, Condition
from bufferkit_passes.deallocation.decisions import Decisions, Free
from bufferkit_passes.deallocation.holdings import (
    HANDLED,
    NOBODY,
    OUTER,
    UNOWNED,
    Holders,
    Holdings,
    Scribe,
)
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import error_at, note_at

# On a function whose results' ownership only its existing calls know how to read.
SEALED = "bufferkit.deallocated"

Summary = dict[Variable, Holders]
"""The holders of a function's results and arguments as it returns."""


def refusal(op: ir.Operation, owner: Variable, reason: str) -> Error:
    notes = [note_at(owner.op, "the buffer comes from here")] if owner.op else []
    return error_at(
        op,
        f"cannot tell when to free a buffer: {reason}; mark its allocation {{{ops.MANUAL}}} and "
        "free it yourself, or declare the op with --declare-op or bufferkit.declare_op",
        *notes,
    )


def cannot_follow(edge: Edge, ghost: Variable, holdings: Holdings) -> Error:
    stored = any(v.stand_in and v.value is None and not v.node for v in holdings.borrowers[ghost])
    what = "it is stored in another buffer that" if stored else "a token or pointer for it"
    return refusal(edge.op, ghost, f"{what} outlives this '{edge.op.name}'")


def is_regular(flow: Flow, summary: Summary) -> bool:
    """Whether the function keeps the public convention, so that callers need no flags."""
    results = [result for result in flow.results.values() if not result.stand_in]
    return all(summary.get(result, {result}) == {result} for result in results) and not any(
        argument in summary.get(argument, ()) and len(summary[argument]) > 1
        for argument in flow.arguments.values()
    )


def consumes(flow: Flow, summary: Summary) -> bool:
    return any(
        summary.get(argument, {argument}) != {argument} for argument in flow.arguments.values()
    )


class Transfer:
    flow: Flow

    def __init__(self, must_own: set[Variable]) -> None:
        self.decisions = Decisions(must_own)
        self.scribe = Scribe(self.decisions)
        self.summaries: dict[Flow, Summary] = {}
        self.calls_with_last_references: set[Step] = set()
        self._inert: set[Flow] = set()

    def is_inert(self, graph: Graph) -> bool:
        """Whether nothing in it allocates or frees, so that a free may as well come after it."""
        return not graph.matters and all(
            call.callee is None or call.callee in self._inert for call in graph.calls.values()
        )

    def summarize(self, leaving: Summary) -> bool:
        flow = self.flow
        summary = self.summaries.setdefault(flow, {})
        before = summary.copy()
        for variable, holders in leaving.items():
            if variable.stand_in:
                self._check_returned_stand_in(variable, holders)
                continue
            if HANDLED in holders and variable.node and SEALED not in flow.op.attributes:
                holders = frozenset([variable])
            summary[variable] = summary.get(variable, frozenset()) | holders
        if not flow.recursive and self.is_inert(flow.graph):
            self._inert.add(flow)
        return summary != before

    def _check_returned_stand_in(self, variable: Variable, holders: Holders) -> None:
        for holder in sorted(holders, key=number_of):
            if holder.node and not variable.weak:
                returning = self.flow.graph.exit.incoming[0].op
                raise refusal(returning, holder, "a token or pointer for it is returned")

    def apply(self, step: Step, holdings: Holdings, through: set[Variable]) -> None:
        kind, subject = step.kind, step.subject
        if kind is Kind.USE:
            return
        if kind is Kind.ALLOCATE:
            for variable in step.defines:
                holdings.hold(
                    variable, frozenset([HANDLED if variable.traits & MARKED else variable])
                )
        elif kind is Kind.BORROW:
            self._borrow(step, holdings)
        elif step.call:
            if step.defines:
                self._note_last_references(step, holdings, through)
            self._call(step, step.call, holdings)
        elif subject is None:
            return
        elif kind is Kind.FREE:
            self._consume(step, subject, holdings)
        elif kind is Kind.STORE:
            contents = step.uses[1]
            holdings.hold(contents, holdings.holders_of_all([contents, subject]))
        elif kind is Kind.CLEAR:
            lenders = list(holdings.holders[subject])
            holdings.hold(subject, frozenset())
            holdings.free_unreachable(lenders)
        elif kind is Kind.HAND_OVER:
            for owner in sorted(self._local(holdings.holders[subject]), key=number_of):
                holdings.take(owner if subject.stand_in else subject, [owner])
        elif kind is Kind.ESCAPE:
            holders = holdings.holders[subject]
            at_risk = holders if self.flow.callers else self._local(holders)
            for owner in sorted(at_risk, key=number_of):
                if owner in holdings.owns or owner is OUTER:
                    raise refusal(step.op, owner, step.reason)

    def retire_after(self, step: Step, holdings: Holdings, through: set[Variable]) -> None:
        holdings.retire([variable for variable in step.dying if variable not in through])
        if step.following is step.op and step.kind in (Kind.USE, Kind.SCOPE):
            for action in self.scribe.actions:
                if isinstance(action, Free):
                    reason = f"its last use is the terminator '{step.op.name}'"
                    raise refusal(step.op, action.variable, reason)

    def _local(self, holders: Holders) -> Holders:
        return holders.difference(self.flow.arguments.values())

    def _borrow(self, step: Step, holdings: Holdings) -> None:
        for variable in step.defines:
            lenders = [source for source, _ in variable.sources if source in step.uses]
            holders = holdings.holders_of_all(lenders)
            if variable.stand_in:
                holdings.hold(variable, holders)
            elif step.op.name != "arith.select" or len(lenders) != 2:
                holdings.hold(variable, holders | UNOWNED)
            else:
                holdings.hold(variable, holders)
                first, second = (holdings.holders[lender] for lender in lenders)
                distinct = (
                    first.isdisjoint(second) and len(self._local(holders)) >= len(holders) - 1
                )
                choices = self.scribe.exclusive_choices
                (choices.add if distinct else choices.discard)(variable)

    def _consume(
        self, step: Step, variable: Variable, holdings: Holdings, when: Condition = TRUE
    ) -> None:
        holders = holdings.holders[variable]
        if variable.traits & MARKED:
            # An earlier run placed this free, under a flag that is set for no borrowed buffer.
            holders = self._local(holders)
        elif OUTER in holders:
            reason = "it is freed here, in a region that may run any number of times"
            raise refusal(step.op, variable, reason)
        holdings.take(variable, holders, when)

    def _call(self, step: Step, call: Call, holdings: Holdings) -> None:
        callee, handled = call.callee, ops.HANDLED in step.op.attributes
        if callee is None:
            for result in step.defines:
                holdings.hold(result, frozenset([HANDLED if handled else result]))
            return
        if SEALED in callee.op.attributes and not handled:
            raise error_at(
                step.op,
                f"@{callee.name} already returns ownership flags, which this new call ignores; "
                "add the call before --buffer-deallocation runs",
            )
        summary = self.summaries.get(callee, {})  # Empty at first in a recursion: it never returns.
        if call.results:
            self._define_results(step, call, callee, summary, holdings)
        for index, argument in callee.arguments.items():
            remaining = summary.get(argument)
            if remaining is not None and remaining != {argument}:
                when = TRUE
                if argument in remaining:
                    when = self.scribe.logic("not", self._returned(step, callee, argument))
                self._consume(step, call.arguments[index].variable, holdings, when)

    def _define_results(
        self, step: Step, call: Call, callee: Flow, summary: Summary, holdings: Holdings
    ) -> None:
        handled = ops.HANDLED in step.op.attributes
        here: dict[Variable, Holders] = {NOBODY: UNOWNED, HANDLED: frozenset([HANDLED])}
        actual = {formal: call.arguments[i].variable for i, formal in callee.arguments.items()}
        here |= {formal: holdings.holders[passed] for formal, passed in actual.items()}
        returned = {call.results[i]: v for i, v in callee.results.items() if i in call.results}
        here |= {v: frozenset([HANDLED if handled else result]) for result, v in returned.items()}
        for result in step.defines:
            inside = summary.get(returned.get(result, NOBODY), frozenset())
            holders = frozenset().union(*[here[holder] for holder in inside])
            holdings.hold(result, holders)
            if result in holders and len(holders) > 1:
                holdings.owns[result] = self._returned(step, callee, returned[result])
            roots = self.decisions.passed_back
            if len(inside) == 1 and (passed := actual.get(next(iter(inside)))):
                roots[result] = roots.get(passed, passed)
            else:
                roots.pop(result, None)

    def _returned(self, step: Step, callee: Flow, variable: Variable) -> Condition:
        merge = self.decisions.merge_of(callee.graph.exit, variable)
        return self.scribe.record(Condition("returned", [merge], step=step))

    def _note_last_references(self, step: Step, holdings: Holdings, through: set[Variable]) -> None:
        """Note whether nothing can look at the call's arguments afterwards."""
        last = all(holdings.is_last_reference(variable, step, through) for variable in step.uses)
        calls = self.calls_with_last_references
        (calls.add if last else calls.discard)(step)
