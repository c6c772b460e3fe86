"""Tiled and reordered kernels compute what NumPy does, whatever the shape, layout and target."""

import math
import random

import numpy as np
import pytest

import bufferkit as bk
from bufferkit.runtime import compiler
from bufferkit_passes.lowering.kernels.target import Target

MULTIPLY_ADD = """^bb0(%x: ELEMENT, %y: ELEMENT, %z: ELEMENT):
  %p = arith.mulf %x, %y : ELEMENT
  %s = arith.addf %z, %p : ELEMENT
  linalg.yield %s : ELEMENT"""
TARGETS = [Target(64, 32), Target(32, 16), Target(16, 16)]


def buffer_type(array, dynamic):
    """The type of `array`, which may be a strided view, with the `dynamic` axes left open."""
    extents = ["?" if axis in dynamic else n for axis, n in enumerate(array.shape)]
    strides = [stride // array.itemsize for stride in array.strides]
    strides = ["?" if dynamic and stride != 1 else str(stride) for stride in strides]
    shape = "".join(f"{n}x" for n in extents)
    return f"memref<{shape}f{array.itemsize * 8}, strided<[{', '.join(strides)}], offset: ?>>"


def generic(loops, maps, types, body):
    """A function around one `linalg.generic`, whose last operand is its output."""
    names = [f"%m{n}" for n in range(len(types))]
    affine = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(m)})>" for m in maps)
    kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
    parameters = ", ".join(f"{name}: {each}" for name, each in zip(names, types, strict=True))
    return bk.parse(f"""func.func @main({parameters}) {{
        linalg.generic {{indexing_maps = [{affine}], iterator_types = [{kinds}]}}
            ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]})
            {{ {body} }}
        return
    }}""")


def embedded(rng, shape, dtype, margin):
    """Small integers, which sum exactly, as a view with `margin` NaNs around every axis."""
    whole = np.full([n + 2 * margin for n in shape], np.nan, dtype)
    view = whole[(*(slice(margin, margin + n) for n in shape), ...)]
    view[...] = np.random.default_rng(rng.getrandbits(32)).integers(-3, 4, shape)
    return view


def run_contraction(rng, monkeypatch, loops, maps, shapes, reference):
    monkeypatch.setattr(compiler, "host_target", lambda: rng.choice(TARGETS))
    dtype = rng.choice([np.float32, np.float32, np.float64])
    left, right, out = (embedded(rng, shape, dtype, rng.randrange(2)) for shape in shapes)
    is_dynamic = rng.random() < 0.3
    types = [
        buffer_type(array, [n for n in range(array.ndim) if is_dynamic and rng.random() < 0.6])
        for array in (left, right, out)
    ]
    body = MULTIPLY_ADD.replace("ELEMENT", f"f{out.itemsize * 8}")
    expected, margins = out + reference(left, right), np.isnan(out.base).sum()
    bk.compile(generic(loops, maps, types, body), pipeline=False)(left, right, out)
    np.testing.assert_array_equal(out, expected)
    assert np.isnan(out.base).sum() == margins


@pytest.mark.parametrize("seed", range(40))
def test_contraction(seed, monkeypatch):
    rng = random.Random(seed)
    spec = rng.choice(["mk,kn,mn", "mk,nk,mn", "bmk,bkn,bmn", "k,kn,n", "mk,k,m", "mjk,njk,mn"])
    maps = [rng.sample(axes, len(axes)) if rng.random() < 0.3 else axes for axes in spec.split(",")]
    extents = {loop: rng.choice([1, 3, 7, 16, 33, 50]) for loop in "mn"}
    extents |= {"b": 2, "j": 3, "k": rng.choice([1, 5, 64, 300, 1100])}
    formula = "{},{}->{}".format(*map("".join, maps))
    loops = sorted(set(spec) - {","})
    shapes = [[extents[loop] for loop in axes] for axes in maps]
    run_contraction(rng, monkeypatch, loops, maps, shapes, lambda a, b: np.einsum(formula, a, b))


@pytest.mark.parametrize("seed", range(16))
def test_convolution(seed, monkeypatch):
    rng = random.Random(seed)
    stride, dilation, size = rng.choice([1, 1, 2, 3, 5]), rng.choice([1, 2]), rng.choice([1, 3])
    channels, filters = rng.choice([1, 3, 70]), rng.choice([1, 5, 16])
    height, width = rng.choice([1, 4]), rng.choice([7, 16, 37])
    span = (size - 1) * dilation + 1
    depthwise = rng.random() < 0.25

    def reference(image, kernel):
        windows = np.lib.stride_tricks.sliding_window_view(image, (span, span), (2, 3))
        windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
        return np.einsum("nchwyx,cyx->nchw" if depthwise else "nchwyx,fcyx->nfhw", windows, kernel)

    window = [f"h * {stride} + y * {dilation}", f"w * {stride} + x * {dilation}"]
    maps = [["n", "c", *window], "cyx" if depthwise else "fcyx", "nchw" if depthwise else "nfhw"]
    shapes = [
        (2, channels, (height - 1) * stride + span, (width - 1) * stride + span),
        (filters, channels, size, size)[depthwise:],
        (2, channels if depthwise else filters, height, width),
    ]
    run_contraction(rng, monkeypatch, "nchwyx" if depthwise else "nfhwcyx", maps, shapes, reference)


