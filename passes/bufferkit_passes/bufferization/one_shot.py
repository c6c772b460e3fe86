"""The `--one-shot-bufferize` pass: guards, upstream's pass, and what its older options did."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from bufferkit_passes import editing
from bufferkit_passes.analysis.aliases import returned_arguments
from bufferkit_passes.analysis.calls import modules_in, read_program
from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.bufferization import conflicts
from bufferkit_passes.bufferization.blocks import guard_blocks
from bufferkit_passes.bufferization.casts import copy_instead_of_casting, mark_casts
from bufferkit_passes.bufferization.chains import cut_chains
from bufferkit_passes.bufferization.concat import concat_to_slices
from bufferkit_passes.bufferization.copies import drop_self_copies
from bufferkit_passes.bufferization.guards import guard
from bufferkit_passes.bufferization.inference import breaks_inferred_layouts
from bufferkit_passes.bufferization.out_params import promote_results
from bufferkit_passes.bufferization.tensor_aliases import tensors
from bufferkit_passes.bufferization.write_guards import HOLDS_BLOCKS
from bufferkit_passes.errors import Error
from bufferkit_passes.options import format_options
from bufferkit_passes.passes import Log, Pass, option
from bufferkit_passes.traversal import all_ops, children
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

    def _upstream_options(self, **overrides: object) -> str:
        """Only those that differ from the default, since LLVM 19 lacks some."""
        values: dict[str, Any] = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.name not in _OURS and getattr(self, field.name) != field.default
        }
        if self.allow_return_allocs:
            values["allow_return_allocs_from_loops"] = True
        return format_options(values | overrides)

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
        promoting = self.promote_buffer_results_to_out_params
        tensor_results = [(m, _tensor_results(m)) for m in modules_in(root) if promoting]
        guarded = self._prepare(root, log)
        options = self._upstream_options()
        inferring = self.function_boundary_type_conversion == "infer-layout-map"
        if inferring and self.bufferize_function_boundaries and breaks_inferred_layouts(root):
            options = self._upstream_options(
                function_boundary_type_conversion="fully-dynamic-layout-map"
            )
        log.diagnostics += run_passes(root, f"one-shot-bufferize{{{options}}}")
        copy_instead_of_casting(all_ops(root), log)
        if guarded:
            drop_self_copies(root)
        for module, indices in tensor_results:
            _promote(module, indices, log)

    def _prepare(self, root: ir.Operation, log: Log) -> bool:
        """Returns whether a guard changed anything."""
        every_op, guarded = all_ops(root), 0
        if _rewrite_unsupported(every_op, log):
            every_op = all_ops(root)
        if not self.dialect_filter or {"scf", "func"} & set(self.dialect_filter):
            guarded = guard(every_op, log, across_calls=self.bufferize_function_boundaries)
            log.count(self, "ops guarded", guarded)
            every_op = all_ops(root) if guarded else every_op
        mark_casts(every_op)
        if log.explain and not self.copy_before_write:
            conflicts.note_causes(root, self._upstream_options(), log)
        partial = self.dialect_filter or self.no_analysis_func_filter or self.copy_before_write
        if not partial and not self.must_infer_memory_space:
            identity = self.function_boundary_type_conversion == "identity-layout-map"
            cut_chains(every_op, dense_arguments=identity and self.bufferize_function_boundaries)
        return guarded > 0


def _rewrite_unsupported(every_op: list[ir.Operation], log: Log) -> bool:
    """Returns whether there was anything to rewrite."""
    concats = [] if NEWER_UPSTREAM else [op for op in every_op if op.name == "tensor.concat"]
    holders = [op for op in every_op if op.name in HOLDS_BLOCKS]
    regions = [op.regions[0] for op in holders if len(op.regions[0].blocks) > 1]
    if regions and not any(tensors([*op.operands]) for op in every_op):
        # Upstream refuses several exits even without tensors; newer builds accept a function's.
        regions = [
            r for r in regions if not NEWER_UPSTREAM or r.owner.operation.name != "func.func"
        ]
    for op in concats:
        concat_to_slices(op)
    for region in regions:
        guard_blocks(region, log)
    return bool(concats or regions)


def _tensor_results(module: ir.Operation) -> dict[str, list[int]]:
    return {
        op.attributes["sym_name"].value: [
            index
            for index, type_ in enumerate(editing.signature_types(op, "res"))
            if is_tensor(type_)
        ]
        for op in children(module)
        if op.name == "func.func"
    }


def _promote(module: ir.Operation, tensor_results: dict[str, list[int]], log: Log) -> None:
    program = read_program(module)
    returned = {flow.name: returned_arguments(flow) for flow in program.flows}
    calls: dict[str, list[ir.Operation]] = {}
    for flow in program.flows:
        for step, _ in flow.steps:
            if step.call:
                calls.setdefault(step.call.name, []).append(step.op)
    for function in children(module):
        name = function.attributes["sym_name"].value if function.name == "func.func" else ""
        if indices := tensor_results.get(name):
            types = editing.signature_types(function, "res")
            dropped = {i: k for i, k in returned.get(name, {}).items() if i in indices}
            promoted = [
                i
                for i in indices
                if i not in dropped
                and isinstance(types[i], ir.MemRefType)
                and types[i].has_static_shape
            ]
            promote_results(function, calls.get(name, []), promoted, dropped, log)
