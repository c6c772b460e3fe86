"""The memory that one call of each model needs beyond its inputs and weights: `footprint.py [DIR]`.

That is the peak of the heap, results included, plus stack buffers and globals that are not weights.
Dynamic extents are 8. The arithmetic cannot affect the figure, so it is taken out before the call.
"""

import sys

import numpy as np
from harness import RECIPES, heading, mean, models_in, row

import bufferkit as bk
from bufferkit_passes.analysis.sizes import DYNAMIC, static_bytes
from bufferkit_passes.editing import signature_types
from bufferkit_passes.traversal import all_ops
from bufferkit_passes.upstream import run_passes

DYNAMIC_EXTENT = 8
DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i1": "?", "i8": "i1", "i32": "i4", "i64": "i8"}


def bytes_off_the_heap(ops):
    stack = [op.result.type for op in ops if op.name == "memref.alloca"]
    constants = [
        op.attributes["type"].value
        for op in ops
        if op.name == "memref.global"
        and "initial_value" in op.attributes
        and not str(op.attributes["initial_value"]).startswith("dense_resource")
    ]
    return sum(map(static_bytes, stack + constants))


def remove_arithmetic(root):
    """The weights go with it, and need no data."""
    for op in [op for op in all_ops(root) if op.name.startswith(("linalg.", "memref.copy"))]:
        if len(op.regions) or op.name == "memref.copy":
            op.erase()
    views = ("memref.get_global", "memref.subview", "memref.expand_shape", "memref.collapse_shape")
    for op in reversed([op for op in all_ops(root) if op.name in (*views, "memref.cast")]):
        if not list(op.result.uses):
            op.erase()
    run_passes(root, "symbol-dce")


def mebibytes(file, transform):
    module = bk.load(file)
    transform(module)
    off_the_heap = bytes_off_the_heap(all_ops(module.operation))
    remove_arithmetic(module.operation)
    types = signature_types(bk.ir.SymbolTable(module.operation)["main"].operation, "arg")
    inputs = [
        np.zeros(
            [DYNAMIC_EXTENT if n == DYNAMIC else n for n in t.shape], DTYPES[str(t.element_type)]
        )
        for t in types
    ]
    program = bk.compile(module, pipeline=False, optimize=False, random_data=True)
    program(*inputs)
    return (program.statistics.peak_bytes + off_the_heap) / 2**20


def main(paths):
    heading("Model, MiB", "Upstream's default", "Upstream's best", "plan=false", "Planned", "Gain")
    gains = []
    for file in models_in(paths):
        upstream = {
            name: mebibytes(
                file, lambda module, passes=passes: run_passes(module.operation, passes)
            )
            for name, passes in RECIPES.items()
        }
        best = min(upstream.values())
        heap = mebibytes(file, lambda module: bk.bufferize(module, plan=False))
        planned = mebibytes(file, bk.bufferize)
        gains.append((best / heap, best / planned))
        row(file.stem, upstream["default"], best, heap, planned, f"{best / heap:.2f}x")
    heap, planned = (mean(column) for column in zip(*gains, strict=True))
    print(f"\nBelow upstream's best, in geometric mean: {heap:.2f}x, and {planned:.2f}x planned.")


if __name__ == "__main__":
    main(sys.argv[1:])
