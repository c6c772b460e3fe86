"""How a program takes its arguments and hands back its results."""

import gc
import threading

import ml_dtypes
import numpy as np
import psutil
import pytest

import bufferkit as bk

both_modes = pytest.mark.parametrize("check", [False, True], ids=["plain", "checked"])


def elementwise(op, shape, element="f32", mark=""):
    """`a op b`, computed into `a` where the pipeline allows that."""
    tensor = f"tensor<{shape}{element}>"
    return bk.parse(f"""
        func.func @main(%a: {tensor} {mark}, %b: {tensor}) -> {tensor} {{
          %r = linalg.{op} ins(%a, %b : {tensor}, {tensor}) outs(%a : {tensor}) -> {tensor}
          return %r : {tensor}
        }}""")


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture(scope="module")
def subtract():
    return bk.compile(elementwise("sub", "?x?x"))


@both_modes
@pytest.mark.parametrize(
    ("pattern", "shapes"), [("?x", [(8,), (31,), (0,)]), ("?x?x", [(2, 4), (5, 3), (3, 0)])]
)
def test_one_compilation_serves_every_size(check, pattern, shapes):
    program = bk.compile(elementwise("sub", pattern), check=check)
    for shape in shapes:
        a, b = ramp(*shape) * 3, ramp(*shape)
        np.testing.assert_array_equal(program(a, b), ramp(*shape) * 2)
        np.testing.assert_array_equal(a, ramp(*shape) * 3)


def test_any_layout_is_read_rightly(subtract):
    plain = ramp(4, 6)
    unaligned = np.frombuffer(b"\0" + plain.tobytes(), np.float32, offset=1).reshape(4, 6)
    for array in (
        np.asfortranarray(plain),
        plain.astype(">f4"),
        ramp(8, 12)[::2, ::-2],
        np.broadcast_to(ramp(6), (4, 6)),
        unaligned,
        memoryview(plain),
        plain.tolist(),
    ):
        np.testing.assert_array_equal(subtract(array, plain * 2), np.asarray(array) - plain * 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ramp(2, 2).astype("f8"), ramp(2, 2)), r"argument 0 .* but is float64\[2, 2\]"),
        ((ramp(2, 2), ramp(4)), r"argument 1 of @main must be tensor<\?x\?xf32>"),
        ((ramp(2, 2), ramp(2, 3)), "extents of this op's operands do not agree"),
        ((ramp(2, 2), "text"), "but is the str"),
        ((ramp(2, 2), [[1], [2, 3]]), "argument 1"),
        ((ramp(2, 2),), "takes 2 argument"),
    ],
)
def test_wrong_arguments_are_refused(subtract, arguments, message):
    with pytest.raises(bk.Error, match=message):
        subtract(*arguments)


def test_static_extents_are_checked():
    with pytest.raises(bk.Error, match=r"must be tensor<4xf32>, but is float32\[5\]"):
        bk.compile(elementwise("add", "4x"))(ramp(5), ramp(4))


@both_modes
def test_scalars(check):
    types = "i1, i8, index, f64, complex<f32>"
    program = bk.compile(
        bk.parse(f"""
        func.func @f(%a: i1, %b: i8, %c: index, %d: f64, %e: complex<f32>) -> ({types}) {{
          %square = complex.mul %e, %e : complex<f32>
          return %a, %b, %c, %d, %square : {types}
        }}"""),
        check=check,
    )
    assert program(True, -5, 2**40, 1, 2j) == (True, -5, 2**40, 1.0, -4)
    for wrong in (300, 1.5):
        with pytest.raises(bk.Error, match="argument 1 of @f must be i8"):
            program(True, wrong, 0, 0, 0)


@pytest.mark.parametrize(
    ("element", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16), ("i8", np.int8)]
)
@pytest.mark.parametrize("shape", [(), (5,)])
def test_narrow_elements(element, dtype, shape):
    program = bk.compile(elementwise("add", "5x" * len(shape), element))
    result = program(np.full(shape, 3, dtype), np.full(shape, 4, dtype))
    assert (result.dtype, result.shape) == (dtype, shape)
    assert (result == 7).all()


def test_only_a_donated_input_is_overwritten():
    program = bk.compile(elementwise("add", "4x"), donate=[0])
    a = ramp(4)
    np.testing.assert_array_equal(program(a, ramp(4)), ramp(4) * 2)
    np.testing.assert_array_equal(a, ramp(4) * 2)

    frozen = ramp(4)
    frozen.flags.writeable = False
    np.testing.assert_array_equal(program(frozen, ramp(4)), ramp(4) * 2)
    np.testing.assert_array_equal(frozen, ramp(4))

    shared = ramp(5)
    np.testing.assert_array_equal(program(shared[1:], shared[:4]), [1, 3, 5, 7])


@both_modes
@pytest.mark.parametrize(
    "layout", ["", ", strided<[?, ?], offset: ?>", ", strided<[1, 7], offset: 3>"]
)
def test_writes_to_a_buffer_argument_reach_the_caller(check, layout):
    buffer = f"memref<2x3xf32{layout}>"
    module = bk.parse(f"""
        func.func @main(%m: {buffer}) {{
          linalg.add ins(%m, %m : {buffer}, {buffer}) outs(%m : {buffer})
          return
        }}""")
    program = bk.compile(module, check=check)
    for part in (np.s_[:2, :3], np.s_[::2, ::-2]):
        whole, expected = ramp(4, 6), ramp(4, 6)
        expected[part] *= 2
        assert program(whole[part]) is None
        np.testing.assert_array_equal(whole, expected)


