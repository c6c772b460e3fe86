"""Splitting a function in two, so that calls in the module may differ from calls from outside."""

from __future__ import annotations

from collections.abc import Iterable

from bufferkit_passes import editing
from bufferkit_passes.bindings import ir


def split_off_body(function: ir.Operation, calls: Iterable[ir.Operation]) -> ir.Operation:
    """Move the blocks of `function` to a private one, which it and `calls` then call.

    Returns the private function.
    """
    name = function.attributes["sym_name"].value
    name = editing.unused_name(ir.SymbolTable(function.parent), f"{name}_body")
    renamed = {"sym_name": ir.StringAttr.get(name), "sym_visibility": ir.StringAttr.get("private")}
    body = editing.remake(function, [], attributes=renamed)
    if "llvm.emit_c_interface" in body.attributes:
        del body.attributes["llvm.emit_c_interface"]
    callee = ir.FlatSymbolRefAttr.get(name)
    for call in calls:
        call.attributes["callee"] = callee
    type_ = editing.function_type(function)
    entry = function.regions[0].blocks.append(*type_.inputs)
    builder = editing.Builder(entry, function.location)
    call = builder.op("func.call", [*entry.arguments], type_.results, {"callee": callee})
    builder.op("func.return", [*call.results])
    return body
