"""Joins a lowered model, its support code, its exports and its weights into one object file."""

from __future__ import annotations

import io
import os
import platform
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from bufferkit.deploy.exports import WEIGHTS, exports_text
from bufferkit.deploy.interface import Interface
from bufferkit.runtime.native import is_external, new_engine, on_large_stack
from bufferkit.weights.dtypes import Array
from bufferkit_passes.bindings import ir, new_context
from bufferkit_passes.errors import Error
from bufferkit_passes.lowering.abi import ALIGNMENT, RUNTIME_PREFIX
from bufferkit_passes.lowering.driver import internalize
from bufferkit_passes.lowering.editor import create, symbol_name
from bufferkit_passes.lowering.kernels.target import Target, baseline_target, host_target
from bufferkit_passes.lowering.support import BUILTINS, SUPPORT_TO_LLVM, support_module
from bufferkit_passes.traversal import all_ops
from bufferkit_passes.upstream import run_passes

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_X86_LEVELS = {
    "x86-64-v2": Target(16, 16),
    "x86-64-v3": Target(32, 16),
    "x86-64-v4": Target(64, 32),
}
CPUS = ("baseline", "native", *(_X86_LEVELS if _IS_X86 else ()))


def target_for(cpu: str) -> Target:
    if cpu not in CPUS:
        raise Error(f"unknown CPU '{cpu}'; choose from {', '.join(CPUS)}")
    return host_target() if cpu == "native" else _X86_LEVELS.get(cpu) or baseline_target()


def _symbols(module: ir.Module) -> dict[str, ir.Operation]:
    tops = (op.operation for op in module.body.operations)
    return {symbol_name(op): op for op in tops if "sym_name" in op.attributes}


def read_weights_at(module: ir.Module, offsets: Mapping[str, int]) -> None:
    """Replace each of these globals by a place in the block of weights that a call is given."""
    locate = f"{RUNTIME_PREFIX}weight"
    pattern = ir.Module.parse(f"""
        llvm.func @{locate}(i64) -> !llvm.ptr
        llvm.func @pattern(%offset: i64) {{
          %weight = llvm.call @{locate}(%offset) : (i64) -> !llvm.ptr
          llvm.return
        }}""")
    declaration, function = pattern.body.operations
    call, word = (
        function.regions[0].blocks[0].operations[0].operation,
        ir.IntegerType.get_signless(64),
    )
    for op in all_ops(module.operation):
        if op.name == "llvm.mlir.addressof" and op.attributes["global_name"].value in offsets:
            offset = ir.IntegerAttr.get(word, offsets[op.attributes["global_name"].value])
            weight = call.clone(ir.InsertionPoint(op))
            with ir.InsertionPoint(weight):
                weight.operands[0] = create("llvm.mlir.constant", [], word, value=offset)
            op.result.replace_all_uses_with(weight.result)
            op.erase()
    for name, op in _symbols(module).items():
        if name in offsets:
            op.erase()
    declaration.operation.clone(ir.InsertionPoint(module.body))


def _add_prefix(module: ir.Module, prefix: str) -> None:
    """LLVM 19 exports a wrapper for each function, so that two models' names would collide."""
    own = {
        name
        for name, op in _symbols(module).items()
        if not is_external(op) or name.startswith(RUNTIME_PREFIX)
    }
    for op in all_ops(module.operation):
        for key in ("sym_name", "callee", "global_name"):
            if key in op.attributes and (name := op.attributes[key].value) in own:
                kind = ir.StringAttr if key == "sym_name" else ir.FlatSymbolRefAttr
                op.attributes[key] = kind.get(prefix + name)


def _merge(module: ir.Module, other: ir.Module) -> None:
    """Add the symbols of `other`. Where both have one, a definition wins."""
    present = _symbols(module)
    for name, op in _symbols(other).items():
        if name not in present or not is_external(op):
            if name in present:
                present[name].erase()
            op.clone(ir.InsertionPoint(module.body))


def _embed(module: ir.Module, name: str, weights: Array) -> None:
    array = f"!llvm.array<{weights.size} x i8>"
    holder = ir.Module.parse(
        f"llvm.mlir.global internal constant @{name}(dense<0> : tensor<{weights.size}xi8>) "
        f"{{alignment = {ALIGNMENT}}} : {array}"
    )
    attributes = holder.body.operations[0].attributes
    attributes["value"] = ir.DenseResourceElementsAttr.get_from_buffer(
        weights, name, attributes["value"].type, alignment=1
    )
    _merge(module, holder)


def _drop_unused(module: ir.Module, exported: list[str]) -> None:
    for name, op in _symbols(module).items():
        op.attributes["sym_visibility"] = ir.StringAttr.get(
            "public" if name in exported else "private"
        )
    run_passes(module.operation, "symbol-dce")


def _set_cpu(module: ir.Module, cpu: str) -> None:
    """The JIT assumes the host. Naming a feature as well replaces its list of the host's."""
    baseline, feature = ("x86-64", "+sse2") if _IS_X86 else ("generic", "+neon")
    for op in _symbols(module).values():
        if op.name == "llvm.func" and not is_external(op):
            op.attributes["target_cpu"] = ir.StringAttr.get(baseline if cpu == "baseline" else cpu)
            op.attributes["target_features"] = ir.Attribute.parse(
                f'#llvm.target_features<["{feature}"]>'
            )


@contextmanager
def _native_stderr_silenced() -> Iterator[None]:
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _compiled(module: ir.Module, function: str) -> bytes:
    engine = new_engine(module, 2, enable_object_dump=True, enable_pic=True)
    with tempfile.TemporaryDirectory() as folder:
        # Only a lookup makes the JIT compile. It complains of symbols that C's linker will supply.
        with _native_stderr_silenced():
            on_large_stack(lambda: engine.raw_lookup(function))
        engine.dump_to_object_file(str(path := Path(folder) / "model.o"))
        if not path.exists() or not path.stat().st_size:
            raise Error("LLVM wrote no object file; is the temporary folder full?")
        return path.read_bytes()


def object_file(
    lowered: ir.Module, interface: Interface, embedded: Array | None, cpu: str, *, has_bf16: bool
) -> bytes:
    """The work is done in a context of its own, which holds the weights only until it ends."""
    lowered.operation.write_bytecode(stream := io.BytesIO())
    prefix = f"{interface.name}."
    with new_context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(stream.getvalue())
        needed = _symbols(module)
        allocates, copies = f"{RUNTIME_PREFIX}allocate" in needed, "memrefCopy" in needed
        _add_prefix(module, prefix)

        heap = support_module(context, "heap", prefix=prefix)
        if not allocates:  # With nothing to free after a fault, the object need not name `free`.
            for op in all_ops(heap.operation):
                if (
                    op.name == "llvm.call"
                    and "callee" in op.attributes
                    and op.attributes["callee"].value == "free"
                ):
                    op.erase()
        _merge(module, heap)
        builtins = list(BUILTINS) if has_bf16 or copies else []
        if builtins:
            _merge(module, support_module(context, "builtins"))
        if embedded is not None and embedded.size:
            _embed(module, prefix + WEIGHTS, embedded)
        exports = ir.Module.parse(exports_text(interface, prefix))
        run_passes(exports.operation, SUPPORT_TO_LLVM)
        exported = [name for name, op in _symbols(exports).items() if not is_external(op)]
        _merge(module, exports)

        _drop_unused(module, exported + builtins)
        internalize(module, *exported)
        for name in builtins:
            _symbols(module)[name].attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<weak>")
        if cpu != "native":
            _set_cpu(module, cpu)
        return _compiled(module, exported[0])
