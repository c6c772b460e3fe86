"""What the analysis decides and the rewriter carries out. Nothing here touches IR."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from bufferkit_passes.analysis.flow import SHIFTED, Edge, Node, Step, Variable
from bufferkit_passes.deallocation.conditions import FALSE, Condition, demand, simplify


class Free(NamedTuple):
    variable: Variable
    when: Condition


class Clone(NamedTuple):
    """Pass a copy for this parameter of the edge, unless the value is owned already."""

    parameter: int
    unless: Condition


Action = Free | Clone | Condition
Site = Node | Step | Edge  # at its start, after it, along it


@dataclass
class Decisions:
    """A site may be visited many times on the way to a fixed point; its last visit counts."""

    actions: dict[Site, list[Action]] = field(default_factory=dict)
    conditions: list[Condition] = field(default_factory=list)
    merged: dict[Node, dict[tuple[Variable, bool], Condition]] = field(default_factory=dict)
    owned_on: dict[Edge, dict[Variable, Condition]] = field(default_factory=dict)
    passed_back: dict[Variable, Variable] = field(default_factory=dict)  # result: its argument
    _unfilled: list[Condition] = field(default_factory=list)

    def root_of(self, variable: Variable) -> Variable:
        return self.passed_back.get(variable, variable)

    def merge_of(self, node: Node, variable: Variable, *, address: bool = False) -> Condition:
        """Whether `variable` owns its buffer on entering `node`, or else its address there."""
        merges = self.merged.setdefault(node, {})
        if (variable, address) not in merges:
            merge = Condition("merged", [], node.depth, variable, node, is_address=address)
            merges[variable, address] = merge
            self.conditions.append(merge)
            self._unfilled.append(merge)
        return merges[variable, address]

    def address_of(self, variable: Variable) -> Condition:
        """A `memref.view` moves the base pointer, so its source's must travel beside it."""
        variable = self.root_of(variable)
        if variable.traits & SHIFTED and variable.node:
            return self.merge_of(variable.node, variable, address=True)
        address = Condition("address", variable=variable, is_address=True)
        if variable.traits & SHIFTED and variable.op and variable.op.name == "arith.select":
            address.operator = "either"
            self._unfilled.append(address)
        return address

    def conclude(self) -> list[Condition]:
        """Simplify all conditions, and return those that some action needs."""
        while self._unfilled:
            self._fill(self._unfilled.pop())
        simplify(self.conditions)
        return demand(
            action[1]
            for actions in self.actions.values()
            for action in actions
            if not isinstance(action, Condition)
        )

    def _fill(self, condition: Condition) -> None:
        variable, node = condition.variable, condition.node
        assert variable is not None
        if node is None:
            condition.operands = [self.address_of(source) for source, _ in variable.sources]
        elif condition.is_address:
            [index] = [i for i, parameter in node.parameters.items() if parameter is variable]
            passed = [edge.arguments[index].variable for edge in node.incoming]
            condition.operands = [self.address_of(source) for source in passed]
        else:
            owned = [self.owned_on.get(edge, {}) for edge in node.incoming]
            condition.operands = [flags.get(variable, FALSE) for flags in owned]
