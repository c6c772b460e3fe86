"""The pools that a user names, and which of them an allocation may go in."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import error_at
from bufferkit_passes.options import nearest
from bufferkit_passes.units import parse_bytes

CANDIDATES = "bufferkit.pools"
_DEFAULT = "workspace"


@dataclass(frozen=True)
class Pool:
    name: str
    capacity: int | None = None
    space: str = ""  # the memory space, as it is printed


def parse_pools(specifications: tuple[str, ...]) -> list[Pool]:
    """Each is `name[:capacity][@space]`."""
    pools: list[Pool] = []
    for text in specifications:
        if not (found := re.fullmatch(r"([A-Za-z_]\w*)(?::([^@]+))?(?:@(.+))?", text, re.ASCII)):
            raise Error(
                f"cannot read the pool '{text}'; write it as sram, sram:64KiB or sram:64KiB@1"
            )
        name, capacity, space = found.groups()
        if any(pool.name == name for pool in pools):
            raise Error(f"the pool '{name}' is named twice")
        size = parse_bytes(capacity, f"the capacity of '{name}'") if capacity else None
        pools.append(Pool(name, size, "" if space in (None, "0") else space))
    return pools


def space_of(type_: ir.MemRefType) -> str:
    space = type_.memory_space
    return "" if space is None else str(space).removesuffix(" : i64")


def candidates_for(op: ir.Operation, type_: ir.MemRefType, named: list[Pool]) -> list[Pool]:
    """In order of preference. A memory space that no named pool serves gets one of its own."""
    space = space_of(type_)
    suffix = "_" + re.sub(r"\W+", "_", space).strip("_") if space else ""
    fitting = [pool for pool in named if pool.space == space] or [
        Pool(_DEFAULT + suffix, None, space)
    ]
    if CANDIDATES not in op.attributes:
        return fitting
    listed = op.attributes[CANDIDATES]
    if (
        not isinstance(listed, ir.ArrayAttr)
        or not len(listed)
        or not all(isinstance(n, ir.StringAttr) for n in listed)
    ):
        raise error_at(op, f'{CANDIDATES} takes a list of names, as in ["sram", "dram"]')
    by_name = {pool.name: pool for pool in fitting}
    for name in (each.value for each in listed):
        if name not in by_name:
            hint = nearest(name, by_name) or f"; declare it with the option pools={name}"
            raise error_at(op, f"there is no pool '{name}' in this buffer's memory space{hint}")
    return [by_name[each.value] for each in listed]
