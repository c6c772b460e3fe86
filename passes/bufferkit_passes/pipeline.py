"""All stages, in order, with the right defaults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bufferkit_passes import editing
from bufferkit_passes.analysis.calls import modules_in
from bufferkit_passes.analysis.steps import is_tensor
from bufferkit_passes.bindings import ir
from bufferkit_passes.bufferization import OneShotBufferize
from bufferkit_passes.bufferization.conflicts import remark_on_copies
from bufferkit_passes.deallocation import BufferDeallocation
from bufferkit_passes.passes import Log, Pass, option
from bufferkit_passes.traversal import functions
from bufferkit_passes.upstream import run_passes

_WRITABLE = "bufferization.writable"
_BUFFERIZE = OneShotBufferize(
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
                    table.setdefault(_WRITABLE, ir.BoolAttr.get(False))
            editing.set_signature(function, "arg", types, attributes)


@dataclass(frozen=True)
class Pipeline(Pass):
    """Take a tensor or buffer program through every stage, to one that frees all it allocates.

    A public function never writes to a tensor argument, unless that argument is marked
    `bufferization.writable = true`.
    """

    name = "bufferkit-pipeline"

    plan: bool = option(True, "Place buffers in an arena, rather than each on the heap.")
    resolve: Literal["flag", "clone"] = option("flag", "As for `--buffer-deallocation`.")

    def apply(self, root: ir.Operation, log: Log) -> None:
        _protect_inputs(root)
        for module in modules_in(root)[::-1]:
            _BUFFERIZE.bufferize(module, log)
        run_passes(root, "canonicalize")
        remark_on_copies(root, log)
        BufferDeallocation(self.resolve).apply(root, log)


PASSES = (Pipeline,)
