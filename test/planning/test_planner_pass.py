"""Planned programs, executed: their values, their allocations and their interface."""

import numpy as np
import pytest

import bufferkit as bk
from support import after, execute

D = "memref<?xi64>"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
DOUBLE = f"""
func.func private @double(%x: {D}) -> {D} {{
  {CONSTANTS}
  %n = memref.dim %x, %c0 : {D}
  %t = memref.alloc(%n) : {D}
  memref.copy %x, %t : {D} to {D}
  %y = memref.alloc(%n) : {D}
  linalg.add ins(%t, %t : {D}, {D}) outs(%y : {D})
  return %y : {D}
}}"""
MODEL = """
func.func @main(%x: tensor<{n}x64xf32> {mark}) -> tensor<{n}x64xf32> {{
  %w = arith.constant dense<{weights}> : tensor<64xf32>
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<{n}x64xf32>
  %e = tensor.empty({sizes}) : tensor<{n}x64xf32>
  %ws = linalg.broadcast ins(%w : tensor<64xf32>) outs(%e : tensor<{n}x64xf32>) dimensions = [0]
  %square = tensor.empty() : tensor<64x64xf32>
  %m = linalg.broadcast ins(%w : tensor<64xf32>) outs(%square : tensor<64x64xf32>) dimensions = [0]
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<{n}x64xf32>) -> tensor<{n}x64xf32>
  %a = linalg.matmul ins(%x, %m : tensor<{n}x64xf32>, tensor<64x64xf32>) outs(%z : tensor<{n}x64xf32>) -> tensor<{n}x64xf32>
  %b = linalg.matmul ins(%a, %m : tensor<{n}x64xf32>, tensor<64x64xf32>) outs(%z : tensor<{n}x64xf32>) -> tensor<{n}x64xf32>
  %c = linalg.matmul ins(%b, %m : tensor<{n}x64xf32>, tensor<64x64xf32>) outs(%ws : tensor<{n}x64xf32>) -> tensor<{n}x64xf32>
  return %c : tensor<{n}x64xf32>
}}"""  # noqa: E501
WEIGHTS = np.arange(64, dtype=np.float32) / 1024


def model(rows="?", mark=""):
    return MODEL.format(n=rows, mark=mark, sizes="%n" * (rows == "?"), weights=WEIGHTS.tolist())


def inputs_and_answer(rows):
    x, m = np.ones((rows, 64), np.float32), np.tile(WEIGHTS, (64, 1))
    return x, x @ m @ m @ m + WEIGHTS


def planned(text, options=""):
    return after(text, f"--bufferkit-pipeline=poison lower-peak=false {options}")


def plan_of(module):
    return bk.ir.SymbolTable(module.operation)["main"].attributes["bufferkit.plan"]


def pools_of(module):
    return {pool["name"].value: pool for pool in plan_of(module)["pools"]}


def in_loops(body, depth=1, start=""):
    loops = "".join(f"scf.for %i{k} = %c0 to %trips step %c1 {{\n" for k in range(depth))
    return f"""{DOUBLE}
    func.func @main(%io: {D}, %trips: index) {{
      {CONSTANTS} %n = memref.dim %io, %c0 : {D}
      {start} {loops} {body} {"}" * depth}
      return
    }}"""


@pytest.mark.parametrize("rows", [0, 1, 8, 31])
def test_one_arena_serves_every_size(rows):
    x, answer = inputs_and_answer(rows)
    outcome = execute(planned(model()), x)
    np.testing.assert_allclose(outcome.value, answer, rtol=1e-5)
    assert outcome.allocations == 2


def test_the_size_function_tells_what_to_pass():
    module = planned(model(), "workspace=argument dynamic-out-params")
    size = execute(module, 31, entry="main_workspace_size").value
    assert size == 64 * 64 * 4 + 2 * 31 * 64 * 4
    assert execute(module, 31, entry="main_result0_shape").value == 31
    assert "memref.alloc" not in str(module)
    x, answer = inputs_and_answer(31)
    np.testing.assert_allclose(execute(module, x).value, answer, rtol=1e-5)


