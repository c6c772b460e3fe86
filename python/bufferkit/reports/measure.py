"""`bk.report`: runs the pipeline on a copy of a module and measures what comes out."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from bufferkit.reports.model import Buffer, Cause, Region, Report, live_bytes
from bufferkit.reports.timeline import Block, Timeline, Use, timeline_of
from bufferkit.runtime.prepare import copy_of, find_entry, pipeline_with, require_module
from bufferkit_passes import editing
from bufferkit_passes.analysis.calls import read_program
from bufferkit_passes.analysis.sizes import DYNAMIC, static_bytes
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import source_location
from bufferkit_passes.passes import Log, working_on
from bufferkit_passes.pipeline import BUFFERIZE, has_tensors
from bufferkit_passes.source_names import line_at, result_name
from bufferkit_passes.traversal import children
from bufferkit_passes.upstream import run_passes, verify

_OP_NAME = re.compile(rb'"?([\w.]+)')


def _written_as(op: ir.Operation) -> str:
    """The op's name in the source, which rewrites may have changed."""
    place = source_location(op.location)
    found = _OP_NAME.match(line_at(op.context, place), place.column - 1) if place else None
    return found[1].decode() if found else op.name


def _place_of(block: Block) -> str:
    return block.name or ("result" if block.kind == "argument" else block.kind)


def _buffers(timeline: Timeline) -> list[Buffer]:
    regions = {block: number for number, block in enumerate(timeline.blocks)}
    seen: Counter[str] = Counter()
    described: dict[tuple[ir.Operation, ir.Operation], tuple[str, str, str | None]] = {}

    def describe(use: Use) -> tuple[str, str, str | None]:
        by_hand = _written_as(use.allocation).startswith(("memref.alloc", "gpu.alloc"))
        op = use.allocation if by_hand and result_name(use.allocation.location) else use.producer
        name = result_name(op.location) or result_name(use.allocation.location) or "buffer"
        place = source_location(op.location)
        return name, _written_as(op), str(place) if place else None

    found = []
    for use in timeline.uses:
        key = use.allocation, use.producer
        name, op, location = described[key] = described.get(key) or describe(use)
        seen[name] += 1
        name += f"({seen[name]})" if seen[name] > 1 else ""
        block = use.block
        offset = None if block.kind in ("heap", "stack") else use.offset
        span = use.size, use.start, use.end
        found.append(
            Buffer(name, op, use.type, *span, _place_of(block), offset, location, regions[block])
        )
    return found


def _global_bytes(module: ir.Operation, timeline: Timeline) -> tuple[int, int]:
    """Of weights, and of the other globals that are not arenas."""
    arenas = {block.name for block in timeline.blocks if block.kind == "global"}
    weights = others = 0
    for op in children(module):
        if op.name == "memref.global" and "initial_value" in op.attributes:
            size, value = (
                static_bytes(op.attributes["type"].value) or 0,
                op.attributes["initial_value"],
            )
            if not isinstance(value, (ir.DenseElementsAttr, ir.UnitAttr)):
                weights += size
            elif op.attributes["sym_name"].value not in arenas:
                others += size
    return weights, others


def _taken(timeline: Timeline) -> Any:
    return live_bytes(((b, b.size + b.padding) for b in timeline.blocks), timeline.length)


def _upstream_curve(module: ir.Module, entry: str, extent: int) -> list[float]:
    """One-shot bufferize alone, with each buffer freed at the end of its block."""
    root = (copy := copy_of(module)).operation
    try:
        if has_tensors(root):
            BUFFERIZE.bufferize(root, Log())
            run_passes(root, "canonicalize")
        timeline = timeline_of(read_program(root), entry, extent, until_block_ends=True)
    except Error:
        return []
    return list(_taken(timeline) + _global_bytes(copy.operation, timeline)[1])


def report(
    module: ir.Module, entry: str | None = None, *, dynamic_extent: int = 8, **options: Any
) -> Report:
    """Where one call's memory goes after the pipeline. It needs no weights.

    `module` may be at any stage and is left as it was. `dynamic_extent` stands for each dynamic
    extent and integer argument of the function. `options` are the pipeline's.
    """
    require_module(module)
    if dynamic_extent < 0:
        raise Error(f"an extent cannot be negative, as {dynamic_extent} is")
    pipeline, log = pipeline_with(options), Log(explain=True)
    with working_on(module.operation):
        verify(module.operation)
        function = find_entry(module, entry)
        name, types = (
            function.attributes["sym_name"].value,
            editing.signature_types(function, "arg"),
        )
        is_dynamic = any(
            DYNAMIC in getattr(type_, "shape", ())
            for type_ in types
            if not isinstance(type_, (ir.UnrankedMemRefType, ir.UnrankedTensorType))
        )
        before = _upstream_curve(module, name, dynamic_extent)
        root = (copy := copy_of(module)).operation
        function = find_entry(copy, name)
        if not editing.is_public(function):
            del function.attributes["sym_visibility"]
        pipeline.apply(root, log)
        timeline = timeline_of(read_program(root), name, dynamic_extent)
        weights, others = _global_bytes(root, timeline)
        buffers = _buffers(timeline)
    needed = live_bytes(((use, use.size) for use in timeline.uses), timeline.length)
    causes = (Cause(r.kind, r.message, r.location and str(r.location)) for r in log.remarks)
    return Report(
        function=name,
        footprint_bytes=int(_taken(timeline).max()) + others,
        lower_bound_bytes=int(needed.max()) + others,
        upstream_default_bytes=int(max(before)) if before else None,
        weights_bytes=weights,
        globals_bytes=others,
        exact=timeline.exact,
        dynamic_extent=dynamic_extent if is_dynamic else None,
        steps=timeline.length,
        peak_step=int(needed.argmax()),
        regions=tuple(Region(_place_of(b), b.size, b.start, b.end) for b in timeline.blocks),
        buffers=tuple(buffers),
        causes=tuple(causes),
        upstream_curve=tuple(before),
    )
