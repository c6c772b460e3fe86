"""Filling resources by name, and moving them out of a module and back."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import bufferkit as bk
from bufferkit.cli.main import main
from bufferkit.weights.files import open_weights

SOURCE = """func.func @main() -> (tensor<2x3xf32>, tensor<3xi8>) {
  %w = arith.constant dense_resource<layer.weight> : tensor<2x3xf32>
  %b = arith.constant dense_resource<layer.bias> : tensor<3xi8>
  return %w, %b : tensor<2x3xf32>, tensor<3xi8>
}"""
WEIGHTS = {"layer.weight": np.float32([[1, 2, 3], [4, 5, 6]]), "layer.bias": np.int8([7, 8, 9])}
SAVERS = {
    "safetensors": lambda path: safetensors.numpy.save_file(WEIGHTS, path),
    "npz": lambda path: np.savez(path, **WEIGHTS),
    "compressed": lambda path: np.savez_compressed(path, **WEIGHTS),
    "fortran": lambda path: np.savez(path, **{k: np.asfortranarray(v) for k, v in WEIGHTS.items()}),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_filled(program):
    assert [each.tolist() for each in program()] == [each.tolist() for each in WEIGHTS.values()]


def test_from_a_dict():
    assert_filled(bk.compile(bk.parse(SOURCE), WEIGHTS | {"unused": None}))


@pytest.mark.parametrize("kind", SAVERS)
def test_from_a_file(kind):
    SAVERS[kind]("weights.npz")  # The content tells the format.
    assert_filled(bk.compile(bk.parse(SOURCE), "weights.npz"))
    is_mapped = not open_weights("weights.npz")["layer.weight"]().flags.writeable
    assert is_mapped == (kind != "compressed")


@pytest.mark.parametrize("kind", ["safetensors", "npz", "compressed"])
def test_a_damaged_file_is_an_error(kind):
    SAVERS[kind]("weights.npz")
    data = Path("weights.npz").read_bytes()
    for length in (0, 5, 30, len(data) // 2, len(data) - 1):
        Path("cut").write_bytes(data[:length])
        with pytest.raises(bk.Error, match=r"^cut: error"):
            bk.compile(bk.parse(SOURCE), "cut")


@pytest.mark.parametrize("header", [[], 3, {"layer.weight": {"dtype": "F32", "shape": "x"}}])
def test_a_malformed_header_is_an_error(header):
    text = json.dumps(header).encode()
    Path("bad").write_bytes(struct.pack("<Q", len(text)) + text)
    with pytest.raises(bk.Error):
        bk.compile(bk.parse(SOURCE), "bad")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (None, r":2:.*weight 'layer.weight' .* has no data \(nor do 1 more\)"),
        ({"layer.weights": 0, "layer.bias": WEIGHTS["layer.bias"]}, "nearest .* 'layer.weights'"),
        (WEIGHTS | {"layer.bias": np.ones(3)}, r":3:.*'layer.bias' is float64\[3\]"),
        (WEIGHTS | {"layer.weight": WEIGHTS["layer.weight"].T}, r"float32\[3, 2\], but must be"),
        ("absent", "absent: error: cannot read weights"),
    ],
)
def test_a_missing_or_mismatched_weight_is_named(weights, message):
    with pytest.raises(bk.Error, match=message):
        bk.compile(bk.parse(SOURCE), weights)


@pytest.mark.parametrize("flags", [[], ["--emit-bytecode"]])
def test_in_and_out_again(flags):
    Path("model.mlir").write_text(SOURCE)
    SAVERS["npz"]("weights.npz")
    assert main(["weights", "in", "model.mlir", "weights.npz", "-o", "model.mlir", *flags]) == 0
    assert_filled(bk.compile(bk.load("model.mlir")))

    assert main(["weights", "out", "model.mlir", "out.safetensors", "-o", "model.mlir"]) == 0
    assert "0x" not in Path("model.mlir").read_text()
    np.testing.assert_equal(safetensors.numpy.load_file("out.safetensors"), WEIGHTS)
    assert_filled(bk.compile(bk.load("model.mlir"), "out.safetensors"))

    # Moving out twice must not replace the weights by nothing.
    assert main(["weights", "out", "model.mlir", "out.safetensors", "-o", "model.mlir"]) == 1
    assert_filled(bk.compile(bk.load("model.mlir"), "out.safetensors"))
