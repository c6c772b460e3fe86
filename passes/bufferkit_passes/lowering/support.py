"""The native support code, kept beside this file as MLIR with a little shorthand.

Addresses are `i64`. `%x = get %p.FIELD`, `set %p.FIELD = %x` and `%x = address %p.FIELD` reach the
word numbered `%FIELD` from `%p`, and each name in capitals is a constant from `abi`.
"""

from __future__ import annotations

import re
from importlib import resources

from bufferkit_passes.bindings import ir
from bufferkit_passes.lowering import abi
from bufferkit_passes.upstream import run_passes

SUPPORT_TO_LLVM = "convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts"
BUILTINS = ("memrefCopy", "__truncsfbf2", "__truncdfbf2")  # what builtins.mlir defines

_CONSTANTS = {
    "ZERO": 0,
    "ONE": 1,
    "ALIGNMENT": abi.ALIGNMENT,
    "HANDLE_BASE": abi.HANDLE_BASE,
    "RECORD_BYTES": len(abi.Record) * abi.WORD,
} | {
    member.name: member.value
    for names in (abi.State, abi.Block, abi.Record, abi.Kind, abi.Access, abi.Fault)
    for member in names
}
_FUNCTION = re.compile(r"^(func\.func [^{]*\{\n)(.*?^\})", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"(?:(%\w+) = (get|address)|set) (%\w+)\.(\w+)(?: = (%\w+))?")


def _expand_field(use: re.Match[str]) -> str:
    result, verb, base, field, stored = use.groups()
    word = f"%word{use.start()}"
    last = {
        "get": f"{result} = llvm.load {word} : !llvm.ptr -> i64",
        "address": f"{result} = llvm.ptrtoint {word} : !llvm.ptr to i64",
        None: f"llvm.store {stored}, {word} : i64, !llvm.ptr",
    }[verb]
    return (
        f"{word}_base = llvm.inttoptr {base} : i64 to !llvm.ptr\n"
        f"{word} = llvm.getelementptr {word}_base[%{field}] : (!llvm.ptr, i64) -> !llvm.ptr, i64\n"
        f"{last}"
    )


def _expand_function(function: re.Match[str]) -> str:
    body = _FIELD.sub(_expand_field, function[2])
    names = dict.fromkeys(re.findall(r"%([A-Z_]+)\b", body))
    constants = (f"%{name} = arith.constant {_CONSTANTS[name]} : i64\n" for name in names)
    return "".join([function[1], *constants, body])


def support_module(context: ir.Context, *parts: str, prefix: str = "") -> ir.Module:
    """The named files as one module in the LLVM dialect, with `prefix` on the exported names."""
    folder = resources.files(__package__)
    text = "".join((folder / f"{part}.mlir").read_text() for part in parts)
    text = re.sub(f"@(?={'|'.join([abi.RUNTIME_PREFIX, *BUILTINS])})", f"@{prefix}", text)
    module = ir.Module.parse(_FUNCTION.sub(_expand_function, text), context)
    run_passes(module.operation, SUPPORT_TO_LLVM)
    return module
