"""The `--plan-memory` pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bufferkit_passes.analysis.calls import Program, modules_in, read_program
from bufferkit_passes.analysis.flow import Flow, Kind
from bufferkit_passes.analysis.writes import Writes
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization.out_params import OUT_PARAM
from bufferkit_passes.deallocation import BufferDeallocation
from bufferkit_passes.editing import signature_attributes
from bufferkit_passes.locations import error_at
from bufferkit_passes.passes import Log
from bufferkit_passes.planning.function_planner import FunctionPlanner
from bufferkit_passes.planning.interface import PLAN, SIZES_FOR, attribute_of
from bufferkit_passes.planning.lifetimes import note_disposals
from bufferkit_passes.planning.options import PlanningOptions
from bufferkit_passes.planning.poison import define_poison
from bufferkit_passes.planning.pools import parse_pools
from bufferkit_passes.planning.state import ModuleState
from bufferkit_passes.wrappers import split_off_body


@dataclass(frozen=True)
class PlanMemory(PlanningOptions):
    """Replace allocations by views of one arena, in which dead buffers make room for new ones.

    Run it before `--buffer-deallocation`. It drops the frees of the buffers that it plans, and
    remarks on each buffer that has to stay on the heap.
    """

    name = "plan-memory"

    def apply(self, root: ir.Operation, log: Log) -> None:
        if self.plan_all(root, log):  # It came with its frees, so it leaves with them.
            BufferDeallocation().apply(root, log)

    def plan_all(self, root: ir.Operation, log: Log) -> bool:
        """Returns whether the program had frees."""
        return any([self._plan_module(module, log) for module in modules_in(root)])  # noqa: C419

    def _plan_module(self, module: ir.Operation, log: Log) -> bool:
        program = read_program(module)
        had_frees = any(s.kind is Kind.FREE for flow in program.flows for s, _ in flow.steps)
        if self.io_in_workspace:
            _refuse_written_inputs(program)
        if self._split_called_entries(program):
            program = read_program(module)
        state = ModuleState(self, program, parse_pools(self.pools), ir.SymbolTable(module), log)
        for group in program.groups:
            planners = [FunctionPlanner(state, flow) for flow in group]
            for planner in planners:
                planner.supply_callees()
            note_disposals([planner.flow for planner in planners], state.disposals)
            for planner in planners:
                if not _is_finished(planner.flow):
                    planner.plan()
        if state.poisons:
            define_poison(module)
        constants = []
        if self.pack_constants:
            from bufferkit_passes.planning.constants import pack_constants  # It needs NumPy.

            constants = pack_constants(module, self.alignment)
        if state.entry_pools or constants:
            plan = {"workspace": self.workspace, "pools": _largest(state.entry_pools) + constants}
            module.attributes[PLAN] = attribute_of(plan)
        return had_frees

    def _split_called_entries(self, program: Program) -> bool:
        """A function that is both called here and visible outside gets a private body."""
        allocating: set[Flow] = set()
        for group in program.groups:
            steps = [step for flow in group for step, _ in flow.steps]
            if any(
                s.kind is Kind.ALLOCATE or (s.call and s.call.callee in allocating) for s in steps
            ):
                allocating.update(group)
        in_need = [
            flow
            for flow in program.flows
            if flow.callers
            and (flow.is_public or flow.address_taken)
            and not _is_finished(flow)
            and (self.moves_results or (flow in allocating and not flow.recursive))
        ]
        for flow in in_need:
            split_off_body(flow.op, [step.op for _, step in flow.callers])
        return bool(in_need)


def _refuse_written_inputs(program: Program) -> None:
    writes = Writes(program)
    for flow in program.flows:
        marks = signature_attributes(flow.op, "arg")
        for index in (
            writes.arguments_written_by(flow) if flow.is_public and not _is_finished(flow) else ()
        ):
            if OUT_PARAM not in marks[index]:
                raise error_at(
                    flow.op,
                    f"io-in-workspace reuses an input's place, so the writes to argument {index} "
                    "would be lost; return that buffer instead",
                )


def _is_finished(flow: Flow) -> bool:
    attributes = flow.op.attributes
    return flow.op.name != "func.func" or PLAN in attributes or SIZES_FOR in attributes


def _largest(pools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each pool, what serves any one call into the module. A dynamic pool has no size."""
    by_name: dict[str, list[dict[str, Any]]] = {}
    for pool in pools:
        by_name.setdefault(pool["name"], []).append(pool)
    return [
        {
            "name": name,
            "size": None if any(u["size"] is None for u in uses) else max(u["size"] for u in uses),
            "alignment": max(use["alignment"] for use in uses),
            "capacity": uses[0]["capacity"],
        }
        for name, uses in by_name.items()
    ]