def test_results_that_are_not_the_callers_are_copied():
    module = bk.parse("""
        memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>
        !m = memref<2xf32>
        func.func @main(%a: !m) -> (!m, !m, !m, !m) {
          %g = memref.get_global @table : !m
          %n = bufferization.clone %a : !m to !m
          return %a, %g, %n, %n : !m, !m, !m, !m
        }""")
    results = bk.compile(module, pipeline=False)(argument := ramp(2))
    assert [each.tolist() for each in results] == [[0, 1], [1, 2], [0, 1], [0, 1]]
    assert len({each.ctypes.data for each in (argument, *results)}) == 5


def test_a_result_outlives_its_program():
    view = bk.compile(elementwise("add", "1000x"))(ramp(1000), ramp(1000))[500:]
    gc.collect()
    litter = [np.ones(1000, np.float32) for _ in range(100)]
    np.testing.assert_array_equal(view, ramp(1000)[500:] * 2 * litter[0][0])


def test_the_module_is_left_as_it_was():
    module = elementwise("add", "4x")
    before = str(module)
    bk.compile(module, donate=[0])
    assert str(module) == before


ASSERTING = """
func.func @main(%ok: i1) -> memref<65536xi8> {
  %buffer = memref.alloc() : memref<65536xi8>
  %seven = arith.constant 7 : i8
  linalg.fill ins(%seven : i8) outs(%buffer : memref<65536xi8>)
  func.call @demand(%ok) : (i1) -> ()
  return %buffer : memref<65536xi8>
}
func.func private @demand(%ok: i1) {
  cf.assert %ok, "not \\"ok\\""
  return
}"""


@both_modes
def test_memory_stays_flat_through_results_and_failed_assertions(check):
    program = bk.compile(bk.parse(ASSERTING), check=check)
    before = psutil.Process().memory_info().rss
    for _ in range(2000):
        with pytest.raises(bk.Error, match='assertion failed: not "ok"') as failure:
            program(False)
        assert program(True)[-1] == 7
    assert failure.value.location.line == 10
    assert psutil.Process().memory_info().rss - before < 16 << 20  # A leak would be 125 MiB.


@both_modes
def test_threads_do_not_disturb_each_other(check):
    program = bk.compile(bk.parse(ASSERTING), check=check)
    outcomes = {True: [], False: []}

    def work(ok):
        for _ in range(300):
            try:
                outcomes[ok].append(int(program(ok).sum()))
            except bk.Error:
                outcomes[ok].append(None)

    threads = [threading.Thread(target=work, args=[n % 2 == 0]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes == {True: [7 * 65536] * 600, False: [None] * 600}


def test_statistics_count_the_last_call():
    program = bk.compile(elementwise("add", "?x"))
    assert program.statistics is None
    program(ramp(100), ramp(100))
    program(ramp(10), ramp(10))
    assert program.statistics == (1, 40)


@pytest.mark.parametrize("size", [-1, 2**47])
def test_an_absurd_allocation_is_an_error(size):
    module = bk.parse("""
        func.func @main(%n: index) -> memref<?xi8> {
          %m = memref.alloc(%n) : memref<?xi8>
          return %m : memref<?xi8>
        }""")
    with pytest.raises(bk.Error, match=r"out of memory|larger than any memory"):
        bk.compile(module)(size)


def test_choosing_the_entry():
    module = bk.parse("""
        func.func @f() -> i64 { %c = arith.constant 1 : i64  return %c : i64 }
        func.func @g() -> i64 { %c = arith.constant 2 : i64  return %c : i64 }
        func.func private @h() -> i64 { %c = arith.constant 3 : i64  return %c : i64 }""")
    assert [bk.compile(module, entry=name)() for name in ("g", "@h")] == [2, 3]
    with pytest.raises(bk.Error, match=r"cannot tell which function to run.*: f, g"):
        bk.compile(module)
    with pytest.raises(bk.Error, match="there is no function @k"):
        bk.compile(module, entry="k")


def test_external_functions_and_printing(capsys):
    source = """
        func.func private @cbrt(f64) -> f64
        func.func @main(%x: f64) {
          %root = func.call @cbrt(%x) : (f64) -> f64
          %pair = vector.broadcast %root : f64 to vector<2xf64>
          vector.print %pair : vector<2xf64>
          return
        }"""
    bk.compile(bk.parse(source))(27)
    assert capsys.readouterr().out == "( 3, 3 )\n"
    with pytest.raises(bk.Error, match=r":2:.*@nowhere has no definition"):
        bk.compile(bk.parse(source.replace("cbrt", "nowhere")))


def test_an_op_without_a_lowering_is_named():
    module = bk.parse('func.func @main() {\n "mine.op"() : () -> ()\n return }')
    with pytest.raises(bk.Error, match=r":2:.*'mine.op'"):
        bk.compile(module)


def test_an_unknown_option_is_named():
    with pytest.raises(bk.Error, match="unknown option 'plann'"):
        bk.compile(elementwise("add", "4x"), plann=False)
