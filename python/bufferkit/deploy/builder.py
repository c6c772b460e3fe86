"""`bk.build`: from a module at any stage to the files that a C program needs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bufferkit.deploy.header import header_text
from bufferkit.deploy.interface import c_identifier, interface_of
from bufferkit.deploy.linking import object_file, read_weights_at, target_for
from bufferkit.files import replaced_on_success
from bufferkit.runtime.prepare import (
    Prepared,
    detach_weights,
    pipeline_with,
    prepare,
    require_module,
)
from bufferkit.weights.arrays import bytes_of
from bufferkit.weights.dtypes import Array
from bufferkit.weights.gather import Weights
from bufferkit.weights.moving import text_without_blobs
from bufferkit.weights.resources import is_resource, resource_name
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.locations import error_at
from bufferkit_passes.lowering.abi import ALIGNMENT
from bufferkit_passes.lowering.driver import lower
from bufferkit_passes.lowering.entry import add_entry
from bufferkit_passes.lowering.state import thread_state
from bufferkit_passes.planning.interface import PLAN


class Built(NamedTuple):
    """The files that were written. `weights` is None when they are embedded."""

    object: Path
    header: Path
    weights: Path | None


def _inline_mutable_weights(prepared: Prepared) -> None:
    """A global that the program writes cannot lie among the weights, which are read-only."""
    for op in prepared.module.body.operations:
        attributes = op.attributes
        if (
            "constant" not in attributes
            and "initial_value" in attributes
            and is_resource(value := attributes["initial_value"])
        ):
            array = prepared.weights[resource_name(value)]
            literal = (
                f'"0x{array.tobytes().hex()}"'
                if array.dtype != bool
                else str(array.reshape(value.type.shape).tolist()).lower()
            )
            attributes["initial_value"] = ir.Attribute.parse(f"dense<{literal}> : {value.type}")


def _laid_out(arrays: Mapping[str, Array]) -> tuple[dict[str, int], Array]:
    """The offset of each array in one aligned block, and the block."""
    placed: dict[int, int] = {}
    size = 0
    for array in arrays.values():
        if id(array) not in placed:
            placed[id(array)] = size
            size += array.nbytes + -array.nbytes % ALIGNMENT
    block = np.zeros(size, np.uint8)
    for array in arrays.values():
        block[placed[id(array)] :][: array.nbytes] = bytes_of(array)
    return {symbol: placed[id(array)] for symbol, array in arrays.items()}, block


def build(
    module: ir.Module,
    directory: str | os.PathLike[str],
    name: str = "model",
    *,
    weights: Weights = None,
    entry: str | None = None,
    random_data: bool = False,
    map_weights: bool = False,
    cpu: str = "baseline",
    **pipeline_options: Any,
) -> Built:
    """Write `NAME.o`, `NAME.h` and, with `map_weights`, `NAME.weights`. `module` is left as it was.

    `name` also begins every C name. `cpu` is "baseline", "native" or a level such as "x86-64-v3".
    The other arguments are those of `compile`.
    """
    require_module(module)
    if name != c_identifier(name):
        raise Error(f"'{name}' cannot begin a C name; try '{c_identifier(name)}'")
    attributes = module.operation.attributes
    if PLAN in attributes and attributes[PLAN]["workspace"].value == "call":
        raise error_at(
            module.operation,
            "this module is already planned to call malloc; build it from its source, "
            'or plan it with "workspace=argument out-params"',
        )
    target = target_for(cpu)
    planned = {"workspace": "argument", "out_params": True}
    stages = pipeline_with(
        pipeline_options, **planned if pipeline_options.get("plan", True) else {}
    )
    with module.context, ir.Location.unknown():
        prepared = prepare(module, stages, weights=weights, entry=entry, random_data=random_data)
        interface = interface_of(prepared, name)
        _inline_mutable_weights(prepared)
        offsets, block = _laid_out(detach_weights(prepared))
        interface.weights_bytes, interface.maps_weights = block.size, map_weights
        has_bf16 = "bf16" in text_without_blobs(prepared.module, large_elements_limit=1)
        add_entry(prepared.module, prepared.function, prepared.read_only)
        lowered = lower(prepared.module, target=target)
        read_weights_at(prepared.module, offsets)
        thread_state(prepared.module)
    code = object_file(
        prepared.module, interface, None if map_weights else block, cpu, has_bf16=has_bf16
    )

    folder = Path(directory)
    built = Built(
        folder / f"{name}.o",
        folder / f"{name}.h",
        folder / f"{name}.weights" if map_weights else None,
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(
            f"cannot make this folder: {error.strerror}", SourceLocation(str(folder))
        ) from None
    contents: tuple[Any, ...] = (code, header_text(interface, lowered.sites).encode(), block.data)
    with ExitStack() as files:  # None is replaced until all are written.
        for path, content in zip(built, contents, strict=True):
            if path:
                stream = files.enter_context(replaced_on_success(path))
                stream.write(content)
                stream.flush()
    return built
