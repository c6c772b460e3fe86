"""Who owns what at one point of a function, and the few ways in which that changes.

The invariant: each live heap allocation is owned by exactly one variable. A live variable's
*holders* are those that may own the allocation it lies in; it borrows from the others. An owner
that is dead but still lends is a *ghost*, and is freed when its last borrower dies.
"""

from __future__ import annotations

from collections.abc import Iterable

from bufferkit_passes.analysis.flow import SHIFTED, Step, Variable, number_of
from bufferkit_passes.deallocation.conditions import FALSE, TRUE, Condition, Operator, folded
from bufferkit_passes.deallocation.decisions import Action, Decisions, Free

# Holders that stand for owners elsewhere.
NOBODY = Variable(None, -1, -1)  # the stack, a global, or memory that is already freed
OUTER = Variable(None, -1, -2)  # an owner outside the op whose region this is
HANDLED = Variable(None, -1, -3)  # an owner whose frees an earlier run placed
UNOWNED = frozenset({NOBODY})

Holders = frozenset[Variable]

# Borrowing is free of flags but frees late, and along a chain of merges it would keep everything.
_MOST_GHOSTS_PER_BORROWER = 2


class Scribe:
    """Collects the actions of the site being visited."""

    def __init__(self, decisions: Decisions) -> None:
        self.decisions = decisions
        self.actions: list[Action] = []
        self.depth = 0
        self.exclusive_choices: set[Variable] = set()  # selects between two different allocations

    def record(self, condition: Condition) -> Condition:
        condition.depth = self.depth
        self.actions.append(condition)
        self.decisions.conditions.append(condition)
        return condition

    def logic(self, operator: Operator, *operands: Condition) -> Condition:
        return folded(operator, [*operands]) or self.record(Condition(operator, [*operands]))

    def always_same(self, first: Variable, second: Variable) -> bool:
        return self.decisions.root_of(first) is self.decisions.root_of(second)

    def same(self, borrower: Variable, owner: Variable) -> Condition:
        if borrower in self.exclusive_choices:
            first, second = (source.variable for source in borrower.sources)
            if owner in (first, second):
                chosen = self.record(Condition("chosen", variable=borrower))
                return chosen if owner is first else self.logic("not", chosen)
        addresses = [self.decisions.address_of(variable) for variable in (borrower, owner)]
        return self.record(Condition("same", addresses))


