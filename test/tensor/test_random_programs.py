"""The rewrites keep the values of random programs, and leak nothing.

`python -m tensor.test_random_programs FIRST LAST`, in `test/`, tries a range of seeds.
"""

import dataclasses
import random
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import bufferkit as bk
from bufferkit_passes import tensor
from bufferkit_passes.passes import Log
from bufferkit_passes.tensor import cuts
from generators.linalg_programs import linalg_programs, random_program


def eager(kind):
    """The pass, taking on tensors of any size."""
    names = [field.name for field in dataclasses.fields(kind)]
    return kind(smallest=0) if "smallest" in names else kind()


def rewritten(program, kinds, log):
    module = bk.parse(program.text)
    with mock.patch.multiple(cuts, _LEAST_REUSE=1, _LEAST_ROW=1):
        for kind in kinds:
            eager(kind)(module, log)
    assert module.operation.verify()
    assert not any("unchanged" in what for _, what in log.statistics)
    return module


def check(program, module, **options):
    results = bk.compile(module, check=True, optimize=False, **options)(*program.inputs)
    results = results if isinstance(results, tuple) else (results,)
    for result, expected in zip(results, program.expected, strict=True):
        np.testing.assert_array_equal(result, expected, err_msg=program.text)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(linalg_programs())
def test_all_rewrites_together(program):
    check(program, rewritten(program, [tensor.LowerPeak], Log()), plan=False)


def check_first_rewritten(kinds, counter, count):
    """Run the first few programs on which a rewrite does something."""
    for seed in range(2000):
        program, log = random_program(random.Random(seed)), Log()
        module = rewritten(program, kinds, log)
        if log.statistics[counter]:
            check(program, module, lower_peak=False)
            if not (count := count - 1):
                return
    pytest.fail("the generator hardly exercises this rewrite")


@pytest.mark.parametrize("kind", tensor.PASSES[1:], ids=lambda kind: kind.name)
def test_each_rewrite_alone(kind):
    check_first_rewritten(
        [kind], (kind.name, "loops" if kind is tensor.TileAtPeak else "rewrites"), 4
    )


def test_stripes():
    check_first_rewritten([tensor.LowerPeak], ("tile-at-peak", "striped chains"), 8)


def test_an_operand_that_only_an_unused_result_needs():
    module = bk.parse("""
    !row = tensor<4xf32>
    #same = affine_map<(i) -> (i)>
    func.func @main(%x: !row) -> !row {
      %e = tensor.empty() : !row
      %a = linalg.add ins(%x, %x : !row, !row) outs(%e : !row) -> !row
      %r:2 = linalg.generic {indexing_maps = [#same, #same, #same, #same],
          iterator_types = ["parallel"]} ins(%x, %a : !row, !row) outs(%e, %e : !row, !row) {
      ^bb0(%p: f32, %q: f32, %o: f32, %u: f32):
        %n = arith.negf %p : f32
        linalg.yield %n, %q : f32, f32
      } -> (!row, !row)
      return %r#0 : !row
    }""")
    assert bk.compile(module, check=True)(np.ones(4, np.float32)).tolist() == [-1] * 4


if __name__ == "__main__":
    log = Log()
    for seed in range(*map(int, sys.argv[1:])):
        draw = random.Random(seed)
        program = random_program(draw)
        kinds = draw.sample(tensor.PASSES[1:], 3) if seed % 5 == 4 else [tensor.LowerPeak]
        try:
            check(program, rewritten(program, kinds, log), plan=seed % 2 == 0)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    for (name, what), count in sorted(log.statistics.items()):
        print(f"{count:7} {name}: {what}")
