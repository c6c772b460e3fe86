"""Times `bk.compile` and the compiled model, beside upstream's fused recipe with plain loops.

    python benchmarks/runtime.py [MODEL.mlir | FOLDER]... [--no-baseline] [--pytorch]

Times are CPU seconds on one core; a run is the best of several. The baseline takes minutes.
"""

from __future__ import annotations

import argparse
import ctypes
import time
from collections.abc import Callable
from functools import partial

from harness import FUSED, best_of, cpu_seconds, mean, models_in

import bufferkit as bk
from bufferkit.runtime.native import new_engine, support_address
from bufferkit.runtime.prepare import detach_weights, prepare
from bufferkit.runtime.signature import Signature
from bufferkit.weights.arrays import address_of
from bufferkit.weights.gather import gather_weights, resource_uses
from bufferkit_passes.lowering.abi import ENTRY, LOOKUP_PREFIX, WORD
from bufferkit_passes.lowering.entry import add_entry
from bufferkit_passes.upstream import run_passes

PLAIN_LOOPS = (
    "convert-bufferization-to-memref,convert-linalg-to-loops,expand-strided-metadata,lower-affine,"
    "convert-math-to-funcs,convert-scf-to-cf,convert-math-to-llvm,convert-math-to-libm,"
    "finalize-memref-to-llvm,convert-to-llvm,reconcile-unrealized-casts"
)


def timed(job: Callable[[], object]) -> tuple[float, object]:
    started = time.process_time()
    result = job()
    return time.process_time() - started, result


def best_time(job: Callable[[], object]) -> float:
    return best_of(partial(cpu_seconds, job), most=20, budget=1.5)


def compile_baseline(module, weights, inputs) -> Callable[[], object]:
    with module.context, bk.ir.Location.unknown():
        run_passes(module.operation, FUSED)
        prepared = prepare(module, None, weights=weights, entry=None, random_data=False)
        signature, arrays = Signature(prepared), detach_weights(prepared)
        add_entry(prepared.module, prepared.function, prepared.read_only)
        run_passes(prepared.module.operation, PLAIN_LOOPS)
        engine = new_engine(prepared.module, 2)
    addresses = {name: address_of(array) for name, array in arrays.items()}
    addresses["memrefCopy"] = support_address("memrefCopy", check=False)
    for name, address in addresses.items():
        engine.raw_register_runtime(name, ctypes.c_void_p(address))
    address = engine.raw_lookup(ENTRY.removeprefix(LOOKUP_PREFIX))
    frame = ctypes.create_string_buffer(signature.frame_words * WORD)
    held = [
        slot.store(frame, x, copy=True) for slot, x in zip(signature.inputs, inputs, strict=True)
    ]
    function = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(address)
    return lambda: (function(frame), engine, arrays, held)


def pytorch_times() -> dict[str, float]:
    """The same architectures and input shapes as the models of those names."""
    import torch
    import transformers

    torch.set_num_threads(1)
    resnet = transformers.ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    tokens = torch.ones(1, 128, dtype=torch.int64)
    models = {
        "resnet18": (transformers.ResNetForImageClassification(resnet), torch.rand(1, 3, 224, 224)),
        "distilbert": (
            transformers.DistilBertModel(transformers.DistilBertConfig()),
            tokens,
            tokens,
        ),
    }
    with torch.inference_mode():
        return {
            name: best_time(partial(model.eval(), *inputs))
            for name, (model, *inputs) in models.items()
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--pytorch", action="store_true")
    arguments = parser.parse_args()
    eager = pytorch_times() if arguments.pytorch else {}

    print(f"{'model':22}{'compile':>9}{'run':>9}{'upstream compile':>18}{'run':>9}{'PyTorch':>9}")
    compile_gains, run_gains = [], []
    for path in models_in(arguments.models):
        module = bk.load(path)
        weights = gather_weights(resource_uses(module), None, random_data=True)
        compiling, program = timed(partial(bk.compile, module, weights))
        inputs = [slot.random(8) for slot in program.signature.inputs]
        running = best_time(partial(program, *inputs))
        row = f"{path.stem:22}{compiling:9.2f}{running:9.4f}"
        if not arguments.no_baseline:
            slow_compiling, baseline = timed(partial(compile_baseline, module, weights, inputs))
            slow_running = best_time(baseline)
            compile_gains.append(slow_compiling / compiling)
            run_gains.append(slow_running / running)
            row += f"{slow_compiling:18.2f}{slow_running:9.3f}"
        if path.stem in eager:
            row = f"{row:67}{eager[path.stem]:9.4f}"
        print(row, flush=True)
    for what, gains in (("compiles", compile_gains), ("runs", run_gains)):
        if gains:
            typical, least = mean(gains), min(gains)
            print(f"{what} {typical:.1f}x faster in geometric mean, and at least {least:.1f}x")


if __name__ == "__main__":
    main()
