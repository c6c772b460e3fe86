"""Each kind of miscompile has its right value here; `pipeline/Inputs` has more of them."""

import re
from pathlib import Path

import numpy as np
import pytest

import bufferkit as bk
from support import BUFFERIZE, after, execute

T = "tensor<2xi64>"
START = f"""
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %five = arith.constant 5 : i64
  %hundred = arith.constant 100 : i64
  %start = tensor.from_elements %five, %five : {T}
"""
WRITE_A_READ_B = f"""
  %changed = tensor.insert %hundred into %a[%c0] : {T}
  %old = tensor.extract %b[%c0] : {T}
  %new = tensor.extract %changed[%c0] : {T}
  %sum = arith.addi %old, %new : i64
  return %sum : i64
"""
ONLY_READ = f"%r = tensor.extract %a[%c0] : {T}\n%s = tensor.extract %b[%c0] : {T}\nreturn %r : i64"
CALLEES = f"""
func.func private @twins(%v: i64) -> ({T}, {T}) {{
  %t = tensor.splat %v : {T}
  return %t, %t : {T}, {T}
}}
func.func private @through(%v: i64) -> ({T}, {T}) {{
  %r:2 = call @twins(%v) : (i64) -> ({T}, {T})
  return %r#1, %r#0 : {T}, {T}
}}
"""
SHARING = {
    "twin results through a wrapper": f"%a, %b = call @through(%five) : (i64) -> ({T}, {T})",
    "a loop yields one tensor twice": f"""
        %a, %b = scf.for %i = %c0 to %c2 step %c1
            iter_args(%x = %start, %y = %start) -> ({T}, {T}) {{
          %z = tensor.splat %five : {T}
          scf.yield %z, %z : {T}, {T}
        }}""",
    "a loop yields a constant": f"""
        %b = arith.constant dense<5> : {T}
        %a = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %start) -> {T} {{
          %z = arith.constant dense<5> : {T}
          scf.yield %z : {T}
        }}""",
    "a switch yields one tensor twice": f"""
        %a, %b = scf.index_switch %c1 -> {T}, {T} default {{
          %z = tensor.splat %five : {T}
          scf.yield %z, %z : {T}, {T}
        }}""",
    "a loop yields an outer slice": f"""
        %wide = arith.constant dense<5> : tensor<4xi64>
        %a = tensor.extract_slice %wide[0] [2] [1] : tensor<4xi64> to {T}
        %b = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %a) -> {T} {{
          scf.yield %a : {T}
        }}""",
    "blocks receive one tensor twice": f"""
        %go = arith.cmpi eq, %c0, %c0 : index
        cf.cond_br %go, ^next(%start, %start : {T}, {T}), ^next(%start, %start : {T}, {T})
      ^unreachable(%u: {T}):
        cf.br ^next(%u, %u : {T}, {T})
      ^next(%a: {T}, %b: {T}):""",
}


def program(sharing, ending):
    return f"{CALLEES}func.func @main() -> i64 {{{START}{sharing}\n{ending}}}"


@pytest.mark.parametrize("sharing", SHARING.values(), ids=SHARING)
def test_a_write_reaches_no_other_tensor(sharing):
    text = program(sharing, WRITE_A_READ_B)
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation")).value == 105


@pytest.mark.parametrize("sharing", list(SHARING.values())[:4], ids=list(SHARING)[:4])
def test_without_a_write_no_copy_is_added(sharing):
    text = program(sharing, ONLY_READ)
    log = bk.passes.Log()
    options = {"bufferize_function_boundaries": True, "allow_return_allocs": True}
    bk.passes.OneShotBufferize(**options)(bk.parse(text), log)
    assert log.statistics["one-shot-bufferize", "ops guarded"] == 0


def test_an_argument_written_in_a_later_block_is_still_read():
    text = f"""
    func.func private @f(%a: {T}) -> i64 {{
      {START} cf.br ^later
    ^later: {WRITE_A_READ_B.replace("%b", "%a")}
    }}
    func.func @main() -> i64 {{ {START} %r = call @f(%start) : ({T}) -> i64\nreturn %r : i64 }}"""
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation")).value == 105


def chain(source, length):
    return "".join(
        f"%t{i + 1} = tensor.insert %hundred into {f'%t{i}' if i else source}[%c0] : {T}\n"
        for i in range(length)
    )


def test_a_long_chain_stays_in_one_buffer():
    ending = f"%r = tensor.extract %t100[%c1] : {T}\nreturn %r : i64"
    text = program(chain("%start", 100), ending)
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation"))[:2] == (5, 1)


def test_a_long_chain_is_not_overwritten_through_its_first_tensor():
    refill = f"%again = linalg.fill ins(%hundred : i64) outs(%start : {T}) -> {T}\n"
    ending = f"%r = tensor.extract %t40[%c1] : {T}\nreturn %r : i64"
    text = program(chain("%start", 40) + refill, ending)
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation")).value == 5


