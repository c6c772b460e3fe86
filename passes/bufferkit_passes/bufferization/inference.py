"""Finds the modules on which `infer-layout-map` makes upstream produce invalid IR.

It narrows a function's result types once the body is done. That forgets the calls of a recursion,
which are done already, and gives a static shape to a result that callers copy as a dynamic one.
"""

from __future__ import annotations

from bufferkit_passes import editing
from bufferkit_passes.analysis.value_types import is_tensor
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.graphs import strong_components
from bufferkit_passes.traversal import all_ops, exits, functions


def _returns_cast(function: ir.Operation) -> bool:
    returned = (defining_op(value) for end in exits(function.regions[0]) for value in end.operands)
    return any(op and op.name == "tensor.cast" for op in returned)


def breaks_inferred_layouts(root: ir.Operation) -> bool:
    returning = {
        function.attributes["sym_name"].value: function
        for function in functions(root)
        if any(map(is_tensor, editing.signature_types(function, "res")))
    }
    callees: dict[str, list[str]] = {}
    for function in functions(root) if returning else ():
        calls = [op for op in all_ops(function) if op.name == "func.call"]
        names = [call.attributes["callee"].value for call in calls]
        callees.setdefault(function.attributes["sym_name"].value, []).extend(names)
    called = {name for names in callees.values() for name in names}
    if any(name in called and _returns_cast(function) for name, function in returning.items()):
        return True
    groups = strong_components(
        list(callees), lambda name: [n for n in callees[name] if n in callees]
    )
    cyclic = (name for group in groups for name in group if len(group) > 1 or name in callees[name])
    return any(name in returning for name in cyclic)
