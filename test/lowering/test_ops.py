"""Ops and types that upstream's usual passes leave unlowered."""

import numpy as np
import pytest

import bufferkit as bk

X = np.arange(8, dtype=np.float32).reshape(2, 4)
TILES = "inner_dims_pos = [1] inner_tiles = [2]"
THROUGH = """%m = memref.alloc() : BUFFER
    %v = tensor.extract %x[%c1, %c1] : !t
    affine.store %v, %m[1, 2] : BUFFER
    %w = affine.load %m[1, 2] : BUFFER
    %r = tensor.splat %w : !t"""
CASES = {
    "softmax": (
        "%r = linalg.softmax dimension(1) ins(%x : !t) outs(%x : !t) -> !t",
        np.exp(X) / np.exp(X).sum(1, keepdims=True),
    ),
    "arithmetic on tensors": (
        "%s = arith.addf %x, %x : !t\n%r = math.sqrt %s : !t",
        np.sqrt(2 * X),
    ),
    "pack and unpack": (
        f"""%e = tensor.empty() : tensor<2x2x2xf32>
        %p = linalg.pack %x outer_dims_perm = [1, 0] {TILES} into %e : !t -> tensor<2x2x2xf32>
        %r = linalg.unpack %p {TILES} into %x : tensor<2x2x2xf32> -> !t""",
        X.reshape(2, 2, 2).transpose(1, 0, 2).reshape(2, 4),
    ),
    "memory space": (THROUGH.replace("BUFFER", "memref<2x4xf32, 1>"), 5),
    "affine layout": (
        THROUGH.replace("BUFFER", "memref<2x4xf32, affine_map<(i, j) -> (j, i)>>"),
        5,
    ),
}


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.newer_upstream] * ("pack" in name)) for name in CASES],
)
def test_it_runs(name, check):
    body, expected = CASES[name]
    module = bk.parse(f"""!t = tensor<2x4xf32>
        func.func @main(%x: !t) -> !t {{
          %c1 = arith.constant 1 : index
          {body}
          return %r : !t
        }}""")
    np.testing.assert_allclose(bk.compile(module, check=check)(X), expected, rtol=1e-6)


def test_a_switch_with_only_a_default_passes_its_operands():
    text = """func.func @main(%x: i64, %again: i1) -> i64 {
      cf.cond_br %again, ^switch, ^end(%x : i64)
    ^switch:
      %twice = arith.addi %x, %x : i64
      cf.switch %x : i64, [default: ^end(%twice : i64)]
    ^end(%r: i64):
      return %r : i64
    }"""
    assert bk.compile(bk.parse(text), pipeline=False)(4, True) == 8