@pytest.mark.parametrize(("mark", "left"), [("", 1), ("{bufferization.writable = true}", 100)])
def test_the_pipeline_writes_only_to_donated_inputs(mark, left):
    text = (
        f"func.func @main(%in: {T} {mark}) -> {T} {{ {START}{chain('%in', 1)} return %t1 : {T} }}"
    )
    given = np.array([1, 2])
    assert execute(after(text, "--bufferkit-pipeline"), given).value.tolist() == [100, 2]
    assert given[0] == left


@pytest.mark.parametrize("flags", [[BUFFERIZE, "--buffer-deallocation"], ["--bufferkit-pipeline"]])
@pytest.mark.parametrize("ending", ["%s", "%r"], ids=["returned", "passed to a call"])
def test_a_slice_with_gaps_is_not_taken_for_dense(flags, ending):
    d = "tensor<?x?xi64>"
    text = f"""func.func private @twice(%x: {d}) -> {d} {{
      %r = linalg.add ins(%x, %x : {d}, {d}) outs(%x : {d}) -> {d}
      return %r : {d}
    }}
    func.func @main(%x: {d}, %n: index) -> {d} {{
      %s = tensor.extract_slice %x[0, 0] [%n, %n] [1, 1] : {d} to {d}
      {f"%r = call @twice(%s) : ({d}) -> {d}" * (ending == "%r")}
      return {ending} : {d}
    }}"""
    x = np.arange(12).reshape(3, 4)
    expected = x[:2, :2] * (2 if ending == "%r" else 1)
    assert execute(after(text, *flags), x, 2).value.tolist() == expected.tolist()


@pytest.mark.parametrize("part", ["%given", "%start"])
def test_a_tensor_with_many_readers_is_not_copied(part):
    whole = "tensor<200xi64>"
    inserts = "".join(
        f"%t{i + 1} = tensor.insert_slice {part} into %t{i}[{2 * i}] [2] [1] : {T} into {whole}\n"
        for i in range(100)
    )
    text = f"""func.func @main(%given: {T}) -> {whole} {{
      {START} %t0 = tensor.empty() : {whole} {inserts} return %t100 : {whole}
    }}"""
    outcome = execute(after(text, BUFFERIZE, "--buffer-deallocation"), np.array([5, 5]))
    assert (outcome.value.tolist(), outcome.allocations) == ([5] * 200, 2)


NEEDS_NEWER = ("scatter_into_constant_result",)


@pytest.mark.parametrize(
    "file",
    [
        pytest.param(
            file, id=file.stem, marks=[pytest.mark.newer_upstream] * (file.stem in NEEDS_NEWER)
        )
        for file in sorted(Path(__file__).with_name("Inputs").glob("*.mlir"))
    ],
)
def test_programs_that_upstream_alone_miscompiles(file):
    text = file.read_text()
    expected = int(re.search(r"// expect: (\d+)", text)[1])
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation")).value == expected
    assert execute(after(text, "--bufferkit-pipeline=poison")).value == expected


def test_an_op_that_writes_part_of_its_output_keeps_the_rest():
    text = """func.func @main(%a: tensor<2x2xi64>, %d: tensor<2xi64>) -> tensor<2x2xi64> {
      %r = linalg.generic {
        indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>],
        iterator_types = ["parallel"]
      } ins(%d : tensor<2xi64>) outs(%a : tensor<2x2xi64>) {
      ^bb0(%x: i64, %unread: i64):
        linalg.yield %x : i64
      } -> tensor<2x2xi64>
      return %r : tensor<2x2xi64>
    }"""
    outcome = execute(
        after(text, "--bufferkit-pipeline"), np.array([[1, 2], [3, 4]]), np.array([8, 9])
    )
    assert outcome.value.tolist() == [[8, 2], [3, 9]]


def test_a_long_chain_of_updated_slices_stays_in_one_buffer():
    whole = "tensor<80xi64>"
    updates = "".join(
        f"""%s{i} = tensor.extract_slice %t{i}[{2 * i}] [2] [1] : {whole} to {T}
        %f{i} = linalg.fill ins(%five : i64) outs(%s{i} : {T}) -> {T}
        %t{i + 1} = tensor.insert_slice %f{i} into %t{i}[{2 * i}] [2] [1] : {T} into {whole}
        """
        for i in range(40)
    )
    text = f"""func.func @main(%five: i64) -> {whole} {{
      %t0 = tensor.empty() : {whole} {updates} return %t40 : {whole}
    }}"""
    outcome = execute(after(text, BUFFERIZE, "--buffer-deallocation"), 5)
    assert (outcome.value.tolist(), outcome.allocations) == ([5] * 80, 1)


def test_a_call_result_is_refilled_while_it_is_still_needed():
    sharing = f"""%b, %unused = call @twins(%five) : (i64) -> ({T}, {T})
      %a = linalg.fill ins(%five : i64) outs(%b : {T}) -> {T}"""
    text = program(sharing, WRITE_A_READ_B)
    assert execute(after(text, BUFFERIZE, "--buffer-deallocation")).value == 105
