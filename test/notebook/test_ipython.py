"""Display, the cell magic, and the example notebook."""

import json
from pathlib import Path

import numpy as np
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

import bufferkit as bk

NOTEBOOK = Path(__file__).parents[2] / "examples" / "pytorch_to_checked_run.ipynb"
CELL = """func.func @f() -> i8 attributes {note = "<b>"} {
  %m = memref.alloc() : memref<i8>
  %x = memref.load %m[] : memref<i8>
  return %x : i8
}"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()
    shell.run_line_magic("load_ext", "bufferkit")
    return shell


def test_the_magic_runs_passes_and_keeps_the_module(shell):
    module = shell.run_cell_magic("bufferkit", "kept --buffer-deallocation", CELL)
    assert shell.user_ns["kept"] is module
    assert "memref.dealloc" in str(module)
    flags = "--pass-pipeline='builtin.module(canonicalize{top-down})'"
    assert "memref.dealloc" not in str(shell.run_cell_magic("bufferkit", flags, CELL))


@pytest.mark.parametrize(
    ("line", "cell", "message"), [("--no-such", CELL, "no-such"), ("", "\nnonsense", "<cell>:3:")]
)
def test_mistakes_need_no_traceback(shell, line, cell, message):
    with pytest.raises(UsageError, match=message):
        shell.run_cell_magic("bufferkit", line, cell)


def test_a_module_displays_highlighted_and_without_blobs(shell):
    module = bk.parse(CELL)
    blob = bk.dense_resource(np.full(8, 0xAB, np.uint8), "w", context=module.context)
    module.operation.attributes["test.blob"] = blob
    shown, _ = shell.display_formatter.format(module)
    assert "dense_resource<w>" in shown["text/plain"]
    assert ">memref.alloc</span>" in shown["text/html"]
    assert "<b>" not in shown["text/html"]
    assert "ABAB" not in shown["text/plain"] + shown["text/html"]


def test_the_example_notebook(shell):
    pytest.importorskip("torch")
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            shell.run_cell("".join(cell["source"])).raise_error()
    assert shell.user_ns["logits"].shape == (1, 10)
