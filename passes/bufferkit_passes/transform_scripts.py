"""Running upstream rewrites that only the transform dialect offers."""

from __future__ import annotations

from bufferkit_passes.bindings import ir
from bufferkit_passes.traversal import children
from bufferkit_passes.upstream import run_passes

ANY = "!transform.any_op"


def handle(op_name: str) -> str:
    return f'!transform.op<"{op_name}">'


def transform(module: ir.Operation, op_name: str, action: str) -> None:
    """Run `action`, in which `%found` is every op so named."""
    script = ir.Module.parse(
        f"""module {{ module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(%root: {ANY}) {{
            %found = transform.structured.match ops{{["{op_name}"]}} in %root
                : ({ANY}) -> {handle(op_name)}
            {action}
            transform.yield
          }}
        }} }}"""
    )
    module.regions[0].blocks[0].append(script.body.operations[0])
    try:
        run_passes(module, "transform-interpreter")
    finally:
        children(module)[-1].erase()
