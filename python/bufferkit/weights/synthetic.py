"""Seeded stand-ins for absent inputs and weights, scaled so that a deep model stays finite."""

from __future__ import annotations

import math
import zlib

import numpy as np

from bufferkit.weights.arrays import aligned_bytes
from bufferkit.weights.dtypes import Array, DType


def random_array(name: str, shape: tuple[int, ...], dtype: DType, *, weight: bool) -> Array:
    """The same name, shape and dtype always give the same data."""
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    array = aligned_bytes(math.prod(shape) * dtype.itemsize, 64).view(dtype).reshape(shape)
    if dtype.kind in "biu":  # 0 and 1 serve as indices, masks and counts alike.
        array[...] = generator.integers(2, size=shape, dtype=np.uint8)
        return array
    values = array if dtype == np.float32 else np.empty(shape, np.float32)
    generator.random(dtype=np.float32, out=values)
    if weight and len(shape) < 2:  # It may be a variance or a divisor.
        values *= 0.5
        values += 0.5
    else:
        values -= 0.5
        values *= math.sqrt(12 / max(1, math.prod(shape[1:]) if weight else 1))
    array[...] = values
    return array
