"""All stages, in order, with the right defaults."""

from __future__ import annotations

from dataclasses import dataclass

from bufferkit_passes.bindings import ir
from bufferkit_passes.passes import Log, Pass
from bufferkit_passes.upstream import run_passes


@dataclass(frozen=True)
class Pipeline(Pass):
    """Bufferize and deallocate with upstream's passes."""

    name = "bufferkit-pipeline"

    def apply(self, root: ir.Operation, log: Log) -> None:
        run_passes(
            root,
            "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops "
            "function-boundary-type-conversion=identity-layout-map},buffer-deallocation-pipeline",
        )
