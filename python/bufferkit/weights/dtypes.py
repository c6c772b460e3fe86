"""NumPy's dtypes and MLIR's element types, each in terms of the other."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bufferkit_passes.errors import Error

Array = NDArray[Any]
DType = np.dtype[Any]

_NUMPY_NAMES = {
    "i1": "bool",
    **{f"{sign}i{bits}": f"int{bits}" for sign in ("", "s") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "index": "int64",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    "bf16": "bfloat16",
    **{
        f"f8{kind}": f"float8_{kind.lower()}"
        for kind in "E3M4 E4M3 E4M3B11FNUZ E4M3FN E4M3FNUZ E5M2 E5M2FNUZ E8M0FNU".split()  # noqa: SIM905
    },
}
_ELEMENT_NAMES = {name: element for element, name in reversed(_NUMPY_NAMES.items())}


def named_dtype(name: str) -> DType:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # slow to load, and seldom needed

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def dtype_of(element: object) -> DType:
    """The dtype that holds an element type, given as a type or as its text."""
    if str(element) not in _NUMPY_NAMES:
        raise Error(f"NumPy has no dtype for elements of type {element}")
    return named_dtype(_NUMPY_NAMES[str(element)])


def element_of(dtype: DType) -> str:
    if dtype.name not in _ELEMENT_NAMES:
        raise Error(f"MLIR has no element type for the dtype {dtype}")
    return _ELEMENT_NAMES[dtype.name]


def holds(dtype: DType, element: str) -> bool:
    """Whether `dtype`, in either byte order, is right for `element`. Signless takes both signs."""
    wanted = _NUMPY_NAMES.get(element)
    return dtype.name == wanted or (element.startswith("i") and dtype.name == f"u{wanted}")


def describe(array: Array) -> str:
    return f"{array.dtype.name}{list(array.shape)}"
