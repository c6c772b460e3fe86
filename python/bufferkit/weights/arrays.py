"""Views other libraries' memory as NumPy arrays, and lends memory on behalf of its owner."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from bufferkit.weights.dtypes import Array, named_dtype
from bufferkit_passes.errors import Error

# DLPack's type codes that NumPy refuses, and where the code lies in a `DLTensor`.
_DLPACK_FLOATS = {
    4: "bfloat16",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
}
_DLPACK_UNSIGNED = 1
_DLPACK_CODE_OFFSET = 20
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsUnsigned:
    """A DLPack tensor of small floats, offered as integers of the same width."""

    def __init__(self, tensor: Any) -> None:
        self._capsule = tensor.__dlpack__()
        address = _capsule_pointer(self._capsule, b"dltensor") + _DLPACK_CODE_OFFSET
        code = ctypes.c_uint8.from_address(address)
        self.dtype = named_dtype(_DLPACK_FLOATS[code.value])
        code.value = _DLPACK_UNSIGNED

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule


def _from_dlpack(tensor: Any) -> Array:
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if hasattr(tensor, "resolve_neg"):  # PyTorch defers these, and DLPack cannot say so.
        tensor = tensor.resolve_neg().resolve_conj()
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        try:
            unsigned = _AsUnsigned(tensor)
            return np.from_dlpack(unsigned).view(unsigned.dtype)
        except (BufferError, KeyError, RuntimeError, TypeError):
            raise Error(f"cannot read this {type(tensor).__name__} on the CPU: {error}") from None


def shared_array(source: object) -> Array | None:
    """The memory of an array, a DLPack tensor or a Python buffer; None for anything else."""
    if isinstance(source, np.ndarray | np.generic):
        return np.asarray(source)
    if hasattr(source, "__dlpack__"):
        return _from_dlpack(source)
    if hasattr(source, "__array_interface__"):
        return np.asarray(source)
    try:
        return np.asarray(memoryview(source))  # type: ignore[arg-type]
    except TypeError:
        return None


def as_array(source: object) -> Array:
    array = shared_array(source)
    try:
        return np.asarray(source) if array is None else array
    except ValueError as error:
        raise Error(f"cannot make an array of this {type(source).__name__}: {error}") from None


def address_of(array: Array) -> int:
    # The data pointer follows the object header in NumPy's C ABI; `array.ctypes` is far slower.
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


def is_plain(array: Array, alignment: int = 1) -> bool:
    """Whether compiled code can read `array` as a row-major buffer."""
    flags = array.flags
    aligned = flags.aligned and address_of(array) % alignment == 0
    return flags.c_contiguous and aligned and array.dtype.isnative


def aligned_bytes(size: int, alignment: int) -> Array:
    try:
        raw = np.empty(size + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise Error(f"an array of {size} bytes is too large for this machine") from None
    start = -address_of(raw) % alignment
    return raw[start : start + size]


def plain_copy(array: Array, alignment: int = 64) -> Array:
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    copy = aligned_bytes(array.nbytes, alignment).view(dtype).reshape(array.shape)
    copy[...] = array
    return copy


def bytes_of(array: Array) -> Array:
    """The memory of a plain array, which need not be of a dtype that Python's buffers know."""
    return array.reshape(-1).view(np.uint8)


class Loan:
    """Lends bytes to NumPy. It lives as long as any array made from it, however often sliced."""

    def __init__(self, address: int, size: int, *, writable: bool, owner: object = None) -> None:
        self.owner = owner
        self.__array_interface__: dict[str, Any] = {
            "data": (address, not writable),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }
