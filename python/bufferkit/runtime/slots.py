"""Moves NumPy values into and out of the slots of a call's frame. Nothing here holds any IR."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from bufferkit.runtime.native import free, raw_block
from bufferkit.weights.arrays import Loan, address_of, is_plain, plain_copy, shared_array
from bufferkit.weights.dtypes import Array, describe, dtype_of, holds
from bufferkit.weights.synthetic import random_array
from bufferkit_passes.analysis.sizes import DYNAMIC, has_identity_layout
from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.lowering.abi import WORD
from bufferkit_passes.lowering.entry import slot_words
from bufferkit_passes.lowering.layouts import is_strided


class _Allocation:
    """Frees a result when the last array that views it is dropped."""

    __slots__ = ("__array_interface__", "_raw")
    _free = staticmethod(free)  # Globals may be gone when the last array goes.

    def __init__(self, raw: int, interface: dict[str, Any]) -> None:
        self._raw = raw
        self.__array_interface__ = interface

    def __del__(self) -> None:
        self._free(self._raw)


def _row_major_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _fits(values: Sequence[int], pattern: Sequence[int]) -> bool:
    return all(wanted in (DYNAMIC, value) for value, wanted in zip(values, pattern, strict=True))


class Slot:
    """An argument or a result. `shape` has `DYNAMIC` for an extent that may vary."""

    def __init__(
        self, held: ir.Type, start: int, label: str, shown: str, location: SourceLocation | None
    ) -> None:
        self.label, self.shown, self.location = label, shown, location
        self.is_buffer = isinstance(held, ir.MemRefType)
        self.element = str(held.element_type if self.is_buffer else held)
        try:
            self.dtype = dtype_of(self.element)
        except Error:
            raise self.error(f"has type {shown}, which no NumPy array or scalar can hold") from None
        if self.is_buffer and not is_strided(held):
            raise self.error(f"has type {shown}, whose layout is not strided")
        self.shape: tuple[int, ...] = tuple(held.shape) if self.is_buffer else ()
        self.offset = start * WORD
        self._words = struct.Struct(f"{slot_words(held)}q")
        self._layout: tuple[list[int], int] | None = None
        if self.is_buffer and not has_identity_layout(held):
            self._layout = held.get_strides_and_offset()
        # The shape that was last accepted, and the offset, sizes and strides that describe it.
        self._recent: tuple[object, Sequence[int]] = (None, ())
        is_builtin = self.dtype.isbuiltin == 1
        self._typestr = self.dtype.str if is_builtin else f"u{self.dtype.itemsize}"

    def error(self, problem: str) -> Error:
        return Error(f"{self.label} {problem}", self.location)

    def random(self, dynamic_extent: int) -> Array:
        shape = tuple(dynamic_extent if n == DYNAMIC else n for n in self.shape)
        return random_array(self.label, shape, self.dtype, weight=False)

    def _literal(self, value: object) -> Array:
        """Python's numbers and lists have no dtype, so they take ours if their kind allows."""
        try:
            natural = np.asarray(value)
            kinds = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(self.dtype.kind, "biuf")
            if natural.size == 0 or natural.dtype.kind in kinds:
                return np.array(value, self.dtype)
        except (OverflowError, ValueError) as error:
            raise self.error(f"must be {self.shown}: {error}") from None
        raise self.error(f"must be {self.shown}, but is the {type(value).__name__} {value!r:.40}")

    def checked(self, value: object) -> Array:
        """`value` as an array of the right dtype and shape, in any layout."""
        array = shared_array(value)
        if array is None:
            array = self._literal(value)
        if (
            (array.dtype != self.dtype and not holds(array.dtype, self.element))
            or array.ndim != len(self.shape)
            or not _fits(array.shape, self.shape)
        ):
            raise self.error(f"must be {self.shown}, but is {describe(array)}")
        return array

    def store(self, frame: Any, value: object, *, copy: bool = False) -> Array:
        """Describe `value` in the frame. Returns the array that must outlive the call."""
        shape, fields = self._recent
        if (
            type(value) is np.ndarray
            and value.shape == shape
            and value.dtype is self.dtype
            and value.flags.c_contiguous
            and value.flags.aligned
            and not copy
        ):
            self._words.pack_into(frame, self.offset, 0, address_of(value), *fields)
            return value
        array = self.checked(value)
        if self._layout:
            return self._store_strided(frame, array, copy, *self._layout)
        if copy or not is_plain(array):
            array = plain_copy(array)
        if self.is_buffer:
            fields = (0, *array.shape, *_row_major_strides(array.shape))
            self._words.pack_into(frame, self.offset, 0, address_of(array), *fields)
            self._recent = array.shape, fields
        else:
            frame[self.offset : self.offset + array.itemsize] = array.tobytes()
        return array

    def _store_strided(
        self, frame: Any, array: Array, copy: bool, wanted: list[int], offset: int
    ) -> Array:
        size = array.itemsize
        strides = [stride // size for stride in array.strides]
        usable = array.flags.aligned and array.dtype.isnative and _fits(strides, wanted)
        if copy or not usable or any(stride % size or stride < 0 for stride in array.strides):
            strides, span = list(wanted), 1
            for axis in sorted(range(array.ndim), key=lambda n: (wanted[n] == DYNAMIC, -n)):
                strides[axis] = span if wanted[axis] == DYNAMIC else wanted[axis]
                span += abs(strides[axis]) * max(array.shape[axis] - 1, 0)
            below = sum(
                min(s, 0) * max(n - 1, 0) for s, n in zip(strides, array.shape, strict=True)
            )
            memory, steps = np.empty(span * size, np.uint8), [stride * size for stride in strides]
            laid_out = np.ndarray(array.shape, self.dtype, memory, -below * size, steps)
            laid_out[...] = array
            array = laid_out
        offset = 0 if offset == DYNAMIC else offset
        fields = (0, address_of(array) - offset * size, offset, *array.shape, *strides)
        self._words.pack_into(frame, self.offset, *fields)
        return array

    def allocated(self, frame: Any) -> int:
        """The first word of a buffer's descriptor."""
        return ctypes.c_int64.from_buffer(frame, self.offset).value

    def load_scalar(self, frame: Any) -> Any:
        return np.frombuffer(frame, self.dtype, 1, self.offset)[0]

    def load_buffer(self, frame: Any, block: int | None) -> Array:
        """The buffer as an array that owns the heap `block`, or without one as a copy."""
        _, aligned, offset, *rest = self._words.unpack_from(frame, self.offset)
        dtype, rank = self.dtype, len(self.shape)
        size = dtype.itemsize
        interface = {
            "data": (aligned + offset * size, False),
            "shape": tuple(rest[:rank]),
            "strides": tuple([step * size for step in rest[rank:]]) if self._layout else None,
            "typestr": self._typestr,
            "version": 3,
        }
        if block is None:
            loan = Loan(0, 0, writable=False)
            loan.__array_interface__ = interface
            array = np.array(loan, order="C")
        else:
            array = np.asarray(_Allocation(raw_block(block), interface))
        return array if array.dtype is dtype else array.view(dtype)
