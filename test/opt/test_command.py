"""`bufferkit-opt` on input and command lines that are wrong, odd or hostile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from bufferkit.opt.help import reference_page
from bufferkit.opt.main import main
from bufferkit.source import MAX_NESTING
from support import ROOT, command

LEAKY = "func.func @f() {\n  %a = memref.alloc() : memref<f32>\n  return\n}\n"


@pytest.fixture
def opt(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *words):
        Path("in.mlir").write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["in.mlir", *words]), *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--buffer-dealocation"], "did you mean 'buffer-deallocation'?"),
        (["--split-input"], "did you mean 'split-input-file'?"),
        (["--plan-memory=workspce=global"], "did you mean 'workspace'?"),
        (["--buffer-deallocation=resolve=copy"], "is one of flag, clone, not 'copy'"),
        (["--plan-memory=max-extent=many"], "takes a whole number"),
        (["--plan-memory=pools=sram:lots"], "must be a number of bytes"),
        (["--bufferkit-pipeline=plan=false workspace=global"], "no effect with plan=false"),
        (["--canonicalize=nothing=1"], "does not accept the options"),
        (["--cse{a=1}"], "options go as in"),
        (["-p", "cse"], "wrapped in its anchor"),
        (["-p", "builtin.module(cse"], "is not closed"),
        (["-p", "builtin.module(cse) cse"], "unexpected 'cse'"),
        (["-p", "builtin.module(buffer-hoisting)"], "nest it as 'func.func(buffer-hoisting)'"),
        (["-p", "builtin.module(func.func(plan-memory))"], "works on a whole module"),
        (["-p", "builtin.module(cse)", "--cse"], "cannot be mixed"),
        (["other.mlir"], "one input at most"),
        (["-o"], "needs a value"),
        (["-o", "."], ".: error: cannot write"),
        (["-o", "/dev/full"], "No space left on device"),
    ],
)
def test_a_bad_command_line_is_explained(opt, words, message):
    status, _, errors = opt(LEAKY, *words)
    assert status == 1
    assert message in errors


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LEAKY[:30], "in.mlir:2:"),
        (LEAKY.encode("utf-16"), "save it as UTF-8"),
        (bytes(range(256)), "neither MLIR bytecode nor UTF-8"),
        (b"ML\xefR\x0d", "may be cut short"),
        ("\n" + "module {" * 100_000, f"in.mlir:2: error: nested more than {MAX_NESTING}"),
        ("#a = " + "[" * 100_000, "nested more than"),
    ],
    ids=["truncated", "utf-16", "binary", "bytecode", "regions", "attributes"],
)
def test_bad_input_is_explained_and_the_output_is_kept(opt, content, message):
    Path("out.mlir").write_text("precious")
    status, _, errors = opt(content, "-o", "out.mlir")
    assert (status, Path("out.mlir").read_text()) == (1, "precious")
    assert message in errors


@pytest.mark.parametrize(
    "saved",
    [
        LEAKY.replace("\n", "\r\n").encode(),
        LEAKY.encode("utf-8-sig"),
        ("// café\n" + LEAKY).encode("latin-1"),
    ],
    ids=["crlf", "bom", "latin-1 comment"],
)
def test_text_as_editors_save_it(opt, saved):
    assert opt(saved, "--buffer-deallocation") == opt(LEAKY, "--buffer-deallocation")


def test_empty_input_is_an_empty_module(opt):
    assert opt("", "--bufferkit-pipeline") == (0, "module {\n}\n\n", "")


def test_the_output_may_replace_the_input(opt):
    assert opt(LEAKY, "--buffer-deallocation", "-o=in.mlir")[0] == 0
    assert "memref.dealloc" in Path("in.mlir").read_text()


def test_chunks_are_independent_and_keep_their_lines(opt):
    status, output, errors = opt(f"{LEAKY}// -----\nwrong\n// -----\n{LEAKY}", "-split-input-file")
    assert (status, output.count("func.func"), output.count("// -----\n")) == (1, 2, 2)
    assert errors.startswith("in.mlir:6:1: error: custom op 'wrong' is unknown")
    assert errors.endswith("\nwrong\n^\n")


@pytest.mark.parametrize(
    ("comment", "flag", "complaint"),
    [
        ("// expected-error @+1 {{is unknown}}", "", ""),
        ("// expected-error-re@below {{op {{'w.*'}} is}}", "", ""),
        ("// expected-warning @below {{is unknown}}", "", "unexpected error"),
        ("// expected-error {{is unknown}}", "=only-expected", "was not produced"),
        ("// nothing", "=only-expected", ""),
    ],
)
def test_verify_diagnostics(opt, comment, flag, complaint):
    status, _, errors = opt(f"{comment}\nwrong\n", f"--verify-diagnostics{flag}")
    assert status == bool(complaint)
    assert complaint in errors if complaint else not errors


def test_a_folder_and_a_missing_file(tmp_path):
    for path, cause in ((tmp_path, "Is a directory"), (tmp_path / "none", "No such file")):
        run = command("bufferkit-opt", path)
        assert (run.returncode, run.stderr.startswith(f"{path}: error: cannot read: {cause}")) == (
            1,
            True,
        )


def test_a_closed_pipe_ends_it_quietly():
    words = [
        Path(sys.executable).with_name("bufferkit-opt"),
        ROOT / "examples/models/resnet18.mlir",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_output_is_the_same_whatever_the_hash_seed():
    inputs = [ROOT / "examples/models/resnet18.mlir", ROOT / "test/deallocation/merges.mlir"]
    for file in inputs:
        runs = [
            command(
                "bufferkit-opt",
                file,
                "--bufferkit-pipeline",
                env=os.environ | {"PYTHONHASHSEED": seed},
            )
            for seed in "12"
        ]
        assert runs[0].returncode == 0
        assert runs[0].stdout == runs[1].stdout


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "passes.md").read_text() == reference_page()
