"""However the planner has a function take its memory, Python calls it in the same way."""

import numpy as np
import pytest

import bufferkit as bk

SOURCE = """
!t = tensor<EXTENTxf32>
func.func @main(%x: !t, %by: f32, %y: !t) -> (!t, f32, tensor<f32>) {
  %zero = arith.constant dense_resource<start> : tensor<f32>
  %sum = linalg.add ins(%x, %y : !t, !t) outs(%x : !t) -> !t
  %dot = linalg.dot ins(%sum, %y : !t, !t) outs(%zero : tensor<f32>) -> tensor<f32>
  %difference = linalg.sub ins(%x, %y : !t, !t) outs(%x : !t) -> !t
  return %difference, %by, %dot : !t, f32, tensor<f32>
}"""
WAYS = [
    ("3", {"workspace": "argument", "out_params": True}),
    ("3", {"workspace": "global", "pack_constants": True}),
    ("3", {"workspace": "argument", "io_in_workspace": True}),
    ("3", {"workspace": "global", "io_in_workspace": True}),
    ("?", {"workspace": "argument", "out_params": True}),
    ("?", {"workspace": "argument", "dynamic_out_params": True}),
    ("?", {}),
]


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(("extent", "options"), WAYS, ids=str)
def test_results_are_the_same(extent, options, check):
    module = bk.parse(SOURCE.replace("EXTENT", extent))
    program = bk.compile(module, {"start": np.float32(100)}, check=check, **options)
    x = np.float32([5, 7, 9])
    difference, by, dot = program(x, 2.5, [1, 2, 3])
    assert (difference.tolist(), by, dot, x.tolist()) == ([4, 5, 6], 2.5, 160, [5, 7, 9])


def test_a_module_that_was_planned_already():
    module = bk.parse(SOURCE.replace("EXTENT", "3"))
    bk.bufferize(module, workspace="argument", out_params=True)
    program = bk.compile(module, {"start": np.float32(100)}, check=True)
    by, difference, dot = program([5, 7, 9], 2.5, [1, 2, 3])
    assert (difference.tolist(), by, dot) == ([4, 5, 6], 2.5, 160)