class Holdings:
    def __init__(self, scribe: Scribe) -> None:
        self.scribe = scribe
        self.holders: dict[Variable, Holders] = {}  # of each live variable
        self.owns: dict[Variable, Condition] = {}  # when each possible owner does own
        self.borrowers: dict[Variable, set[Variable]] = {}

    def copy(self) -> Holdings:
        copy = Holdings(self.scribe)
        copy.holders, copy.owns = self.holders.copy(), self.owns.copy()
        copy.borrowers = {owner: found.copy() for owner, found in self.borrowers.items()}
        return copy

    def ghosts(self) -> list[Variable]:
        return sorted(self.owns.keys() - self.holders.keys(), key=number_of)

    def holders_of_all(self, variables: Iterable[Variable]) -> Holders:
        return frozenset().union(*[self.holders[variable] for variable in variables])

    def is_last_reference(self, variable: Variable, step: Step, through: set[Variable]) -> bool:
        """Whether `variable` owns its buffer, and nothing can reach that after `step`."""
        dies = variable in step.dying and variable not in through
        return dies and self.holders[variable] == {variable} and variable not in self.borrowers

    def hold(self, variable: Variable, holders: Holders) -> None:
        """Make `variable` live, with these holders in place of any that it had."""
        self._stop_borrowing(variable)
        self.holders[variable] = holders
        for holder in holders:
            if holder is variable:
                if len(holders) == 1:
                    self.owns[variable] = TRUE
            elif holder.number >= 0:
                self.borrowers.setdefault(holder, set()).add(variable)

    def _stop_borrowing(self, variable: Variable) -> None:
        for holder in self.holders.get(variable, ()):
            if borrowers := self.borrowers.get(holder):
                borrowers.discard(variable)
                if not borrowers:
                    del self.borrowers[holder]

    def retire(self, dead: Iterable[Variable]) -> None:
        """These variables have had their last use: free what nothing else can reach."""
        candidates: list[Variable] = []
        for variable in dead:
            if variable in self.holders:
                self._stop_borrowing(variable)
                candidates += self.holders.pop(variable)
        self.free_unreachable(candidates)

    def free_unreachable(self, candidates: list[Variable]) -> None:
        if len(candidates) > 1:
            candidates = sorted(set(candidates), key=number_of)
        lending = []
        for owner in candidates:
            if owner in self.owns and owner not in self.holders:
                if owner in self.borrowers:
                    lending.append(owner)
                else:
                    self.scribe.actions.append(Free(owner, self.owns.pop(owner)))
        for owner in lending:
            self._limit_ghosts_beside(owner)

    def _limit_ghosts_beside(self, ghost: Variable) -> None:
        for borrower in sorted(self.borrowers.get(ghost, ()), key=number_of):
            holders = self.holders[borrower]
            ghosts = [h for h in holders if h in self.owns and h not in self.holders]
            if len(ghosts) > _MOST_GHOSTS_PER_BORROWER:
                for other in sorted(ghosts, key=number_of):
                    if self.can_settle(other, reliably=True):
                        self.settle(other)

    def certain_heir(self, ghost: Variable) -> Variable | None:
        """A borrower that lies in the ghost's allocation on every path."""
        for borrower in sorted(self.borrowers[ghost], key=number_of):
            if not borrower.stand_in and self._certainly_in(borrower, ghost):
                return borrower
        return None

    def _certainly_in(self, variable: Variable, owner: Variable) -> bool:
        return self.scribe.always_same(variable, owner) or self.holders[variable] == {owner}

    def can_settle(self, ghost: Variable, *, reliably: bool = False) -> bool:
        """Only a buffer can inherit. `reliably` also asks for plainly comparable addresses."""
        if self.certain_heir(ghost):
            return True
        borrowers = self.borrowers[ghost]
        if reliably and any(v.stand_in or v.traits & SHIFTED for v in (ghost, *borrowers)):
            return False
        return all(borrower.weak or not borrower.stand_in for borrower in borrowers)

    def settle(self, ghost: Variable) -> None:
        """Pass a ghost's allocation to the first borrower that lies in it, or else free it."""
        scribe, certain = self.scribe, self.certain_heir(ghost)
        left, heirs = self.owns.pop(ghost), []
        borrowers = sorted(self.borrowers[ghost], key=lambda v: (v is not certain, v.number))
        for borrower in borrowers:
            if left is not FALSE and not borrower.stand_in:
                same = TRUE if borrower is certain else scribe.same(borrower, ghost)
                inherits = scribe.logic("and", left, same)
                self.owns[borrower] = scribe.logic("or", self.owns.get(borrower, FALSE), inherits)
                left = scribe.logic("and", left, scribe.logic("not", same))
                heirs.append(borrower)
            self.hold(borrower, self.holders[borrower].difference([ghost]).union(heirs))
        if left is not FALSE:
            scribe.actions.append(Free(ghost, left))

    def take(self, variable: Variable, owners: Iterable[Variable], when: Condition = TRUE) -> None:
        """The program disposes of the allocation that `variable` lies in: `owners` lose it."""
        scribe = self.scribe
        losers = [
            (owner, self._certainly_in(variable, owner))
            for owner in sorted(owners, key=number_of)
            if owner in self.owns
        ]
        for owner, certain in losers:
            lost = scribe.logic("and", when, TRUE if certain else scribe.same(variable, owner))
            kept = self.owns[owner] = scribe.logic(
                "and", self.owns[owner], scribe.logic("not", lost)
            )
            if kept is FALSE:
                del self.owns[owner]
            affected = [*self.borrowers.get(owner, ()), *([owner] if owner in self.holders else [])]
            for other in affected:
                holders = self.holders[other] | UNOWNED
                self.hold(other, holders - {owner} if kept is FALSE else holders)

    def split_off(self, variables: Iterable[Variable]) -> Holdings:
        """Remove and return `variables` with all that they lend to and borrow from."""
        part = Holdings(self.scribe)
        pending = list(variables)
        while pending:
            variable = pending.pop()
            if variable in self.holders:
                holders = part.holders[variable] = self.holders.pop(variable)
                pending += holders
            if variable in self.owns:
                part.owns[variable] = self.owns.pop(variable)
            if variable in self.borrowers:
                borrowers = part.borrowers[variable] = self.borrowers.pop(variable)
                pending += borrowers
        return part

    def absorb(self, part: Holdings) -> None:
        self.holders |= part.holders
        self.owns |= part.owns
        self.borrowers |= part.borrowers
