"""The only module that imports MLIR. Differences between builds of the bindings end here.

One that cannot: newer builds hash an op by its contents, so it is lost as a key once it changes.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any

from bufferkit_passes.errors import Error


def _choose_package() -> str:
    if named := os.environ.get("BUFFERKIT_MLIR"):
        return named
    has_upstream = importlib.util.find_spec("mlir") and importlib.util.find_spec("mlir._mlir_libs")
    return "mlir" if has_upstream else "torch_mlir"


PACKAGE = _choose_package()


def submodule(name: str) -> Any:
    """A module of the chosen build, such as `execution_engine`. Dialect modules load slowly."""
    try:
        return importlib.import_module(f"{PACKAGE}.{name}")
    except ImportError as error:
        raise Error(
            f"cannot import the MLIR bindings '{PACKAGE}.{name}' ({error}); "
            "install them, or name another build in BUFFERKIT_MLIR"
        ) from None


if TYPE_CHECKING:
    from torch_mlir import ir
else:
    ir = submodule("ir")
PassManager = submodule("passmanager").PassManager

# LLVM 19 lacks a good deal of API, passes and options; this one method tells the builds apart.
NEWER_UPSTREAM: bool = hasattr(ir.Module, "parseFile")
TO_BUFFER = "bufferization.to_buffer" if NEWER_UPSTREAM else "bufferization.to_memref"


def new_context() -> ir.Context:
    context = ir.Context()
    # Diagnostic handlers are Python callbacks, which worker threads would deadlock on.
    context.enable_multithreading(False)
    return context


def skip_dialect_classes() -> None:
    """Stop the bindings from importing a dialect's Python classes when they first meet its ops.

    Those imports take longer than most runs of a pass. This affects the whole process.
    """
    submodule("_mlir_libs._mlir").globals.dialect_search_modules = []


def affine_parts(expression: ir.AffineExpr) -> tuple[str, tuple[Any, ...]]:
    """An affine expression's kind, by the name of its `arith` op if it has one, and its parts."""
    kinds: dict[str, tuple[Any, ...]] = {
        "constant": (ir.AffineConstantExpr, "value"),
        "dimension": (ir.AffineDimExpr, "position"),
        "symbol": (ir.AffineSymbolExpr, "position"),
        "addi": (ir.AffineAddExpr, "lhs", "rhs"),
        "muli": (ir.AffineMulExpr, "lhs", "rhs"),
        "mod": (ir.AffineModExpr, "lhs", "rhs"),
        "floordivsi": (ir.AffineFloorDivExpr, "lhs", "rhs"),
        "ceildivsi": (ir.AffineCeilDivExpr, "lhs", "rhs"),
    }
    for kind, (concrete, *fields) in kinds.items():
        if isinstance(expression, concrete) if NEWER_UPSTREAM else concrete.isinstance(expression):
            return kind, tuple(getattr(concrete(expression), field) for field in fields)
    raise AssertionError(expression)


def defining_op(value: ir.Value) -> ir.Operation | None:
    """The op that has `value` as a result, or None for a block argument."""
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


__all__ = [
    "NEWER_UPSTREAM",
    "PACKAGE",
    "TO_BUFFER",
    "PassManager",
    "affine_parts",
    "defining_op",
    "ir",
    "new_context",
    "skip_dialect_classes",
    "submodule",
]
