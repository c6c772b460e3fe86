"""Proves from the defining ops alone that two buffers share no byte. When in doubt, it says no."""

from __future__ import annotations

from enum import Enum, auto

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.ops import PLANNED

_VIEWS = {
    f"memref.{name}"
    for name in (
        "assume_alignment",
        "cast",
        "collapse_shape",
        "expand_shape",
        "reshape",
        "subview",
        "transpose",
        "view",
    )
}


class _Origin(Enum):
    UNKNOWN = auto()
    ARGUMENT = auto()
    ALLOCATED = auto()
    PLANNED = auto()
    CONSTANT = auto()


class Origins:
    def __init__(self, constant_globals: set[str]) -> None:
        self._constant_globals = constant_globals
        self._known: dict[ir.Value, tuple[_Origin, ir.Value]] = {}

    def _classify(self, value: ir.Value, op: ir.Operation | None) -> _Origin:
        if op is None:
            block = value.owner
            is_entry = block.owner.operation.name == "func.func" and block == block.region.blocks[0]
            return _Origin.ARGUMENT if is_entry else _Origin.UNKNOWN
        if op.name in ("memref.alloc", "memref.alloca"):
            return _Origin.ALLOCATED
        if op.name == "memref.get_global" and op.attributes["name"].value in self._constant_globals:
            return _Origin.CONSTANT
        return _Origin.PLANNED if op.name == "memref.view" else _Origin.UNKNOWN

    def _root(self, value: ir.Value) -> tuple[_Origin, ir.Value]:
        path = []
        while value not in self._known:
            op = defining_op(value)
            if op is None or op.name not in _VIEWS or PLANNED in op.attributes:
                self._known[value] = self._classify(value, op), value
            else:
                path.append(value)
                value = op.operands[0]
        self._known.update(dict.fromkeys(path, self._known[value]))
        return self._known[value]

    def _arena(self, value: ir.Value) -> tuple[_Origin, ir.Value]:
        origin, root = self._root(value)
        while origin is _Origin.PLANNED:
            origin, root = self._root(root.owner.operands[0])
        return origin, root

    def are_disjoint(self, written: ir.Value, other: ir.Value) -> bool:
        """Whether one op may take a write to `written` to leave `other` as it is."""
        (first, first_root), (second, second_root) = self._root(written), self._root(other)
        if first is second is _Origin.PLANNED:
            return first_root != second_root
        (first, first_root), (second, second_root) = self._arena(written), self._arena(other)
        if second is _Origin.CONSTANT:
            return True
        origins = (first, second)
        if first_root == second_root or _Origin.UNKNOWN in origins:
            return False
        return _Origin.ALLOCATED in origins