def test_an_order_dependent_reduction_keeps_its_order():
    body = """^bb0(%x: f64, %z: f64):
      %two = arith.constant 2.0 : f64
      %p = arith.mulf %z, %two : f64
      %s = arith.addf %p, %x : f64
      linalg.yield %s : f64"""
    data, out = np.arange(12.0).reshape(3, 4), np.zeros(())
    module = generic("ij", ["ji", ""], ["memref<3x4xf64>", "memref<f64>"], body)
    bk.compile(module, pipeline=False)(data, out)
    assert out == np.polyval(data.T.ravel(), 2)


def test_counters_follow_their_loops_when_these_move():
    body = """^bb0(%x: index, %z: index):
      %i = linalg.index 0 : index
      %j = linalg.index 1 : index
      %u = linalg.index 2 : index
      %p = arith.muli %i, %x : index
      %q = arith.addi %p, %j : index
      %r = arith.addi %q, %u : index
      linalg.yield %r : index"""
    out = np.zeros((3, 1, 5), np.int64)
    module = generic("iju", [["4 - i"], "jui"], ["memref<5xindex>", "memref<3x1x5xindex>"], body)
    bk.compile(module, pipeline=False)([10, 20, 30, 40, 50], out)
    assert out[:, 0].tolist() == [[j, 40 + j, 60 + j, 60 + j, 40 + j] for j in range(3)]


@pytest.mark.parametrize("views", ["subviews", "views", "arguments"])
def test_overlapping_buffers_are_not_taken_for_distinct(views):
    part = "memref<99xi8, strided<[1], offset: ?>>" if views == "subviews" else "memref<99xi8>"
    define = {
        "subviews": f"memref.subview %all[OFFSET] [99] [1] : memref<100xi8> to {part}",
        "views": f"memref.view %all[OFFSET][] : memref<100xi8> to {part}",
    }
    shift = f"linalg.copy ins(%a : {part}) outs(%b : {part})"
    made = define.get(views, define["views"])
    module = bk.parse(f"""
        func.func private @shift(%a: {part}, %b: {part}) {{ {shift}\n return }}
        func.func @main(%all: memref<100xi8>, %i: index, %j: index) {{
          %a = {made.replace("OFFSET", "%i")}
          %b = {made.replace("OFFSET", "%j")}
          {f"call @shift(%a, %b) : ({part}, {part}) -> ()" if views == "arguments" else shift}
          return
        }}""")
    data = np.arange(1, 101, dtype=np.int8)
    bk.compile(module, pipeline=False)(data, 0, 1)
    assert (data == 1).all()


def test_ops_that_share_a_kernel_keep_their_own_assertions():
    def op(name):
        return f"""linalg.generic {{indexing_maps = [#all], iterator_types = ["parallel"]}}
            outs(%{name} : memref<2xi1>) {{
          ^bb0(%x: i1):
            cf.assert %x, "{name}"
            linalg.yield %x : i1
        }}"""

    module = bk.parse(f"""#all = affine_map<(i) -> (i)>
        func.func @main(%a: memref<2xi1>, %b: memref<2xi1>) {{ {op("a")} {op("b")} return }}""")
    with pytest.raises(bk.Error, match="assertion failed: b"):
        bk.compile(module, pipeline=False)([True, True], [True, False])


@pytest.mark.parametrize(
    ("name", "exact"), [("exp", np.exp), ("tanh", np.tanh), ("erf", np.vectorize(math.erf))]
)
def test_expanded_functions_are_accurate_everywhere(name, exact):
    every_kind = np.arange(0, 2**32, 20011, dtype=np.uint32).view(np.float32)
    edges = np.float32([0.0, -0.0, np.inf, -np.inf, 88.72, 88.73, -103.9, -104.1, 0.625, 1, 4])
    x = np.concatenate([every_kind, edges, np.linspace(-6, 6, 50001, dtype=np.float32)])
    body = f"^bb0(%x: f32, %z: f32):\n%y = math.{name} %x : f32\nlinalg.yield %y : f32"
    actual = np.empty_like(x)
    bk.compile(generic("i", ["i", "i"], ["memref<?xf32>"] * 2, body), pipeline=False)(x, actual)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(actual, expected, rtol=3e-7, atol=2e-45)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(x)].all()


@pytest.mark.parametrize("right", ["kn", "nk"])
@pytest.mark.parametrize("empty", "mnk")
def test_a_contraction_over_nothing(right, empty):
    extents = {"m": 3, "n": 20, "k": 70, empty: 0}
    maps = ["mk", right, "mn"]
    arrays = [np.ones([extents[loop] for loop in axes], np.float32) for axes in maps]
    static = ["memref<{}x{}xf32>".format(*array.shape) for array in arrays]
    for types in (static, ["memref<?x?xf32>"] * 3):
        module = generic("mnk", maps, types, MULTIPLY_ADD.replace("ELEMENT", "f32"))
        bk.compile(module, pipeline=False)(*arrays)
        assert (arrays[2] == 1).all()
