"""`bufferkit run`."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bufferkit.cli.main import main

DIGITS = Path(__file__).parents[2] / "examples" / "models" / "digits.mlir"
SCALE = """
func.func @scale(%x: tensor<?xf32>, %by: f32) -> (tensor<?xf32>, f32) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %wide = tensor.splat %by[%n] : tensor<?xf32>
  %r = linalg.mul ins(%x, %wide : tensor<?xf32>, tensor<?xf32>) outs(%x : tensor<?xf32>)
      -> tensor<?xf32>
  return %r, %by : tensor<?xf32>, f32
}"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.mlir").write_text(SCALE)
    np.save("x.npy", np.float32([1, 2, 3]))


def test_files_in_and_out(capsys):
    assert main(["run", "scale.mlir", "-i", "x.npy", "-i", "-2.5", "-o", "y.npy", "--check"]) == 0
    assert np.load("y.npy").tolist() == [-2.5, -5, -7.5]
    assert capsys.readouterr().out == "-2.5\n"


def test_literals_and_statistics(capsys):
    assert main(["run", "scale.mlir", "--input", "[1, 2]", "--input", "3", "--stats"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("float32[2] [3., 6.]\n")
    assert re.search(r"peak memory +\d+ bytes.*\nallocations +[12]\nrun time", out)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-i", "x.npy"], r"argument 1 of @scale \(f32\) has no value"),
        (["-i", "absent.npy"], "absent.npy: error: No such file"),
        (["-i", "scale.mlir"], "scale.mlir: error: not a usable .npy file"),
        (["-i", "1", "-i", "1", "-i", "1"], r"takes 2 input\(s\), not 3"),
        (["--random-data", "--dynamic-extent", "9" * 30], "too large"),
        (["--random-data", "--no-pipeline"], "with tensors cannot run without the pipeline"),
    ],
)
def test_mistakes(capfd, words, message):
    Path("y.npy").write_text("kept")
    command = [sys.executable, "-c", "import sys, bufferkit.cli.main as m; sys.exit(m.main())"]
    done = subprocess.run([*command, "run", "scale.mlir", "-o", "y.npy", *words], timeout=60)
    assert done.returncode == 1
    assert re.search(message, capfd.readouterr().err)
    assert Path("y.npy").read_text() == "kept"


def test_ctrl_c_stops_native_code():
    Path("spin.mlir").write_text("""
        func.func @main() {
          vector.print str "running"
          cf.br ^again
        ^again:
          cf.br ^again
        }""")
    command = [sys.executable, "-uc", "import sys, bufferkit.cli.main as m; sys.exit(m.main())"]
    command += ["run", "spin.mlir", "--no-pipeline", "--check"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.read(7) == b"running"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()


def test_a_model_passes_the_check():
    assert main(["run", str(DIGITS), "--random-data", "--check", "-o", "y.npy"]) == 0
    logits = np.load("y.npy")
    assert logits.shape == (1, 10)
    assert np.isfinite(logits).all() and logits.std() > 0
