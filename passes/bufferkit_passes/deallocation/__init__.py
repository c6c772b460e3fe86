"""Frees every heap allocation exactly once on every path, right after its last use.

`ownership.py` decides, without touching the IR; `rewrite.py` then carries the decisions out. So a
program that is refused keeps its meaning.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bufferkit_passes.analysis.calls import Program, is_function, modules_in, read_program
from bufferkit_passes.analysis.flow import Flow, Variable
from bufferkit_passes.analysis.writes import Writes
from bufferkit_passes.bindings import ir
from bufferkit_passes.deallocation import boundary, review
from bufferkit_passes.deallocation.conditions import TRUE, Condition
from bufferkit_passes.deallocation.marks import mark_flagged
from bufferkit_passes.deallocation.memory_ops import clones_densely
from bufferkit_passes.deallocation.ownership import Solver
from bufferkit_passes.deallocation.rewrite import Rewriter
from bufferkit_passes.deallocation.transfer import SEALED
from bufferkit_passes.editing import signature_types
from bufferkit_passes.locations import error_at
from bufferkit_passes.passes import Log, Pass, option


def _results_of(flows: list[Flow]) -> set[Variable]:
    unsealed = [flow for flow in flows if flow.results and SEALED not in flow.op.attributes]
    return {result for flow in unsealed for result in flow.results.values() if not result.stand_in}


def _safe_to_clone(program: Program, solver: Solver, needed: list[Condition]) -> set[Variable]:
    """The flagged parameters for which no write could tell a clone from its source."""
    flagged = {c.variable for c in needed if c.variable and c.variable.node is c.node}
    writes, safe = Writes(program) if flagged else None, set()
    for flow in program.flows:
        for variable in flow.variables:
            if writes is None or variable not in flagged or variable.node is None:
                continue
            [index] = [i for i, p in variable.node.parameters.items() if p is variable]
            type_ = (
                variable.value.type if variable.value else signature_types(flow.op, "res")[index]
            )
            if not clones_densely(type_) or variable.releases - {"memref.dealloc"}:
                continue
            if not any(
                writes.may_follow(flow, [variable], edge.source.end)
                for edge in variable.node.incoming
                if solver.decisions.owned_on.get(edge, {}).get(variable) is not TRUE
            ):
                safe.add(variable)
    return safe


@dataclass(frozen=True)
class BufferDeallocation(Pass):
    """Free each heap buffer right after its last use through any alias.

    Functions that are visible outside the module keep upstream's convention: callers keep their
    arguments and own every result. Nested under `func.func`, all functions do.
    """

    name = "buffer-deallocation"
    runs_on_functions = True

    resolve: Literal["flag", "clone"] = option(
        "flag",
        "Where a buffer is ours on some paths only: carry a flag, or clone the borrowed side "
        "wherever no write could tell.",
    )

    def apply(self, root: ir.Operation, log: Log) -> None:
        self.apply_to_each([root], log)

    def apply_to_each(self, roots: Sequence[ir.Operation], log: Log) -> None:
        functions: dict[ir.Operation, set[ir.Operation]] = {}
        for root in roots:
            if root.name.endswith(".module"):
                for module in modules_in(root):
                    self._deallocate(module, None, log)
            elif is_function(root):
                if root.parent is None:
                    raise error_at(root, f"--{self.name} needs a function that is in a module")
                functions.setdefault(root.parent.operation, set()).add(root)
        for module, chosen in functions.items():
            self._deallocate(module, chosen, log)

    def _deallocate(self, module: ir.Operation, only: set[ir.Operation] | None, log: Log) -> None:
        """With `only`, rewrite just those functions, and change no signature."""
        while True:
            program = read_program(module)
            must_own = _results_of([flow for flow in program.flows if only or not flow.callers])
            solver = Solver(must_own).solve_all(program)
            if only or not boundary.add_wrappers(program, solver):
                break
        boundary.check_public_calls(program, solver, direct_too=bool(only))
        needed = solver.decisions.conclude()
        if self.resolve == "clone" and (cloned := _safe_to_clone(program, solver, needed)):
            solver = Solver(must_own | cloned).solve_all(program)
            needed = solver.decisions.conclude()
        review.check(solver.decisions, needed)
        for what, amount in review.account(solver.decisions, needed, log).items():
            log.count(self, what, amount)
        flows = [flow for flow in program.flows if only is None or flow.op in only]
        rewriter = Rewriter(solver.decisions, mark_flagged(flows, solver, needed))
        for flow in flows:
            rewriter.rewrite(flow)


PASSES = (BufferDeallocation,)
