"""`bufferkit build`: the objects are linked into C programs, which are run."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bufferkit as bk
from bufferkit.cli.main import main
from bufferkit_passes.bindings import NEWER_UPSTREAM

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples" / "models" / "digits.mlir"
HEAP = {"malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "free"}

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_cleanly(program):
    checker = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full"]
    return output_of(*(checker if shutil.which("valgrind") else ()), program)


def run_c(body, *names, under_valgrind=True):
    """What a C program prints whose `main` is `body`, linked with the models so named."""
    headers = ["stdio", "stdlib", "string", *names]
    includes = "".join(f"#include <{name}.h>\n" for name in headers)
    Path("main.c").write_text(f"{includes}int main(void) {{ {body}\nreturn 0; }}\n")
    strict = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wl,--fatal-warnings"]
    placement = ["-fPIE", "-pie"] if NEWER_UPSTREAM else ["-no-pie"]
    output_of("cc", *strict, *placement, "-I.", "main.c", *(f"{n}.o" for n in names), "-lm")
    return run_cleanly("./a.out") if under_valgrind else output_of("./a.out")


def undefined_symbols(path):
    return {line.split()[-1] for line in output_of("nm", "-u", path).splitlines()}


def assert_scores(printed):
    image = (np.arange(784, dtype=np.float32) % 17 / 16).reshape(1, 1, 28, 28)
    expected = bk.compile(bk.load(DIGITS), random_data=True)(image)[0]
    np.testing.assert_allclose(np.float32(printed.split()), expected, rtol=1e-4)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_example_builds_through_cmake():
    output_of("cmake", "-S", ROOT, "-B", "out", f"-DPython3_EXECUTABLE={sys.executable}")
    assert "check-bufferkit" in output_of("cmake", "--build", "out", "--target", "help")
    output_of("cmake", "--build", "out")
    assert_scores(run_cleanly("out/examples/c/classify"))
    needed = undefined_symbols("out/examples/c/digits.model/digits.o")
    assert not needed & HEAP
    assert not [name for name in needed if "mlir" in name or "bufferkit" in name]


@pytest.mark.parametrize("cpu", ["baseline", "native"])
def test_mapped_weights(cpu):
    words = ["build", str(DIGITS), "-o", ".", "--random-data", "--map-weights", "--cpu", cpu]
    assert main(words) == 0
    assert Path("digits.o").stat().st_size < Path("digits.weights").stat().st_size
    output_of("cc", "-std=c99", "-pedantic", "-Werror", "-fsyntax-only", "digits.h")
    body = """
        static _Alignas(DIGITS_WEIGHTS_ALIGNMENT) char weights[DIGITS_WEIGHTS_SIZE];
        static _Alignas(DIGITS_WORKSPACE_ALIGNMENT) char workspace[DIGITS_WORKSPACE_SIZE];
        float image[784], scores[10];
        FILE *file = fopen("digits.weights", "rb");
        if (fread(weights, sizeof weights, 1, file) != 1 || fclose(file)) return 1;
        for (int i = 0; i < 784; i++) image[i] = (float)(i % 17) / 16;
        if (digits_run(image, scores, workspace + 1, weights) != DIGITS_BAD_ARGUMENT) return 2;
        if (digits_run(image, scores, workspace, NULL) != DIGITS_BAD_ARGUMENT) return 3;
        if (digits_run(image, scores, workspace, weights)) return 4;
        for (int i = 0; i < 10; i++) printf("%g ", scores[i]);"""
    assert_scores(run_c(body, "digits", under_valgrind=cpu == "baseline"))


DYNAMIC = r"""
!t = tensor<?xf32>
func.func @main(%x: !t, %ok: i1) -> (!t, f32) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !t
  %empty = tensor.empty(%n) : !t
  %twice = linalg.add ins(%x, %x : !t, !t) outs(%empty : !t) -> !t
  %zero = arith.constant dense<0.0> : tensor<f32>
  %dot = linalg.dot ins(%x, %twice : !t, !t) outs(%zero : tensor<f32>) -> tensor<f32>
  %square = linalg.mul ins(%x, %x : !t, !t) outs(%empty : !t) -> !t
  %sum = tensor.extract %dot[] : tensor<f32>
  cf.assert %ok, "\"*/ ??/ \n%s"
  return %square, %sum : !t, f32
}"""


def test_dynamic_shapes_and_a_failed_assertion():
    bk.build(bk.parse(DYNAMIC, name="dir/f.mlir"), ".", "f")
    body = """
        float x[] = {1, 2, 3}, sum, *squares;
        int64_t shape[F_OUTPUT0_RANK];
        bool no = false, yes = true;
        void *workspace = aligned_alloc(F_WORKSPACE_ALIGNMENT, f_workspace_size(3));
        puts(f_status_text(f_run(x, 3, &no, &squares, shape, &sum, workspace)));
        if (f_run(x, -3, &yes, &squares, shape, &sum, workspace) != F_BAD_ARGUMENT) return 1;
        if (f_run(x, 3, &yes, &squares, shape, &sum, workspace)) return 2;
        printf("%d %g %g", (int)shape[0], squares[2], sum);
        f_free(squares);
        free(workspace);"""
    assert run_c(body, "f") == 'f.mlir:12:3: assertion failed: "*/ ??/ \n%s\n3 9 28'


def test_two_models_with_state_link_side_by_side():
    module = bk.parse("""
        memref.global @total : memref<1xi32> = dense_resource<start>
        func.func @main() -> i32 {
          %c0 = arith.constant 0 : index
          %total = memref.get_global @total : memref<1xi32>
          %old = memref.load %total[%c0] : memref<1xi32>
          %new = arith.addi %old, %old : i32
          memref.store %new, %total[%c0] : memref<1xi32>
          return %new : i32
        }""")
    for name, start in (("a", 1), ("b", 5)):
        bk.build(module, ".", name, weights={"start": np.int32([start])})
    body = 'int32_t x, y; a_run(&x); a_run(&x); b_run(&y); printf("%d %d", x, y);'
    assert run_c(body, "a", "b", under_valgrind=False) == "4 10"


@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
def test_the_default_cpu_is_the_baseline():
    built = bk.build(bk.load(DIGITS), ".", random_data=True)
    functions = output_of("objdump", "-d", built.object).split("\n\n")
    called = [text for text in functions if "<_mlir_" not in text.partition("\n")[0]]
    assert not re.search(r"%[yz]mm", "".join(called))


def test_a_failed_build_replaces_nothing():
    Path("model.h").write_text("kept")
    with pytest.raises(bk.Error, match=r"'conv\.weight' .* has no data"):
        bk.build(bk.load(DIGITS), ".")
    with pytest.raises(bk.Error, match="try 'm3d_net'"):
        bk.build(bk.load(DIGITS), ".", "3d-net", random_data=True)
    with pytest.raises(bk.Error, match="cannot make this folder"):
        bk.build(bk.load(DIGITS), "model.h", random_data=True)
    assert Path("model.h").read_text() == "kept"


@pytest.mark.parametrize("options", ["io-in-workspace", "io-in-workspace pack-constants"])
def test_inputs_and_outputs_in_the_workspace(options):
    assert main(["build", str(DIGITS), "-o", ".", "--random-data", "--options", options]) == 0
    body = """
        char *workspace = aligned_alloc(DIGITS_WORKSPACE_ALIGNMENT, DIGITS_WORKSPACE_SIZE);
        float *image = (float *)(workspace + DIGITS_INPUT0_OFFSET);
        float *scores = (float *)(workspace + DIGITS_OUTPUT0_OFFSET);
        for (int i = 0; i < 784; i++) image[i] = (float)(i % 17) / 16;
        if (digits_run(workspace)) return 1;
        for (int i = 0; i < 10; i++) printf("%g ", scores[i]);
        free(workspace);"""
    assert_scores(run_c(body, "digits"))


@pytest.mark.parametrize("options", ["workspace=global", "workspace=call", "plan=false"])
def test_a_model_may_bring_its_own_memory(options):
    assert main(["build", str(DIGITS), "-o", ".", "--random-data", "--options", options]) == 0
    body = """
        float image[784], scores[10];
        for (int i = 0; i < 784; i++) image[i] = (float)(i % 17) / 16;
        if (digits_run(image, scores)) return 1;
        for (int i = 0; i < 10; i++) printf("%g ", scores[i]);"""
    assert_scores(run_c(body, "digits"))


def test_a_workspace_sized_by_a_scalar():
    module = bk.parse("""
        func.func @main(%count: i32) -> i32 {
          %c0 = arith.constant 0 : index
          %n = arith.index_cast %count : i32 to index
          %m = memref.alloc(%n) : memref<?xi32>
          linalg.fill ins(%count : i32) outs(%m : memref<?xi32>)
          %x = memref.load %m[%c0] : memref<?xi32>
          return %x : i32
        }""")
    bk.build(module, ".", "f")
    body = """
        int32_t count = 1024, x;
        void *workspace = aligned_alloc(F_WORKSPACE_ALIGNMENT, f_workspace_size(count));
        if (f_run(&count, &x, workspace)) return 1;
        printf("%d %d", x, f_workspace_size(count) >= 4096);
        free(workspace);"""
    assert run_c(body, "f") == "1024 1"
