"""All stages, in order, with the right defaults."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Literal

from bufferkit_passes import editing
from bufferkit_passes.analysis.calls import modules_in
from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization import OneShotBufferize
from bufferkit_passes.bufferization.conflicts import remark_on_copies
from bufferkit_passes.bufferization.decompose import decompose_tensor_ops
from bufferkit_passes.bufferization.tensor_aliases import tensors
from bufferkit_passes.deallocation import BufferDeallocation
from bufferkit_passes.errors import Error
from bufferkit_passes.ops import WRITABLE
from bufferkit_passes.passes import Log, option
from bufferkit_passes.planning import ElideCopies, OverwriteInputs, PlanMemory
from bufferkit_passes.planning.options import PlanningOptions
from bufferkit_passes.tensor import LowerPeak
from bufferkit_passes.traversal import all_ops, children, functions
from bufferkit_passes.upstream import run_passes

BUFFERIZE = OneShotBufferize(
    bufferize_function_boundaries=True,
    function_boundary_type_conversion="identity-layout-map",
    allow_return_allocs_from_loops=True,
)


def _protect_inputs(root: ir.Operation) -> None:
    """Upstream lets a function overwrite its tensor arguments. Callers from outside must opt in."""
    for function in functions(root):
        if editing.is_public(function) and len(function.regions[0].blocks):
            types = editing.signature_types(function, "arg")
            attributes = editing.signature_attributes(function, "arg")
            for type_, table in zip(types, attributes, strict=True):
                if is_tensor(type_):
                    table.setdefault(WRITABLE, ir.BoolAttr.get(False))
            editing.set_signature(function, "arg", types, attributes)


def has_tensors(module: ir.Operation) -> bool:
    """Upstream's pass would only waste time on a program of buffers."""
    for function in (op for op in children(module) if op.name == "func.func"):
        types = editing.signature_types(function, "arg") + editing.signature_types(function, "res")
        if any(map(is_tensor, types)) or any(tensors([*op.results]) for op in all_ops(function)):
            return True
    return False


@dataclass(frozen=True, kw_only=True)
class Pipeline(PlanningOptions):
    """Take a tensor or buffer program through every stage, to one that frees all it allocates.

    The stages are `--lower-peak`, `--one-shot-bufferize` across function boundaries with identity
    layouts, `--elide-copies`, `--overwrite-inputs`, `--plan-memory` and `--buffer-deallocation`.
    A public function never writes to a tensor argument, unless that argument is marked
    `bufferization.writable = true`.
    """

    name = "bufferkit-pipeline"

    plan: bool = option(True, "Place buffers in arenas, rather than each on the heap.")
    lower_peak: bool = option(True, "Rewrite the tensor program so that it needs less memory.")
    stripes: bool = option(True, "As for `--lower-peak`. Without them, LLVM has less to compile.")
    resolve: Literal["flag", "clone"] = option("flag", "As for `--buffer-deallocation`.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.plan and self._planner() != PlanMemory(poison=self.poison):
            raise Error("options of the planner have no effect with plan=false")

    def _planner(self) -> PlanMemory:
        return PlanMemory(**{f.name: getattr(self, f.name) for f in dataclasses.fields(PlanMemory)})

    def apply(self, root: ir.Operation, log: Log) -> None:
        with_tensors = [module for module in modules_in(root) if has_tensors(module)]
        if with_tensors:
            _protect_inputs(root)
            decompose_tensor_ops(root)
            if self.lower_peak:
                LowerPeak(stripes=self.stripes).apply(root, log)
            for module in with_tensors[::-1]:
                BUFFERIZE.bufferize(module, log)
            run_passes(root, "canonicalize,cse,canonicalize")
        ElideCopies().apply(root, log)
        OverwriteInputs().apply(root, log)
        if self.plan:
            self._planner().plan_all(root, log)
        remark_on_copies(root, log)
        BufferDeallocation(self.resolve).apply(root, log)


PASSES = (Pipeline,)
