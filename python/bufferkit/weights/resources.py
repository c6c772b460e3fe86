"""Arrays as `DenseResourceElementsAttr`s and back.

Memory given to `dense_resource` lives exactly as long as a context, a compiled program or an array
from `resource_array` can reach it. Nothing here refers to a context, which would keep it forever.
"""

from __future__ import annotations

import math
import mmap
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

import numpy as np

from bufferkit.weights.arrays import (
    Loan,
    address_of,
    as_array,
    bytes_of,
    is_plain,
    plain_copy,
    shared_array,
)
from bufferkit.weights.bytecode import read_blobs
from bufferkit.weights.dtypes import Array, describe, dtype_of, element_of, holds
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.errors import Error
from bufferkit_passes.locations import unescape

# Bytecode that records a larger alignment parses or not depending on where it is loaded.
_LARGEST_RECORDED_ALIGNMENT = 16
_NAME = re.compile(r'dense_resource<(?:"((?:[^"\\]|\\.)*)"|([^>]*))>')


class Resource(NamedTuple):
    """Memory that `dense_resource` was given and still holds."""

    name: str
    nbytes: int


_serial_numbers = count()
_live: dict[int, Resource] = {}
# The very arrays that contexts hold, so that an entry ends with its context.
_held_by_context: weakref.WeakValueDictionary[tuple[int, str], Array] = (
    weakref.WeakValueDictionary()
)


def live_resources() -> list[Resource]:
    """What `dense_resource` still holds, oldest first."""
    return list(_live.copy().values())


def _release(serial: int, on_release: Callable[[], object] | None) -> None:
    del _live[serial]
    if on_release:
        on_release()


def is_resource(attribute: ir.Attribute) -> bool:
    try:
        ir.DenseResourceElementsAttr(attribute)
    except ValueError:
        return False
    return True


def resource_name(attribute: ir.Attribute) -> str:
    found = _NAME.match(str(attribute)) if is_resource(attribute) else None
    if found is None:
        raise Error(f"expected a dense_resource attribute, not {str(attribute)[:60]}")
    return found[2] if found[1] is None else unescape(found[1])


def _tensor_type(given: ir.Type | str, context: ir.Context) -> ir.Type:
    try:
        tensor = ir.Type.parse(given, context) if isinstance(given, str) else given
    except ir.MLIRError:
        raise Error(f"'{given}' is not a type that these bindings know") from None
    if not isinstance(tensor, ir.ShapedType) or not tensor.has_static_shape:
        raise Error(f"a resource needs a type with a static shape, not {tensor}")
    if tensor.context is not context:
        raise Error(f"the type {tensor} belongs to another context")
    return tensor


def _typed(raw: Array, tensor: ir.Type, name: str) -> Array:
    dtype, shape = dtype_of(tensor.element_type), tuple(tensor.shape)
    if raw.size != (needed := math.prod(shape) * dtype.itemsize):
        raise Error(f"resource '{name}' has {raw.size} bytes, but {tensor} needs {needed}")
    return raw.view(dtype).reshape(shape)


def _checked(source: object, array: Array, tensor: ir.Type, name: str) -> Array:
    is_raw = isinstance(source, bytes | bytearray | memoryview | mmap.mmap)
    if is_raw and array.dtype == np.uint8 and array.ndim == 1 and array.flags.c_contiguous:
        return _typed(array, tensor, name)
    if not holds(array.dtype, str(tensor.element_type)) or list(array.shape) != tensor.shape:
        raise Error(f"resource '{name}' is {describe(array)}, which is not {tensor}")
    return array


