"""Weights in `.safetensors` and `.npz` files, mapped wherever the format allows."""

from __future__ import annotations

import json
import math
import mmap
import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bufferkit.weights.arrays import bytes_of
from bufferkit.weights.dtypes import Array, named_dtype
from bufferkit_passes.errors import Error, SourceLocation

Loaders = dict[str, Callable[[], object]]

_SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_SAFETENSORS_CODES = {name: code for code, name in _SAFETENSORS_DTYPES.items()}
_LARGEST_HEADER = 100_000_000  # the format's own limit
_DAMAGE = (
    AttributeError,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


def _safetensors(data: mmap.mmap) -> Loaders:
    (size,) = struct.unpack_from("<Q", data)
    if size > min(_LARGEST_HEADER, len(data)):
        raise ValueError("it has no valid header")
    header = json.loads(data[8 : 8 + size])

    def load(name: str) -> Array:
        entry = header[name]
        dtype = named_dtype(_SAFETENSORS_DTYPES[entry["dtype"]])
        start, end = entry["data_offsets"]
        count = math.prod(entry["shape"])
        if start < 0 or end - start != count * dtype.itemsize or 8 + size + end > len(data):
            raise ValueError("its data is cut short")
        return np.frombuffer(data, dtype, count, 8 + size + start).reshape(entry["shape"])

    return {name: partial(load, name) for name in header if name != "__metadata__"}


def _npz(data: mmap.mmap, path: Path) -> Loaders:
    def load(member: zipfile.ZipInfo) -> Array:
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            if member.compress_type != zipfile.ZIP_STORED:
                return np.lib.format.read_array(stream)
            if np.lib.format.read_magic(stream) == (1, 0):
                shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
            else:
                shape, by_column, dtype = np.lib.format.read_array_header_2_0(stream)
            name_and_extra = sum(struct.unpack_from("<HH", data, member.header_offset + 26))
            start = member.header_offset + 30 + name_and_extra + stream.tell()
        flat = np.frombuffer(data, dtype, math.prod(shape), start)
        return flat.reshape(shape, order="F" if by_column else "C")

    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    return {member.filename.removesuffix(".npy"): partial(load, member) for member in members}


def open_weights(name: str | os.PathLike[str]) -> Loaders:
    """For each array in the file, a function that gives it. The format is told by the content."""
    path, place = Path(name), SourceLocation(str(name))

    def guarded(load: Callable[[], object], what: str) -> object:
        try:
            return load()
        except _DAMAGE as error:
            raise Error(f"cannot read '{what}': {error}", place) from None

    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        is_zip = data[:4] in (b"PK\x03\x04", b"PK\x05\x06")
        loaders = _npz(data, path) if is_zip else _safetensors(data)
    except OSError as error:
        raise Error(f"cannot read weights: {error.strerror}", place) from None
    except _DAMAGE as error:
        raise Error(f"not a .safetensors or .npz file: {error}", place) from None
    return {key: partial(guarded, load, key) for key, load in loaders.items()}


def write_safetensors(stream: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Write plain arrays straight from their memory, the widest elements first to stay aligned."""
    names = sorted(arrays, key=lambda name: -arrays[name].itemsize)
    header, end = {}, 0
    for name in names:
        array = arrays[name]
        if array.dtype.name not in _SAFETENSORS_CODES:
            raise Error(f"weight '{name}' is {array.dtype.name}, which safetensors cannot hold")
        header[name] = {
            "dtype": _SAFETENSORS_CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": (end, end := end + array.nbytes),
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-(8 + len(text)) % 64)
    stream.write(struct.pack("<Q", len(text)) + text)
    for name in names:
        stream.write(bytes_of(arrays[name]).data)
