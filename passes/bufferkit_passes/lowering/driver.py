"""Lowers a buffer program to the LLVM dialect, behind one entry function (see `entry`).

Requires a module with no tensors, which it consumes. Adds no allocation and no free.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.locations import error_at
from bufferkit_passes.lowering.abi import ALIGNMENT, ENTRY, Site
from bufferkit_passes.lowering.assertions import assert_shapes_agree, lower_assert
from bufferkit_passes.lowering.checking import add_checks, is_pin, pin_watched_values
from bufferkit_passes.lowering.editor import HELPER_PREFIX, Editor, create, symbol_name
from bufferkit_passes.lowering.indexing import extent_sources, subscripts
from bufferkit_passes.lowering.kernels.outlining import KERNEL_PREFIX, Outliner
from bufferkit_passes.lowering.kernels.target import Target
from bufferkit_passes.lowering.layouts import is_strided
from bufferkit_passes.lowering.sizes import assert_size_fits
from bufferkit_passes.lowering.state import is_defined
from bufferkit_passes.lowering.transforms import lower_vectors
from bufferkit_passes.traversal import all_ops
from bufferkit_passes.upstream import run_passes

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_LONGEST_OPTIMIZED = 30_000  # ops of the LLVM dialect
_MOST_PLAIN_OPS = 100  # Beyond this, shared kernels compile faster than unoptimized loops.
_HEAVY_ITERATIONS = 100_000
_TO_PLAIN_OPS = (
    "symbol-dce,expand-realloc,bufferization-lower-deallocations,convert-bufferization-to-memref,"
    "scf-forall-to-for,linalg-generalize-named-ops,lower-affine"
)
_TO_LLVM = (
    "convert-linalg-to-loops,convert-complex-to-standard,memref-expand,expand-strided-metadata,"
    "lower-affine,arith-expand,convert-math-to-funcs,convert-scf-to-cf,convert-math-to-llvm,"
    "convert-math-to-libm,convert-vector-to-llvm,"
    "finalize-memref-to-llvm{use-generic-functions},convert-to-llvm,reconcile-unrealized-casts"
)


class Lowered(NamedTuple):
    sites: list[Site]
    optimize: bool


def _copy_as_generic(copy: ir.Operation) -> ir.Operation:
    """Upstream's lowering of a strided copy needs its runner library, and is slow."""
    source, target = copy.operands
    rank, element = source.type.rank, source.type.element_type
    identity = ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))
    parallel = ir.Attribute.parse("#linalg.iterator_type<parallel>")
    generic = ir.Operation.create(
        "linalg.generic",
        operands=[source, target],
        attributes={
            "indexing_maps": ir.ArrayAttr.get([identity] * 2),
            "iterator_types": ir.ArrayAttr.get([parallel] * rank),
            "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 1]),
        },
        regions=1,
        loc=copy.location,
        ip=ir.InsertionPoint(copy),
    ).operation
    body = generic.regions[0].blocks.append(element, element)
    with ir.InsertionPoint(body):
        create("linalg.yield", [body.arguments[0]])
    copy.erase()
    return generic


def _inline_stack_scope(scope: ir.Operation) -> None:
    """Upstream cannot lower one that yields a buffer."""
    *body, end = (op.operation for op in scope.regions[0].blocks[0].operations)
    with ir.InsertionPoint(scope), scope.location:
        saved = create("llvm.intr.stacksave", [], ir.Type.parse("!llvm.ptr"))
        for op in body:
            op.move_before(scope)
        create("llvm.intr.stackrestore", [saved])
    for result, value in zip(scope.results, end.operands, strict=True):
        result.replace_all_uses_with(value)
    scope.erase()


def _refuse_foreign_buffers(function: ir.Operation) -> None:
    results = function.attributes["function_type"].value.results
    buffers = (ir.MemRefType, ir.UnrankedMemRefType)
    if not is_defined(function) and any(isinstance(each, buffers) for each in results):
        raise error_at(
            function,
            f"@{symbol_name(function)} has no body here, so a buffer that it returns could not be "
            "freed; pass it a buffer to fill instead",
        )


