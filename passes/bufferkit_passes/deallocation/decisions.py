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


def shifted_arguments(step: Step) -> list[tuple[int, Variable]]:
    """The positions and variables of a call's arguments that may be a `memref.view`."""
    arguments = step.call.arguments.items() if step.call and step.call.callee else ()
    return [
        (i, v) for i, (v, traits) in arguments if (v.traits | traits) & SHIFTED and not v.stand_in
    ]


@dataclass
class Decisions:
    """A site may be visited many times on the way to a fixed point; its last visit counts."""

    must_own: set[Variable]  # parameters that get a clone rather than a flag
    actions: dict[Site, list[Action]] = field(default_factory=dict)
    conditions: list[Condition] = field(default_factory=list)
    merged: dict[Node, dict[tuple[Variable, bool], Condition]] = field(default_factory=dict)
    owned_on: dict[Edge, dict[Variable, Condition]] = field(default_factory=dict)
    passed_back: dict[Variable, Variable] = field(default_factory=dict)  # result: its argument
    returned_addresses: dict[Step, list[Condition]] = field(default_factory=dict)
    _addresses: dict[Variable, Condition] = field(default_factory=dict)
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
        if variable in self._addresses:
            return self._addresses[variable]
        address = Condition("address", variable=variable, is_address=True)
        self._addresses[variable] = address
        if variable.traits & SHIFTED and variable.op and variable.op.name == "arith.select":
            address.operator = "either"
            self._unfilled.append(address)
        elif variable.traits & SHIFTED and variable.call:
            address.operator, address.step = "rebased", variable.call
            self._unfilled.append(address)
        return address

    def _address_in_callee(self, result: Variable, step: Step) -> Condition:
        """A result that is an allocation of its own needs no more than its own address."""
        assert step.call is not None
        [index] = [i for i, each in step.call.results.items() if each is result]
        callee = step.call.callee
        returned = callee.results.get(index) if callee else None
        is_open = callee and not (callee.is_public or callee.address_taken)
        if (
            not (callee and is_open and returned and returned.traits & SHIFTED)
            or returned in self.must_own
        ):
            return Condition("address", variable=result, step=step, is_address=True)
        merge = self.merge_of(callee.graph.exit, returned, address=True)
        address = Condition("returned", [merge], step=step, is_address=True)
        self.returned_addresses.setdefault(step, []).append(address)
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
        if step := condition.step:
            shifted = [self.address_of(passed) for _, passed in shifted_arguments(step)]
            condition.operands = [self._address_in_callee(variable, step), *shifted]
        elif node is None:
            condition.operands = [self.address_of(source) for source, _ in variable.sources]
        elif condition.is_address:
            [index] = [i for i, parameter in node.parameters.items() if parameter is variable]
            passed = [edge.arguments[index].variable for edge in node.incoming]
            condition.operands = [self.address_of(source) for source in passed]
        else:
            owned = [self.owned_on.get(edge, {}) for edge in node.incoming]
            condition.operands = [flags.get(variable, FALSE) for flags in owned]
