"""Runs allocation-heavy tensor loops of dynamic size, after our pipeline and after upstream's.

Upstream's time is the better of its pipeline with and without `private-function-dynamic-ownership`.
All three go through the same lowering, so only the handling of buffers differs.
"""

import numpy as np
from harness import ONE_SHOT, best_of, cpu_seconds, heading, mean, row

import bufferkit as bk
from bufferkit_passes.upstream import run_passes

TRIPS, SIZES = 100_000, (16, 256, 4096)
HELPERS = """
!t = tensor<?xf32>
func.func private @add(%a: !t, %b: !t) -> !t {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %a, %c0 : !t
  %e = tensor.empty(%n) : !t
  %r = linalg.add ins(%a, %b : !t, !t) outs(%e : !t) -> !t
  return %r : !t
}
func.func private @bump(%a: !t, %v: f32) -> !t {
  %c0 = arith.constant 0 : index
  %r = tensor.insert %v into %a[%c0] : !t
  return %r : !t
}
"""
BODIES = {
    "two rotating buffers": """
        %e = tensor.empty(%n) : !t
        %z = linalg.sub ins(%y, %x : !t, !t) outs(%e : !t) -> !t
        scf.yield %y, %z : !t, !t""",
    "keep the best": """
        %e = tensor.empty(%n) : !t
        %z = linalg.sub ins(%in, %x : !t, !t) outs(%e : !t) -> !t
        %new = tensor.extract %z[%c0] : !t
        %old = tensor.extract %x[%c0] : !t
        %better = arith.cmpf olt, %new, %old : f32
        %best = scf.if %better -> !t { scf.yield %z : !t } else { scf.yield %x : !t }
        scf.yield %best, %y : !t, !t""",
    "update through a call": """
        %v = tensor.extract %y[%c0] : !t
        %z = func.call @bump(%x, %v) : (!t, f32) -> !t
        scf.yield %z, %y : !t, !t""",
    "temporaries from calls": """
        %a = func.call @add(%in, %y) : (!t, !t) -> !t
        %b = func.call @add(%a, %in) : (!t, !t) -> !t
        %z = linalg.max ins(%x, %b : !t, !t) outs(%x : !t) -> !t
        scf.yield %z, %y : !t, !t""",
}


def program(body):
    return f"""{HELPERS}
func.func @main(%in: !t {{bufferization.writable = false}}, %trips: index) -> !t {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %in, %c0 : !t
  %p = func.call @add(%in, %in) : (!t, !t) -> !t
  %q = func.call @add(%p, %in) : (!t, !t) -> !t
  %r:2 = scf.for %i = %c0 to %trips step %c1 iter_args(%x = %p, %y = %q) -> (!t, !t) {{{body}
  }}
  %out = func.call @add(%r#0, %r#1) : (!t, !t) -> !t
  return %out : !t
}}"""


def after_upstream(text, options):
    module = bk.parse(text)
    run_passes(module.operation, f"{ONE_SHOT},canonicalize,buffer-deallocation-pipeline{options}")
    return bk.compile(module, pipeline=False)


def main():
    heading(f"{TRIPS:,} trips", "Elements", "Upstream, ms", "Ours, ms", "Faster by")
    ratios = []
    for name, body in BODIES.items():
        text = program(body)
        ours = bk.compile(bk.parse(text))
        peers = [after_upstream(text, o) for o in ("", "{private-function-dynamic-ownership=true}")]
        for size in SIZES:
            data = np.linspace(0, 1, size, dtype=np.float32)
            for peer in peers:
                np.testing.assert_array_equal(ours(data, 7), peer(data, 7))
            fast, *slow = (
                best_of(lambda p=p, data=data: cpu_seconds(lambda: p(data, TRIPS)), budget=1)
                for p in (ours, *peers)
            )
            ratios.append(min(slow) / fast)
            row(name, size, 1000 * min(slow), 1000 * fast, f"{ratios[-1]:.1f}x")
    row("geometric mean", "", "", "", f"{mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
