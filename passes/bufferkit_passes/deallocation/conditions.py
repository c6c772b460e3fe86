"""Run-time facts that frees depend on, as expressions. Only those that a free needs become IR."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from bufferkit_passes.analysis.flow import Node, Step, Variable
from bufferkit_passes.bindings import ir

Operator = Literal[
    "constant",
    "and",
    "or",
    "not",
    "merged",  # one operand per edge into `node`
    "returned",  # the callee's merged operand, as a result of the call `step`
    "chosen",  # the condition of the select that defines `variable`
    "same",  # two addresses are equal
    "address",  # of the allocation that `variable` lies in
    "either",  # one of two addresses, as the select that defines `variable` chose
    "rebased",  # a call result's address, unless that is an argument's: then its allocation's
]


@dataclass(eq=False, slots=True, repr=False)
class Condition:
    operator: Operator
    operands: list[Condition] = field(default_factory=list)
    depth: int = 0  # the nesting at which it is visible
    variable: Variable | None = None
    node: Node | None = None
    step: Step | None = None
    is_address: bool = False
    equals: Condition | None = None  # a simpler one that replaces it
    needed: bool = False
    value: ir.Value | None = None

    def simplest(self) -> Condition:
        last = self
        while last.equals:
            last = last.equals
        if self.equals:
            self.equals = last
        return last


TRUE = Condition("constant", depth=-1)
FALSE = Condition("constant", depth=-1)


def folded(operator: Operator, operands: list[Condition]) -> Condition | None:
    """The existing condition that a logical operator gives on these operands, if there is one."""
    if operator == "not":
        [operand] = operands
        if operand.operator == "not":
            return operand.operands[0]
        return {TRUE: FALSE, FALSE: TRUE}.get(operand)
    if operator in ("and", "or"):
        neutral, absorbing = (TRUE, FALSE) if operator == "and" else (FALSE, TRUE)
        left, right = operands
        if absorbing in operands:
            return absorbing
        if left is neutral or left is right:
            return right
        return left if right is neutral else None
    return None


def _simpler(condition: Condition) -> Condition | None:
    operands = condition.operands = [operand.simplest() for operand in condition.operands]
    if condition.operator == "returned":
        return operands[0] if operands[0].operator == "constant" else None
    if condition.operator == "merged":
        distinct = {operand for operand in operands if operand is not condition} or {FALSE}
        only = distinct.pop()
        return only if not distinct and only.depth <= condition.depth else None
    return folded(condition.operator, operands)


def simplify(conditions: list[Condition]) -> None:
    """Replace merges of a single value by that value, and fold what follows from it."""
    changed = True
    while changed:
        changed = False
        conditions = [condition for condition in reversed(conditions) if not condition.equals]
        for condition in conditions:
            if simpler := _simpler(condition):
                condition.equals, changed = simpler, True


def demand(roots: Iterable[Condition]) -> list[Condition]:
    """Mark `roots` and all that they are computed from as needed, and return them."""
    found, pending = [], [root.simplest() for root in roots]
    while pending:
        condition = pending.pop()
        if not condition.needed and condition.operator != "constant":
            condition.needed = True
            found.append(condition)
            pending += [operand.simplest() for operand in condition.operands]
    return found