@pytest.mark.parametrize(
    ("mark", "option"), [("{bufferkit.max_shape = array<i64: 16, 64>}", ""), ("", "max-extent=16")]
)
def test_a_declared_bound_makes_the_arena_static_and_is_checked(mark, option):
    module = planned(model(mark=mark), f"workspace=global {option}")
    assert pools_of(module)["workspace"]["size"].value == 64 * 64 * 4 + 2 * 16 * 64 * 4
    x, answer = inputs_and_answer(16)
    outcome = execute(module, x)
    np.testing.assert_allclose(outcome.value, answer, rtol=1e-5)
    assert outcome.allocations == 1
    with pytest.raises(bk.Error, match="extent 0 of argument 0 exceeds its declared bound of 16"):
        execute(module, inputs_and_answer(17)[0])


@pytest.mark.parametrize(
    "options",
    [
        "workspace=global out-params",
        "workspace=argument out-params pack-constants",
        "workspace=argument io-in-workspace",
        "workspace=global io-in-workspace algorithm=exact",
    ],
)
def test_no_allocation_is_left_when_all_is_passed_in(options):
    module = planned(model(8), options)
    assert "memref.alloc" not in str(module)
    x, answer = inputs_and_answer(8)
    np.testing.assert_allclose(execute(module, x).value, answer, rtol=1e-5)


def test_inputs_and_outputs_have_places_in_the_workspace():
    module = planned(model(8), "workspace=argument io-in-workspace")
    plan = plan_of(module)
    assert [str(port["type"].value) for port in (*plan["inputs"], *plan["outputs"])] == [
        "memref<8x64xf32>"
    ] * 2
    assert pools_of(module)["workspace"]["size"] == pools_of(module)["workspace"]["pressure"]


def test_weights_are_packed_into_a_pool():
    text = model(8).replace(f"dense<{WEIGHTS.tolist()}>", "dense_resource<w>")
    x, answer = inputs_and_answer(8)
    program = bk.compile(bk.parse(text), {"w": WEIGHTS}, pack_constants=True)
    np.testing.assert_allclose(program(x), answer, rtol=1e-5)
    assert "memref.get_global @bufferkit_weights" in str(planned(text, "pack-constants"))


def test_pools_fill_in_order_and_respect_their_capacities():
    module = planned(model(8), "pools=sram:8KiB,dram")
    sizes = {name: pool["size"].value for name, pool in pools_of(module).items()}
    assert sizes == {"sram": 2 * 8 * 64 * 4, "dram": 64 * 64 * 4}
    x, answer = inputs_and_answer(8)
    np.testing.assert_allclose(execute(module, x).value, answer, rtol=1e-5)


def test_a_pool_that_is_too_small_names_the_shortfall_and_the_buffers():
    with pytest.raises(bk.Error, match=r"(?s)'sram' is 4096 bytes too small.*note: 16.0 KiB"):
        planned(model(8), "pools=sram:16KiB")


def test_an_allocation_chooses_its_pool():
    text = """func.func @main() {
      %a = memref.alloc() {bufferkit.pools = ["dram"]} : memref<4xf32>
      return
    }"""
    assert list(pools_of(after(text, "--plan-memory=pools=sram:1KiB,dram"))) == ["dram"]


def test_temporaries_lodge_in_a_result_that_is_computed_later():
    t = "memref<4096xi64>"
    text = f"""func.func @main(%x: {t}) -> {t} {{
      %zero = arith.constant 0 : index
      %a = memref.alloc() : {t}
      linalg.add ins(%x, %x : {t}, {t}) outs(%a : {t})
      %small = memref.alloc() : memref<i64>
      %v = memref.load %a[%zero] : {t}
      memref.store %v, %small[] : memref<i64>
      %r = memref.alloc() : {t}
      linalg.broadcast ins(%small : memref<i64>) outs(%r : {t}) dimensions = [0]
      return %r : {t}
    }}"""
    outcome = execute(planned(text), np.full(4096, 21))
    assert (set(outcome.value), outcome.peak_bytes) == ({42}, 4096 * 8 + 16)


