"""All functions of a module, linked by their calls and ordered callees first."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.analysis.aliases import spread_traits
from bufferkit_passes.analysis.control import read_flow
from bufferkit_passes.analysis.flow import Flow, Surroundings
from bufferkit_passes.bindings import ir
from bufferkit_passes.graphs import strong_components
from bufferkit_passes.traversal import children


@dataclass
class Program:
    """The functions of one symbol table."""

    module: ir.Operation
    flows: list[Flow]  # in source order
    groups: list[list[Flow]]  # functions that call each other, after all that they call
    surroundings: Surroundings
    by_name: dict[str, Flow]

    def reread(self, flow: Flow) -> Flow:
        """Read a changed function again, for callers that are read later. `callers` is stale."""
        new = self.by_name[flow.name] = read_flow(flow.op, self.surroundings)
        new.callers, new.recursive = flow.callers, flow.recursive
        new.address_taken = flow.address_taken
        for step, _ in new.steps:
            if step.call:
                step.call.callee = self.by_name.get(step.call.name)
        while spread_traits(new) and new.recursive:
            pass
        return new


def is_function(op: ir.Operation) -> bool:
    """Whether `op` is a function, of any dialect, that has a body."""
    attributes = op.attributes
    return (
        len(op.regions) == 1
        and len(op.regions[0].blocks) > 0
        and "function_type" in attributes
        and "sym_name" in attributes
    )


def modules_in(root: ir.Operation) -> list[ir.Operation]:
    """`root` and the modules nested in it. Calls never cross from one to another."""
    found = [root]
    for module in found:
        found += [op for op in children(module) if op.name.endswith(".module")]
    return found


def _read_flows(functions: list[ir.Operation], surroundings: Surroundings) -> list[Flow]:
    flows = [read_flow(function, surroundings) for function in functions]
    changed = flows
    while changed:  # A function that returns a pointer makes its callers' results stand-ins.
        news = set()
        for flow in changed:
            pointers = {i for i, v in flow.results.items() if v.stand_in and not v.weak}
            if pointers != surroundings.stand_in_results.get(flow.name, set()):
                surroundings.stand_in_results[flow.name] = pointers
                news.add(flow.name)
        changed = []
        for index, flow in enumerate(flows if news else ()):
            if not news.isdisjoint(flow.graph.calls):
                flows[index] = read_flow(flow.op, surroundings)
                changed.append(flows[index])
    return flows


def read_program(module: ir.Operation) -> Program:
    members = children(module)
    constants = {
        op.attributes["sym_name"].value
        for op in members
        if op.name == "memref.global" and "constant" in op.attributes
    }
    surroundings = Surroundings(constants)
    flows = _read_flows([op for op in members if is_function(op)], surroundings)
    by_name = {flow.name: flow for flow in flows}
    for flow in flows:
        for name in flow.referenced:
            if name in by_name:
                by_name[name].address_taken = True
        for step, _ in flow.steps:
            if step.call and (callee := by_name.get(step.call.name)):
                step.call.callee = callee
                callee.callers.append((flow, step))

    def callees(flow: Flow) -> list[Flow]:
        return [call.callee for call in flow.graph.calls.values() if call.callee]

    groups = strong_components(flows, callees)
    for group in groups:
        recursive = len(group) > 1 or group[0].name in group[0].graph.calls
        for flow in group:
            flow.recursive = recursive
        while any([spread_traits(flow) for flow in group]) and recursive:  # noqa: C419
            pass
    return Program(module, flows, groups, surroundings, by_name)
