"""Packs a module's constant globals into pools, and reads them through views.

Inline constants go into the pool "constants", which holds their bytes. Resources go into the pool
"weights", which is left for the loader to fill, so that compiling never copies them: it lists the
globals that it is made of, and these stay in the module to carry the data.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bufferkit_passes import editing
from bufferkit_passes.analysis.sizes import has_identity_layout, static_bytes
from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.planning.arenas import add_global, get_global
from bufferkit_passes.planning.interface import attribute_of
from bufferkit_passes.traversal import all_ops, children

PARTS = "bufferkit.parts"
_CACHE_LINE = 64
_PLAIN_ELEMENTS = {"f16", "f32", "f64", "i8", "i16", "i32", "i64", "index"}


def _pool_for(op: ir.Operation) -> str | None:
    if op.name != "memref.global" or editing.is_public(op) or "constant" not in op.attributes:
        return None
    type_ = op.attributes["type"].value
    if "initial_value" not in op.attributes or type_.memory_space is not None:
        return None
    if not static_bytes(type_) or not has_identity_layout(type_):
        return None
    if not isinstance(op.attributes["initial_value"], ir.DenseElementsAttr):
        return "weights"
    return "constants" if str(type_.element_type) in _PLAIN_ELEMENTS else None


def pack_constants(module: ir.Operation, alignment: int) -> list[dict[str, Any]]:
    """Returns a description of each pool."""
    readers: dict[str, list[ir.Operation]] = {}
    for function in (op for op in children(module) if not op.name.endswith(".module")):
        for op in all_ops(function):
            if op.name == "memref.get_global":
                readers.setdefault(op.attributes["name"].value, []).append(op)
    members: dict[str, list[ir.Operation]] = {}
    for op in children(module):
        if (pool := _pool_for(op)) and op.attributes["sym_name"].value in readers:
            members.setdefault(pool, []).append(op)
    return [_pack(module, pool, parts, readers, alignment) for pool, parts in members.items()]


def _pack(
    module: ir.Operation,
    pool: str,
    parts: list[ir.Operation],
    readers: dict[str, list[ir.Operation]],
    alignment: int,
) -> dict[str, Any]:
    offsets, size, alignment = [], 0, max(alignment, _CACHE_LINE)
    for op in parts:
        own = op.attributes["alignment"].value if "alignment" in op.attributes else 1
        alignment = max(alignment, own)
        offsets.append(-(-size // alignment) * alignment)
        size = offsets[-1] + (static_bytes(op.attributes["type"].value) or 0)
    names = [op.attributes["sym_name"].value for op in parts]
    symbol = editing.unused_name(ir.SymbolTable(module), f"bufferkit_{pool}")
    type_ = ir.MemRefType.get([size], ir.IntegerType.get_signless(8))
    attributes = {"constant": ir.UnitAttr.get(), "alignment": editing.integer(alignment)}
    listed = [{"name": name, "offset": offset} for name, offset in zip(names, offsets, strict=True)]
    if pool == "weights":
        attributes[PARTS] = attribute_of(
            [e | {"name": ir.FlatSymbolRefAttr.get(e["name"])} for e in listed]
        )
    else:
        data = np.zeros(size, np.int8)
        for op, offset in zip(parts, offsets, strict=True):
            raw = np.ascontiguousarray(op.attributes["initial_value"]).reshape(-1).view(np.int8)
            data[offset : offset + raw.size] = raw
        attributes |= {
            "initial_value": ir.DenseElementsAttr.get(data),
            "sym_visibility": attribute_of("private"),
        }
    add_global(parts[0], symbol, type_, attributes)
    for op, name, offset in zip(parts, names, offsets, strict=True):
        for reader in readers[name]:
            builder = Builder(reader, reader.location)
            operands = [get_global(builder, symbol, type_), builder.index(offset)]
            editing.replace(
                reader, [builder.value("memref.view", operands, reader.results[0].type)]
            )
        if pool == "constants":
            op.erase()
    return {
        "name": pool,
        "kind": "constant",
        "symbol": symbol,
        "size": size,
        "alignment": alignment,
        "parts": listed,
    }
