"""What weights and calls cost: time and resident memory from an array to a program, and per call.

python benchmarks/weights.py
"""

from __future__ import annotations

import resource
import time
import timeit

import numpy as np

import bufferkit as bk

LOOKUP = """func.func @main(%i: index) -> f32 {{
  %w = arith.constant dense_resource<w> : tensor<{0}xf32>
  %x = tensor.extract %w[%i] : tensor<{0}xf32>
  return %x : f32
}}"""
DOUBLE = """func.func @main(%x: tensor<{0}xf32>) -> tensor<{0}xf32> {{
  %y = linalg.add ins(%x, %x : tensor<{0}xf32>, tensor<{0}xf32>) outs(%x : tensor<{0}xf32>)
      -> tensor<{0}xf32>
  return %y : tensor<{0}xf32>
}}"""


def peak_resident_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def array_to_program(size: int) -> tuple[float, float]:
    """Seconds and MiB, beyond those that the array itself takes."""
    array = np.ones(size // 4, np.float32)
    before, started = peak_resident_mib(), time.process_time()
    module = bk.parse(LOOKUP.format(array.size))
    constant = module.body.operations[0].regions[0].blocks[0].operations[0]
    constant.attributes["value"] = bk.dense_resource(array, context=module.context)
    assert bk.compile(module)(array.size - 1) == 1
    return time.process_time() - started, peak_resident_mib() - before


def main() -> None:
    array_to_program(4)  # The first compilation also loads modules and builds the support code.
    program, x = bk.compile(bk.parse(DOUBLE.format(2**18))), np.ones(2**18, np.float32)
    program(x)
    before = peak_resident_mib()
    for _ in range(4000):
        program(x)
    print(f"4,000 calls with a 1 MiB result: {peak_resident_mib() - before:+.1f} MiB")

    x = np.ones(8, np.float32)
    for extent in ("8", "?"):
        program = bk.compile(bk.parse(DOUBLE.format(extent)))
        seconds = min(timeit.repeat(lambda p=program: p(x), number=2000, repeat=20)) / 2000
        print(f"a call on tensor<{extent}xf32>: {seconds * 1e6:.1f} microseconds")

    for label, size in (("1 KiB", 2**10), ("1 GiB", 2**30)):
        seconds, memory = array_to_program(size)
        print(f"{label} of weights, array to program: {seconds * 1e3:.0f} ms, {memory:+.1f} MiB")


if __name__ == "__main__":
    main()
