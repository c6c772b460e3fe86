"""Typical blocks need little memory once rewritten, and compute what they did before."""

import random

import numpy as np
import pytest

import bufferkit as bk
from generators.linalg_programs import Writer, listed


@pytest.fixture
def writer():
    writer = Writer(random.Random(0))
    writer.dynamic_share = 0
    return writer


def product(writer, x, columns):
    weights = writer.argument([columns, x.shape[1]])
    out = writer.empty([x.shape[1], columns])
    y = writer.named("transpose", [weights], out, weights.data.T, suffix="permutation = [1, 0]")
    return writer.named("matmul", [x, y], writer.filled([(x, 0), columns], 0), x.data @ y.data)


def convolution(writer, x, channels, stride=1):
    x = writer.padded(x, [0, 0, 1], [0, 0, 1], 0)
    weights = writer.argument([channels, x.shape[1], 3])
    windows = np.lib.stride_tricks.sliding_window_view(x.data, 3, 2)[:, :, ::stride]
    data = np.einsum("ncwk,fck->nfw", windows, weights.data)
    out = writer.filled([(x, 0), channels, data.shape[2]], 0)
    steps = f"{{dilations = dense<1> : vector<1xi64>, strides = dense<{stride}> : vector<1xi64>}}"
    return writer.bounded(writer.named("conv_1d_ncw_fcw", [x, weights], out, data, steps))


def peak_bytes(writer, result):
    arguments = listed(f"{t.name}: {t.type}" for t in writer.arguments)
    body = "\n".join([*writer.lines, f"return {result.name} : {result.type}"])
    module = bk.parse(f"func.func @main({arguments}) -> {result.type} {{\n{body}\n}}")
    program = bk.compile(module, plan=False, optimize=False)
    np.testing.assert_array_equal(program(*(t.data for t in writer.arguments)), result.data)
    return program.statistics.peak_bytes


def test_a_hidden_layer_never_exists_whole(writer):
    x = writer.argument([256, 32])
    y = product(writer, writer.bounded(product(writer, x, 512)), 32)
    assert peak_bytes(writer, y) < 1.6 * y.data.nbytes


@pytest.mark.parametrize("batch", [1, 5])
def test_a_dynamic_batch_runs_one_at_a_time(writer, batch):
    x = writer.argument([batch, 2, 512], (True, False, False))
    hidden = convolution(writer, convolution(writer, x, 16), 16)
    y = convolution(writer, hidden, 1, stride=2)
    assert peak_bytes(writer, y) < y.data.nbytes + 1.5 * hidden.data[0].nbytes


def test_convolutions_run_in_stripes(writer):
    hidden = writer.argument([1, 2, 2053])
    for _ in range(3):
        hidden = convolution(writer, hidden, 16)
    assert peak_bytes(writer, convolution(writer, hidden, 1)) < hidden.data.nbytes / 3


def test_a_long_elementwise_chain_needs_one_buffer(writer):
    x = writer.argument([64, 64])
    for _ in range(600):
        x = writer.pointwise(x, ["%r = arith.negf %a0 : f32"], -x.data)
    assert peak_bytes(writer, x) <= x.data.nbytes + 64


def test_different_dynamic_extents_are_not_taken_for_equal():
    program = bk.compile(
        bk.parse("""
        func.func @main(%a: tensor<?x4096xf32>, %b: tensor<?x4096xf32>) -> tensor<?x4096xf32> {
          %x = linalg.map { arith.negf } ins(%a : tensor<?x4096xf32>) outs(%a : tensor<?x4096xf32>)
          %y = linalg.map { math.absf } ins(%b : tensor<?x4096xf32>) outs(%b : tensor<?x4096xf32>)
          %z = tensor.concat dim(0) %x, %y
              : (tensor<?x4096xf32>, tensor<?x4096xf32>) -> tensor<?x4096xf32>
          return %z : tensor<?x4096xf32>
        }"""),
        check=True,
    )
    for rows in [(3, 1), (0, 2), (2, 0)]:
        a, b = (np.full((n, 4096), -2, np.float32) for n in rows)
        np.testing.assert_array_equal(program(a, b), np.concatenate([-a, abs(b)]))


@pytest.mark.newer_upstream
def test_a_copy_of_a_buffer_keeps_its_old_values():
    module = bk.parse("""
    !row = tensor<8xf32>
    func.func @main(%buffer: memref<8xf32>, %i: index, %new: f32) -> !row {
      %e = tensor.empty() : !row
      %t = bufferization.to_tensor %buffer restrict : memref<8xf32> to !row
      %old = linalg.copy ins(%t : !row) outs(%e : !row) -> !row
      %twice = linalg.add ins(%old, %old : !row, !row) outs(%e : !row) -> !row
      memref.store %new, %buffer[%i] : memref<8xf32>
      %thrice = linalg.add ins(%old, %twice : !row, !row) outs(%e : !row) -> !row
      return %thrice : !row
    }""")
    assert bk.compile(module, check=True)(np.ones(8, np.float32), 0, 9.0).tolist() == [3] * 8