def dense_resource(
    array: object,
    name: str = "resource",
    type: ir.Type | str | None = None,  # noqa: A002
    *,
    alignment: int | None = None,
    mutable: bool = False,
    copy: bool | None = None,
    on_release: Callable[[], object] | None = None,
    context: ir.Context | None = None,
) -> ir.DenseResourceElementsAttr:
    """An attribute that holds `array`: a NumPy array, a DLPack tensor or any Python buffer.

    `type` is checked if given, and says how to read plain bytes. Memory is shared if it is
    row-major, in native byte order, aligned and, for `mutable`, writable. Otherwise it is copied,
    or with `copy=False` refused; `copy=True` always copies. `name` gets a suffix if it is taken.
    `on_release` is called once, when nothing can reach the attribute's memory any more.
    """
    if context is None:
        context = type.context if isinstance(type, ir.Type) else _current_context()
    if alignment is not None and (alignment < 1 or alignment & (alignment - 1)):
        raise Error(f"alignment must be a power of two, not {alignment}")
    if copy is False and shared_array(array) is None:
        raise Error(f"resource '{name}' has no memory to share; pass an array, or allow a copy")
    data = as_array(array)
    if type is None:
        extents = "".join(f"{extent}x" for extent in data.shape)
        tensor = _tensor_type(f"tensor<{extents}{element_of(data.dtype)}>", context)
    else:
        tensor = _tensor_type(type, context)
        data = _checked(array, data, tensor, name)
    alignment = max(alignment or 1, data.dtype.alignment)
    if copy or not is_plain(data, alignment) or (mutable and not data.flags.writeable):
        if copy is False:
            raise Error(
                f"resource '{name}' cannot share this memory, which must be row-major, in native "
                f"byte order{', writable' * mutable} and aligned to {alignment}; allow a copy"
            )
        data = plain_copy(data, max(alignment, 64))

    if not name or not NEWER_UPSTREAM:  # LLVM 19 prints any name bare, and cannot parse it back.
        name = re.sub(r"^(?![A-Za-z_])|[^\w$.]", "_", name, flags=re.ASCII)
    loan = Loan(address_of(data), data.nbytes, writable=mutable, owner=data)
    held = np.asarray(loan)
    attribute = ir.DenseResourceElementsAttr.get_from_buffer(
        held,
        name,
        tensor,
        alignment=min(alignment, _LARGEST_RECORDED_ALIGNMENT),
        is_mutable=mutable,
        context=context,
    )
    name = resource_name(attribute)
    _held_by_context[id(context), name] = held
    _live[serial := next(_serial_numbers)] = Resource(name, data.nbytes)
    weakref.finalize(loan, _release, serial, on_release)
    return attribute


def _current_context() -> ir.Context:
    try:
        context = ir.Context.current
    except ValueError:
        context = None
    if context is None:
        raise Error("dense_resource needs a context: pass context=, or call it within one")
    return context


def _written_blobs(attributes: list[ir.Attribute]) -> dict[str, memoryview]:
    """The one way to reach blobs that MLIR owns. Mapped from a file, they need not be resident."""
    with attributes[0].context, ir.Location.unknown(), tempfile.TemporaryFile() as file:
        carrier = ir.Module.create()
        carrier.operation.attributes["bufferkit.blobs"] = ir.ArrayAttr.get(attributes)
        carrier.operation.write_bytecode(file)
        file.flush()
        return read_blobs(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))


def resource_bytes(attributes: Iterable[ir.Attribute]) -> dict[str, Array]:
    """The bytes of those resources that have data, by name."""
    found: dict[str, Array] = {}
    foreign = []
    for attribute in attributes:
        name = resource_name(attribute)
        held = _held_by_context.get((id(attribute.context), name))
        if held is None:
            foreign.append(attribute)
        else:
            found[name] = np.asarray(held.base)  # not a view of `held`, which marks the context
    if foreign:
        found |= {name: np.asarray(blob) for name, blob in _written_blobs(foreign).items()}
    return found


def typed_blob(raw: Array, attribute: ir.Attribute) -> Array:
    array = _typed(raw, attribute.type, resource_name(attribute))
    return array if is_plain(array) else plain_copy(array)


def resource_array(attribute: ir.Attribute) -> Array:
    """A resource's data: the memory that `dense_resource` holds, or else a copy.

    It is read-only unless the resource was made `mutable`.
    """
    name = resource_name(attribute)
    raw = resource_bytes([attribute]).get(name)
    if raw is None and 0 in attribute.type.shape:
        raw = bytes_of(np.empty(0))
    if raw is None:
        raise Error(f"resource '{name}' has no data")
    return typed_blob(raw, attribute)