@pytest.mark.parametrize(
    ("text", "factor"),
    [
        (
            in_loops(
                f"%t = func.call @double(%io) : ({D}) -> {D}\nmemref.copy %t, %io : {D} to {D}", 4
            ),
            2**16,
        ),
        (
            in_loops(
                f"""%t = memref.alloc(%size) : {D}
                linalg.add ins(%io, %io : {D}, {D}) outs(%t : {D})
                memref.copy %t, %io : {D} to {D}
                memref.dealloc %t : {D}""",
                depth=3,
                start=f"%one = memref.load %io[%c0] : {D}\n"
                "%size = arith.index_cast %one : i64 to index",
            ),
            2**8,
        ),
        (
            in_loops(
                f"""%m = affine.min affine_map<(i)[n] -> (2, n - i)>(%i0)[%n]
                %k = arith.addi %m, %i0 : index
                %t = memref.alloc(%k) : {D}
                %v = memref.load %io[%c0] : {D}
                linalg.fill ins(%v : i64) outs(%t : {D})"""
            ),
            1,
        ),
    ],
    ids=["from a callee", "of a loaded size", "of a varying size"],
)
def test_a_temporary_in_loops_is_allocated_once(text, factor):
    io = np.full(3, 3)
    assert (
        execute(after(text, "--plan-memory=poison", "--buffer-deallocation"), io, 2).allocations
        == 1
    )
    assert io.tolist() == [3 * factor] * 3


@pytest.mark.parametrize("free", ["", f"memref.dealloc %x : {D}"], ids=["no frees", "own frees"])
def test_a_loop_that_replaces_its_buffer_reuses_two(free):
    text = f"""{DOUBLE}
    func.func @main(%in: {D}, %trips: index) -> {D} {{
      {CONSTANTS}
      %first = func.call @double(%in) : ({D}) -> {D}
      %r = scf.for %i = %c0 to %trips step %c1 iter_args(%x = %first) -> {D} {{
        %y = func.call @double(%x) : ({D}) -> {D}
        {free}
        scf.yield %y : {D}
      }}
      return %r : {D}
    }}"""
    module = after(text, "--plan-memory=poison", "--buffer-deallocation")
    for trips in (0, 1, 40):
        outcome = execute(module, np.array([1, 3]), trips)
        assert (outcome.value.tolist(), outcome.allocations) == ([2 << trips, 6 << trips], 3)


def test_sizes_that_are_guarded_do_not_trap_on_entry():
    text = f"""func.func @main(%n: index) {{
      {CONSTANTS} %any = arith.cmpi sgt, %n, %c0 : index
      scf.if %any {{
        %less = arith.subi %n, %c1 : index
        %a = memref.alloc(%less) : {D}
        %part = arith.divsi %c3, %n : index
        %b = memref.alloc(%part) : {D}
      }}
      return
    }}"""
    module = after(text, "--plan-memory=poison", "--buffer-deallocation")
    assert [execute(module, n).peak_bytes for n in (-5, 0, 3)] == [0, 0, 16]


def test_an_input_that_is_written_cannot_be_in_the_workspace():
    with pytest.raises(bk.Error, match="the writes to argument 0 would be lost"):
        planned(
            in_loops(f"memref.store %c, %io[%c0] : {D}", start="%c = arith.constant 1 : i64"),
            "workspace=argument io-in-workspace",
        )


@pytest.mark.parametrize("plan", [True, False])
def test_a_size_that_overflows_is_an_error(plan):
    text = f"""func.func @main(%n: index) -> i64 {{
      {CONSTANTS} %one = arith.constant 1 : i64
      %a = memref.alloc(%n) : {D}
      linalg.fill ins(%one : i64) outs(%a : {D})
      %r = memref.load %a[%c0] : {D}
      return %r : i64
    }}"""
    program = bk.compile(bk.parse(text), plan=plan)
    for n in (2**61, -1):
        with pytest.raises(bk.Error, match="negative or larger than any memory"):
            program(n)
    assert program(3) == 1


def test_a_copy_between_memory_spaces_is_kept():
    text = """func.func @main(%a: memref<4xf32, 1>, %out: memref<4xf32>) {
      %b = memref.alloc() : memref<4xf32>
      memref.copy %a, %b : memref<4xf32, 1> to memref<4xf32>
      memref.copy %b, %out : memref<4xf32> to memref<4xf32>
      return
    }"""
    assert str(after(text, "--bufferkit-pipeline")).count("memref.copy") == 2


@pytest.mark.parametrize("options", [{"plan": "no"}, {"max_extent": "3"}, {"pools": "a:1,a"}])
def test_options_of_the_wrong_type_are_explained(options):
    with pytest.raises(bk.Error, match=r"takes a|named twice"):
        bk.bufferize(bk.parse(""), **options)
