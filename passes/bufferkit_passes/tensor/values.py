"""The values of a tensor graph. Only a `Result` or an `Outside` has memory of its own.

Axes of extent 1 are dropped everywhere, so most reshapes vanish. Views and splats are made anew
for each use when the graph is written, so no two ops ever share a destination.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from bufferkit_passes.tensor.extents import Extent, Shape, plus, product, volume, without_units

if TYPE_CHECKING:
    from bufferkit_passes.bindings import ir
    from bufferkit_passes.tensor.graph import Node


class Element(NamedTuple):
    text: str
    nbytes: int


INDEX = Element("index", 8)


class Value:
    __slots__ = ("base", "element", "nbytes", "shape")

    def __init__(self, shape: Shape, element: Element) -> None:
        self.shape, self.element = shape, element
        self.nbytes = volume(shape) * element.nbytes
        self.base: Value = self  # whose memory this is a view of


class Scalar(Value):
    """A value of the IR, a constant in MLIR's syntax, or an extent."""

    __slots__ = ("is_zero", "source")

    def __init__(self, source: ir.Value | str | Extent, element: Element, is_zero: bool = False):
        super().__init__((), element)
        self.source, self.is_zero = source, is_zero


class Iota(Value):
    """`start + i` at each index `i`. Reading it stands for `linalg.index`."""

    __slots__ = ("start",)

    def __init__(self, start: Extent = 0) -> None:
        super().__init__((), INDEX)
        self.start = start


class Splat(Value):
    """One scalar everywhere or, without one, `tensor.empty`."""

    __slots__ = ("scalar",)

    def __init__(self, shape: Shape, element: Element, scalar: Scalar | None) -> None:
        super().__init__(shape, element)
        self.scalar = scalar


class Outside(Value):
    """A tensor of the IR, with its unit axes. If `dies`, the graph's last read frees it."""

    __slots__ = ("dies", "source")

    def __init__(self, source: ir.Value, shape: Shape, element: Element) -> None:
        super().__init__(shape, element)
        self.source, self.dies = source, False


class Carried(Value):
    """The partial result that a loop over a reduction hands from one piece to the next."""

    __slots__ = ()


class Result(Value):
    __slots__ = ("node",)
    node: Node


class View(Value):
    __slots__ = ("source",)

    def __init__(self, source: Value, shape: Shape) -> None:
        super().__init__(shape, source.element)
        self.source: Value = source
        self.base = source.base

    def of(self, source: Value) -> Value:
        """The same view of another value."""
        raise NotImplementedError


class Reshape(View):
    __slots__ = ()

    def of(self, source: Value) -> Value:
        return reshaped(source, self.shape)


class Box(NamedTuple):
    """A rectangular part of a tensor, with an entry for each of that tensor's axes."""

    offsets: Shape
    sizes: Shape

    @classmethod
    def along(cls, shape: Shape, axis: int, start: Extent, size: Extent) -> Box:
        return cls(with_entry((0,) * len(shape), axis, start), with_entry(shape, axis, size))

    def kept_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.sizes) if size != 1]

    def narrowed(self, inner: Box) -> Box:
        """`inner`, a part of this box, as a part of the whole."""
        offsets, sizes = list(self.offsets), list(self.sizes)
        for axis, offset, size in zip(self.kept_axes(), *inner, strict=True):
            offsets[axis], sizes[axis] = plus(offsets[axis], offset), size
        return Box(tuple(offsets), tuple(sizes))


class Slice(View):
    __slots__ = ("box", "strides")

    def __init__(self, source: Value, box: Box, strides: Shape | None) -> None:
        super().__init__(source, without_units(box.sizes))
        self.box, self.strides = box, strides

    def of(self, source: Value) -> Value:
        return sliced(source, self.box, self.strides)

    def is_whole_along(self, axis: int) -> bool:
        whole = self.box.offsets[axis] == 0 and self.box.sizes[axis] == self.source.shape[axis]
        return whole and (self.strides is None or self.strides[axis] == 1)


def with_entry(shape: Shape, axis: int, extent: Extent) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def reshaped(value: Value, shape: Shape) -> Value:
    if isinstance(value, Reshape):
        value = value.source
    if value.shape == shape:
        return value
    if isinstance(value, Splat):
        return Splat(shape, value.element, value.scalar)
    return Reshape(value, shape)


def sliced(value: Value, box: Box, strides: Shape | None = None) -> Value:
    if isinstance(value, Splat):
        return Splat(without_units(box.sizes), value.element, value.scalar)
    if strides is not None and any(stride != 1 for stride in strides):
        return Slice(value, box, strides)
    if box.sizes == value.shape and not any(box.offsets):
        return value
    if isinstance(value, Slice) and value.strides is None:
        return Slice(value.source, value.box.narrowed(box), None)
    return Slice(value, box, None)


def sliced_along(value: Value, axis: int, start: Extent, size: Extent) -> Value:
    return sliced(value, Box.along(value.shape, axis, start, size))


def views_of(value: Value) -> list[View]:
    """The views that lead from `value.base` to `value`."""
    views = []
    while isinstance(value, View):
        views.append(value)
        value = value.source
    return views[::-1]


def is_whole(value: Value) -> bool:
    return value is value.base or (isinstance(value, Reshape) and value.source is value.base)


def source_axis(view: View, axis: int) -> int | None:
    """The axis of the source whose equal parts are the equal parts of `view` along `axis`."""
    if isinstance(view, Slice):
        axis = view.box.kept_axes()[axis]
        return axis if view.is_whole_along(axis) else None
    outer, shape = product(view.shape[:axis]), view.source.shape
    return next((a for a, n in enumerate(shape) if n != 1 and product(shape[:a]) == outer), None)