def _prepare(editor: Editor) -> None:
    for op in all_ops(editor.module.operation):
        name = op.name
        if name in ("memref.alloc", "memref.view") and (assertion := assert_size_fits(op)):
            lower_assert(editor, assertion)
        if name == "cf.assert":
            lower_assert(editor, op)
        elif name == "linalg.generic":
            assert_shapes_agree(editor, op)
        elif name == "func.func":
            _refuse_foreign_buffers(op)
        elif name == "memref.assume_alignment":  # Callers' arrays and weights promise none.
            for result in op.results:
                result.replace_all_uses_with(op.operands[0])
            op.erase()
        elif is_pin(op):
            op.erase()
        elif name == "memref.copy":
            if all(isinstance(value.type, ir.MemRefType) for value in op.operands):
                assert_shapes_agree(editor, _copy_as_generic(op))
        elif name == "memref.alloc":
            # Our allocator aligns every block, so sizes need no padding and stay exact.
            attributes = op.attributes
            if "alignment" in attributes and attributes["alignment"].value <= ALIGNMENT:
                del attributes["alignment"]


def _hide_functions(module: ir.Module) -> None:
    for op in module.body.operations:
        if op.operation.name == "func.func" and symbol_name(op) != ENTRY and is_defined(op):
            op.attributes["sym_visibility"] = ir.StringAttr.get("private")
            if "llvm.emit_c_interface" in op.attributes:
                del op.attributes["llvm.emit_c_interface"]


def internalize(module: ir.Module, *exported: str) -> None:
    """Keep the program's names apart from libc's, and let LLVM drop what it has inlined."""
    internal = ir.Attribute.parse("#llvm.linkage<internal>")
    for op in module.body.operations:
        if op.operation.name == "llvm.func" and symbol_name(op) not in exported and is_defined(op):
            op.attributes["linkage"] = internal


def _size(function: ir.Operation) -> int:
    return sum(len(block.operations) for block in function.regions[0].blocks)


def _guide_optimizer(module: ir.Module, optimize: bool, check: bool) -> None:
    """LLVM takes quadratic time on a very long function. Its kernels are optimized regardless."""
    shared = (KERNEL_PREFIX, HELPER_PREFIX) if check else (KERNEL_PREFIX,)
    for op in module.body.operations:
        if op.operation.name == "llvm.func" and is_defined(op):
            if not optimize or _size(op) > _LONGEST_OPTIMIZED:
                op.attributes["optimize_none"] = op.attributes["no_inline"] = ir.UnitAttr.get()
            elif symbol_name(op).startswith(shared):
                op.attributes["no_inline"] = ir.UnitAttr.get()


def _drop_empty_switches(root: ir.Operation) -> None:
    """Translation to LLVM IR crashes on a switch that has only a default, with operands."""
    for op in all_ops(root):
        if op.name == "llvm.switch" and len(op.successors) == 1:
            Builder(op, op.location).op("llvm.br", [*op.operands][1:], successors=[*op.successors])
            op.erase()


def _is_heavy(generic: ir.Operation) -> bool:
    """Whether running this op as plain loops would take longer than optimizing it."""
    sources = extent_sources(subscripts(generic)).values()
    extents = (generic.operands[operand].type.shape[axis] for operand, axis in sources)
    return math.prod(8 if extent == DYNAMIC else extent for extent in extents) >= _HEAVY_ITERATIONS


def lower(
    module: ir.Module, *, target: Target, check: bool = False, optimize: bool | None = None
) -> Lowered:
    """Lower what the function named `ENTRY` reaches. `thread_state` must follow."""
    root = module.operation
    _hide_functions(module)
    ops = all_ops(root)
    has_switches = any(op.name.endswith("switch") for op in ops)
    has_vectors = any(op.name.startswith("vector.") for op in ops)
    if any(op.name in _ALLOCATIONS and not is_strided(op.result.type) for op in ops):
        run_passes(root, "normalize-memrefs")
        ops = all_ops(root)
    if check:
        pin_watched_values(ops)
    run_passes(root, _TO_PLAIN_OPS)
    if has_vectors:
        lower_vectors(module)
    editor = Editor(module)
    _prepare(editor)
    ops = all_ops(root)
    generics = [op for op in ops if op.name == "linalg.generic"]
    scopes = [op for op in ops if op.name == "memref.alloca_scope"]
    if optimize is None:
        optimize = not check or len(generics) > _MOST_PLAIN_OPS or any(map(_is_heavy, generics))
    outliner = Outliner(module, target)
    kernels = [(op, outliner.unaliased(op)) for op in generics if optimize]
    if check:
        add_checks(editor, ops, ir.SymbolTable(root)[ENTRY].operation)
    for scope in scopes:
        _inline_stack_scope(scope)
    for generic, unaliased in kernels:
        outliner.outline(generic, unaliased)
    editor.finish()
    run_passes(root, _TO_LLVM)
    if has_switches:
        _drop_empty_switches(root)
    internalize(module, ENTRY)
    _guide_optimizer(module, optimize, check)
    return Lowered(editor.sites, optimize)
