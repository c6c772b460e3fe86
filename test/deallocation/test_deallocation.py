import numpy as np
import pytest

import bufferkit as bk
from support import after, execute

NESTED = "--pass-pipeline=builtin.module(func.func(buffer-deallocation))"
PASS_ON = """
func.func private @same(%in: memref<i64>) -> memref<i64> {{ return %in : memref<i64> }}
func.func @main() -> i64 {{
  %one = arith.constant 1 : i64
  %two = arith.constant 2 : i64
  %a = memref.alloc() : memref<i64>
  memref.store %one, %a[] : memref<i64>
  %r = call @same(%a) : (memref<i64>) -> memref<i64>
  memref.store %two, %r[] : memref<i64>
  %v = memref.load {}[] : memref<i64>
  return %v : i64
}}"""


def test_nested_under_functions_it_keeps_signatures_and_clones():
    assert execute(after(PASS_ON.format("%r"), NESTED))[:2] == (2, 2)


def test_nested_under_functions_it_refuses_a_clone_that_a_write_could_tell():
    with pytest.raises(bk.Error, match="a later write could tell"):
        after(PASS_ON.format("%a"), NESTED)
    assert execute(after(PASS_ON.format("%a"), "--buffer-deallocation"))[:2] == (2, 1)


def test_an_allocation_added_after_a_first_run_is_freed():
    text = """
    func.func @main(%c: i1, %in: memref<i64>) -> i64 {
      %r = scf.if %c -> memref<i64> { scf.yield %in : memref<i64> } else {
        %a = memref.alloc() : memref<i64>
        memref.copy %in, %a : memref<i64> to memref<i64>
        scf.yield %a : memref<i64>
      }
      %v = memref.load %r[] : memref<i64>
      return %v : i64
    }"""
    once = str(after(text, "--buffer-deallocation"))
    extended = once.replace("    return", "%late = memref.alloc() : memref<i64>\nreturn")
    for keep in (True, False):
        outcome = execute(after(extended, "--buffer-deallocation"), keep, np.array(7))
        assert outcome[:2] == (7, 2 - keep)


@pytest.mark.parametrize(
    "layout", ["[3], offset: 2", "[?], offset: 2", "[3], offset: ?", "[?], offset: ?"]
)
def test_a_returned_view_of_an_argument_is_cloned_in_its_layout(layout):
    view = f"memref<2xi64, strided<{layout}>>"
    text = f"""
    func.func @main(%in: memref<8xi64>) -> {view} {{
      %v = memref.subview %in[2] [2] [3] : memref<8xi64> to memref<2xi64, strided<[3], offset: 2>>
      %r = memref.cast %v : memref<2xi64, strided<[3], offset: 2>> to {view}
      return %r : {view}
    }}"""
    outcome = execute(after(text, "--buffer-deallocation"), np.arange(8))
    assert (outcome.value.tolist(), outcome.allocations) == ([2, 5], 1)


def test_a_chain_of_merges_that_borrow_keeps_few_buffers():
    layers = "".join(
        f"""%t{i + 1} = scf.if %c -> memref<8xi64> {{
          %new = memref.alloc() : memref<8xi64>
          scf.yield %new : memref<8xi64>
        }} else {{ scf.yield %t{i} : memref<8xi64> }}
        linalg.add ins(%t{i}, %t{i} : memref<8xi64>, memref<8xi64>) outs(%t{i + 1} : memref<8xi64>)
        """
        for i in range(30)
    )
    text = f"func.func @main(%c: i1) {{\n%t0 = memref.alloc() : memref<8xi64>\n{layers}return\n}}"
    assert execute(after(text, "--buffer-deallocation"), True).peak_bytes <= 4 * 64


def test_nesting_blocks_and_calls_deeper_than_python_recurses():
    depth, use = 1500, "%a = memref.alloc() : memref<i64>\n"
    nested = "scf.if %c {\n" * depth + use + "}\n" * depth
    blocks = "".join(f"cf.br ^b{i}\n^b{i}:\n" for i in range(depth))
    calls = "".join(
        f"func.func private @f{i}() {{ call @f{i + 1}() : () -> ()\nreturn }}\n"
        for i in range(depth)
    )
    text = f"""{calls} func.func private @f{depth}() {{ {use} return }}
    func.func @main(%c: i1) {{ {nested} {blocks} call @f0() : () -> ()\nreturn }}"""
    assert str(after(text, "--buffer-deallocation")).count("memref.dealloc") == 2
    assert str(after(text, "--bufferkit-pipeline")).count("memref.alloc") == 1
    assert bk.report(bk.parse(text)).footprint_bytes > 0


def test_ops_are_declared_from_python():
    bk.declare_op("python.new", allocates="python.free")
    module = bk.parse('func.func @f() { %a = "python.new"() : () -> memref<f32>\nreturn }')
    bk.passes.BufferDeallocation()(module)
    assert str(module).count('"python.free"(%0)') == 1
    with pytest.raises(bk.Error, match="did you mean 'allocates'"):
        bk.declare_op("python.new", allocate="python.free")
