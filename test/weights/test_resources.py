"""`dense_resource` and `resource_array`: what goes in comes back, and lives as long as it must."""

import array
import gc
import io
import itertools
import mmap
import subprocess
import sys
import weakref

import ml_dtypes
import numpy as np
import psutil
import pytest

import bufferkit as bk
from bufferkit_passes.bindings import new_context

RAMP = np.arange(6, dtype=np.float32).reshape(2, 3)


def returning(attribute):
    """A module whose function returns `attribute`."""
    tensor = attribute.type
    source = f"""func.func @main() -> {tensor} {{
        %w = arith.constant dense_resource<placeholder> : {tensor}
        return %w : {tensor}
    }}"""
    module = bk.parse(source, context=attribute.context)
    constant_of(module).attributes["value"] = attribute
    return module


def constant_of(module):
    return module.body.operations[0].regions[0].blocks[0].operations[0]


@pytest.fixture
def context():
    return new_context()


@pytest.mark.parametrize(
    ("data", "tensor"),
    [
        (RAMP, "2x3xf32"),
        (np.asfortranarray(RAMP), "2x3xf32"),
        (RAMP.astype(">f8"), "2x3xf64"),
        (RAMP[:, ::-2], "2x2xf32"),
        (RAMP > 2, "2x3xi1"),
        (RAMP.astype(np.int16), "2x3xi16"),
        (RAMP * 1j, "2x3xcomplex<f32>"),
        (RAMP.astype(ml_dtypes.bfloat16), "2x3xbf16"),
        (RAMP.astype(ml_dtypes.float8_e4m3fn), "2x3xf8E4M3FN"),
        (np.float32(2.5), "f32"),
        (np.empty((0, 3), np.float32), "0x3xf32"),
        (array.array("i", [1, 2]), "2xi32"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_data_survives_reading_back_and_compiling(context, data, tensor):
    attribute = bk.dense_resource(data, "w", context=context)
    assert str(attribute.type) == f"tensor<{tensor}>"
    for result in (bk.resource_array(attribute), bk.compile(returning(attribute))()):
        assert result.dtype.name == np.asarray(data).dtype.name
        np.testing.assert_array_equal(result, data)


def test_blobs_are_read_from_text_and_bytecode(context):
    module = returning(bk.dense_resource(RAMP, "w", context=context))
    module.operation.write_bytecode(stream := io.BytesIO())
    for source in (str(module), stream.getvalue()):
        parsed = bk.parse(source)
        np.testing.assert_array_equal(
            bk.resource_array(constant_of(parsed).attributes["value"]), RAMP
        )
        np.testing.assert_array_equal(bk.compile(parsed)(), RAMP)


def test_copy_has_numpys_meanings(context):
    def shares(data, **options):
        attribute = bk.dense_resource(data, context=context, **options)
        return np.shares_memory(bk.resource_array(attribute), data)

    assert shares(RAMP) and shares(RAMP, copy=False)
    assert not shares(RAMP, copy=True) and not shares(RAMP.T)
    for data in (RAMP.T, RAMP.astype(">f4"), [1.0]):
        with pytest.raises(bk.Error, match="allow a copy"):
            shares(data, copy=False)


def test_alignment_and_mutability(context):
    attribute = bk.dense_resource(RAMP.ravel()[1:], alignment=256, context=context)
    assert bk.resource_array(attribute).ctypes.data % 256 == 0
    assert not bk.resource_array(attribute).flags.writeable
    data = RAMP.copy()
    bk.resource_array(bk.dense_resource(data, mutable=True, context=context))[0, 0] = 9
    assert data[0, 0] == 9


def test_plain_bytes_take_the_given_type(context):
    mapped = mmap.mmap(-1, RAMP.nbytes)
    mapped.write(RAMP.tobytes())
    for raw in (RAMP.tobytes(), mapped):
        attribute = bk.dense_resource(raw, "w", "tensor<2x3xf32>", context=context)
        np.testing.assert_array_equal(bk.resource_array(attribute), RAMP)
    assert "w_1" in str(attribute)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (RAMP, {"type": "tensor<2x3xi32>"}, r"float32\[2, 3\], which is not tensor<2x3xi32>"),
        (RAMP, {"type": "tensor<3x2xf32>"}, "which is not tensor<3x2xf32>"),
        (RAMP, {"type": "tensor<?x3xf32>"}, "static shape"),
        (b"abc", {"type": "tensor<f32>"}, "has 3 bytes, but tensor<f32> needs 4"),
        (RAMP, {"alignment": 24}, "power of two"),
        (np.array(["a"]), {}, "no element type"),
    ],
)
def test_mistakes(context, data, options, message):
    with pytest.raises(bk.Error, match=message):
        bk.dense_resource(data, context=context, **options)


def test_a_context_is_needed():
    with pytest.raises(bk.Error, match="needs a context"):
        bk.dense_resource(RAMP)
    with new_context():
        assert str(bk.dense_resource(RAMP).type) == "tensor<2x3xf32>"


def test_memory_lives_exactly_as_long_as_something_reaches_it():
    gc.collect()
    gc.freeze()  # so that the many collections below are quick
    try:
        for order in itertools.permutations(["array", "module", "context", "program", "result"]):
            released = []
            held = {"array": RAMP.copy(), "context": new_context()}
            array_alive = weakref.ref(held["array"])
            attribute = bk.dense_resource(
                held["array"],
                "kept",
                context=held["context"],
                on_release=lambda r=released: r.append(1),
            )
            held["module"] = returning(attribute)
            del attribute
            held["program"] = bk.compile(held["module"], optimize=False)
            held["result"] = held["program"]()
            for name in order:
                del held[name]
                gc.collect()
                reachable = bool(held.keys() & {"module", "context", "program"})
                assert released == ([] if reachable else [1]), order
                assert (("kept", 24) in bk.live_resources()) == reachable
                assert (array_alive() is not None) == (reachable or "array" in held)
                if "program" in held:
                    np.testing.assert_array_equal(held["program"](), RAMP)
                if "result" in held:
                    np.testing.assert_array_equal(held["result"], RAMP)
    finally:
        gc.unfreeze()


def test_a_view_of_the_blob_keeps_it():
    released = []
    attribute = bk.dense_resource(
        RAMP, context=new_context(), on_release=lambda: released.append(1)
    )
    row = bk.resource_array(attribute)[1]
    del attribute
    gc.collect()
    assert not released
    del row
    assert released == [1]


def test_release_fires_once_at_exit():
    script = """if True:
        import numpy as np, bufferkit as bk
        module = bk.parse("!t = tensor<2xf64> func.func @f(%x: !t) -> !t { return %x : !t }")
        announce = lambda: print("released")
        attribute = bk.dense_resource(np.ones(4), context=module.context, on_release=announce)
        program = bk.compile(module)
        result = program([1, 2])
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"released\n", b"")


def test_large_weights_are_never_touched(context):
    bk.compile(returning(bk.dense_resource(RAMP, context=context)))
    before = psutil.Process().memory_info().rss
    program = bk.compile(
        returning(bk.dense_resource(np.zeros(1 << 28, np.float32), context=context))
    )
    assert psutil.Process().memory_info().rss - before < 100 << 20
    assert program.signature.results[0].shape == (1 << 28,)
