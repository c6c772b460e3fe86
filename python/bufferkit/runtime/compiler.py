"""`bk.compile`: a module at any stage becomes a `Program`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from bufferkit.runtime.native import link, open_libraries
from bufferkit.runtime.prepare import detach_weights, pipeline_with, prepare, require_module
from bufferkit.runtime.program import Code, Program
from bufferkit.runtime.signature import Signature
from bufferkit.runtime.workspace import self_contained
from bufferkit.weights.arrays import address_of
from bufferkit.weights.gather import Weights
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Diagnostic, Error
from bufferkit_passes.lowering.driver import lower
from bufferkit_passes.lowering.entry import add_entry
from bufferkit_passes.lowering.kernels.target import host_target
from bufferkit_passes.lowering.state import thread_state

_RAN_AS_IT_STANDS = Diagnostic(
    "note",
    "the program has frees of its own, so it was checked as it stands; "
    "pipeline=True or --pipeline adds the missing ones",
)


def compile(  # noqa: A001
    module: ir.Module,
    weights: Weights = None,
    entry: str | None = None,
    check: bool = False,
    *,
    pipeline: bool | None = None,
    donate: Iterable[int] = (),
    random_data: bool = False,
    optimize: bool | None = None,
    libraries: Iterable[str | os.PathLike[str]] = (),
    **pipeline_options: Any,
) -> Program:
    """Compile one function of `module`, which is left as it was.

    weights: a dict of arrays, or a .safetensors or .npz file, for resources by name.
    entry: the function; by default `main`, or else the only public one.
    check: raise `Error` on a leak, a bad free, a use after free or an out-of-bounds access.
    pipeline: whether to bufferize, plan and deallocate first. By default yes, except when
        checking a buffer program that has frees, whose faults the pipeline might mend.
    donate: positions of the tensor arguments that the program may overwrite.
    random_data: make up the weights that have no data.
    optimize: by default yes, except when checking a program with only a few small `linalg` ops.
    libraries: shared libraries that define the module's external functions.
    """
    require_module(module)
    if pipeline is False and pipeline_options:
        raise Error(f"'{next(iter(pipeline_options))}' has no effect without the pipeline")
    stages = None if pipeline is False else pipeline_with(pipeline_options, poison=check)
    loaded = open_libraries(libraries)
    with module.context, ir.Location.unknown():
        prepared = prepare(
            module,
            stages,
            weights=weights,
            entry=entry,
            random_data=random_data,
            donate=donate,
            spare_deallocated=check and pipeline is None and not pipeline_options,
        )
        prepared = self_contained(prepared)
        signature = Signature(prepared)
        arrays = detach_weights(prepared)
        has_state = any(
            op.operation.name == "memref.global" and "constant" not in op.attributes
            for op in prepared.module.body.operations
        )
        add_entry(prepared.module, prepared.function, prepared.read_only)
        lowered = lower(prepared.module, target=host_target(), check=check, optimize=optimize)
        thread_state(prepared.module)
        engine, address = link(
            prepared.module,
            {symbol: address_of(array) for symbol, array in arrays.items()},
            loaded,
            optimize=lowered.optimize,
            check=check,
        )
    hint = (_RAN_AS_IT_STANDS,) if stages is not None and not prepared.ran_pipeline else ()
    code = Code(address, lowered.sites, check, has_state, hint, (engine, arrays, loaded))
    return Program(signature, code, prepared.ran_pipeline)
