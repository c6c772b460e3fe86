"""The `--one-shot-bufferize` pass: guards, upstream's pass, and what its older options did."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from bufferkit_passes import editing
from bufferkit_passes.analysis.calls import modules_in, read_program
from bufferkit_passes.analysis.steps import is_tensor
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.bufferization import conflicts
from bufferkit_passes.bufferization.chains import cut_chains
from bufferkit_passes.bufferization.concat import concat_to_slices
from bufferkit_passes.bufferization.guards import guard
from bufferkit_passes.bufferization.out_params import promote_results, returned_arguments
from bufferkit_passes.errors import Error
from bufferkit_passes.options import format_options
from bufferkit_passes.passes import Log, Pass, option
from bufferkit_passes.traversal import all_ops, children, functions
from bufferkit_passes.upstream import run_passes

_OURS = ("allow_return_allocs", "create_deallocs", "promote_buffer_results_to_out_params")


@dataclass(frozen=True)
class OneShotBufferize(Pass):
    """Upstream's one-shot bufferize, guarded against writing in place where it must not.

    It takes upstream's options, with upstream's defaults, and creates no frees.
    """

    name = "one-shot-bufferize"
    runs_on_functions = True

    bufferize_function_boundaries: bool = option(False, "Bufferize function signatures and calls.")
    function_boundary_type_conversion: Literal[
        "infer-layout-map", "identity-layout-map", "fully-dynamic-layout-map"
    ] = option("infer-layout-map", "The layouts in function signatures.")
    unknown_type_conversion: Literal["fully-dynamic-layout-map", "identity-layout-map"] = option(
        "fully-dynamic-layout-map", "The layout where none can be inferred."
    )
    allow_return_allocs_from_loops: bool = option(False, "Let loops yield fresh buffers.")
    allow_return_allocs: bool = option(False, "The older name of `allow-return-allocs-from-loops`.")
    allow_unknown_ops: bool = option(False, "Leave ops that cannot be bufferized as they are.")
    create_deallocs: bool = option(False, "Run `--buffer-deallocation` next.")
    promote_buffer_results_to_out_params: bool = option(
        False,
        "Turn statically sized results into arguments that callers allocate, and drop a result "
        "that is an argument updated in place.",
    )
    copy_before_write: bool = option(False, "Skip the analysis and copy before every write.")
    dialect_filter: tuple[str, ...] = option((), "Bufferize only the ops of these dialects.")
    no_analysis_func_filter: tuple[str, ...] = option((), "Skip the analysis in these functions.")
    analysis_heuristic: Literal["bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer"] = (
        option("bottom-up", "The order in which the analysis visits ops.")
    )
    analysis_fuzzer_seed: int = option(0, "Seed a random order of analysis.")
    check_parallel_regions: bool = option(True, "Account for parallel regions in the analysis.")
    must_infer_memory_space: bool = option(False, "Fail where no memory space can be inferred.")
    use_encoding_for_memory_space: bool = option(False, "Take memory spaces from tensor encodings.")
    buffer_alignment: int = option(64, "The alignment of new buffers, in bytes.")
    test_analysis_only: bool = option(False, "Only annotate the IR with the analysis; no guards.")
    print_conflicts: bool = option(False, "With `test-analysis-only`, annotate conflicts.")
    dump_alias_sets: bool = option(False, "With `test-analysis-only`, annotate alias sets.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.promote_buffer_results_to_out_params and (
            self.function_boundary_type_conversion == "infer-layout-map"
            or not self.bufferize_function_boundaries
        ):
            raise Error(
                "promote-buffer-results-to-out-params cannot infer layouts (infer-layout-map), "
                "since callers allocate the results; add bufferize-function-boundaries and "
                "function-boundary-type-conversion=identity-layout-map or fully-dynamic-layout-map"
            )

    def _upstream_options(self) -> str:
        """Only those that differ from the default, since LLVM 19 lacks some."""
        values: dict[str, Any] = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.name not in _OURS and getattr(self, field.name) != field.default
        }
        if self.allow_return_allocs:
            values["allow_return_allocs_from_loops"] = True
        return format_options(values)

    def apply(self, root: ir.Operation, log: Log) -> None:
        if self.test_analysis_only:
            run_passes(root, f"one-shot-bufferize{{{self._upstream_options()}}}")
            return
        self.bufferize(root, log)
        conflicts.remark_on_copies(root, log)
        if self.create_deallocs:
            from bufferkit_passes.deallocation import BufferDeallocation

            BufferDeallocation().apply(root, log)

    def bufferize(self, root: ir.Operation, log: Log) -> None:
        tensor_results = {
            function: [
                i for i, t in enumerate(editing.signature_types(function, "res")) if is_tensor(t)
            ]
            for function in (functions(root) if self.promote_buffer_results_to_out_params else ())
        }
        self._prepare(root, log)
        options = self._upstream_options()
        log.diagnostics += run_passes(root, f"one-shot-bufferize{{{options}}}")
        if tensor_results:
            for module in modules_in(root):
                _promote(module, tensor_results, log)

    def _prepare(self, root: ir.Operation, log: Log) -> None:
        every_op = all_ops(root)
        if not NEWER_UPSTREAM and (concats := [o for o in every_op if o.name == "tensor.concat"]):
            for op in concats:
                concat_to_slices(op)
            every_op = all_ops(root)
        if not self.dialect_filter or {"scf", "func"} & set(self.dialect_filter):
            guarded = guard(every_op, log, across_calls=self.bufferize_function_boundaries)
            log.count(self, "ops guarded", guarded)
            every_op = all_ops(root) if guarded else every_op
        if log.explain and not self.copy_before_write:
            conflicts.note_causes(root, self._upstream_options(), log)
        partial = self.dialect_filter or self.no_analysis_func_filter or self.copy_before_write
        if not partial and not self.must_infer_memory_space:
            identity = self.function_boundary_type_conversion == "identity-layout-map"
            cut_chains(every_op, dense_arguments=identity and self.bufferize_function_boundaries)


def _promote(module: ir.Operation, tensor_results: dict[ir.Operation, list[int]], log: Log) -> None:
    program = read_program(module)
    returned = {flow.op: returned_arguments(flow) for flow in program.flows}
    calls: dict[str, list[ir.Operation]] = {}
    for flow in program.flows:
        for step, _ in flow.steps:
            if step.call:
                calls.setdefault(step.call.name, []).append(step.op)
    for function in children(module):
        if indices := tensor_results.get(function):
            types = editing.signature_types(function, "res")
            dropped = {i: k for i, k in returned.get(function, {}).items() if i in indices}
            promoted = [
                i
                for i in indices
                if i not in dropped
                and isinstance(types[i], ir.MemRefType)
                and types[i].has_static_shape
            ]
            users = calls.get(function.attributes["sym_name"].value, [])
            promote_results(function, users, promoted, dropped, log)
