"""What is known about the IR's tensor types and integers, each worked out once.

Exporters compute dynamic shapes with long runs of `arith` ops. Folding those into extents shows
which shapes are equal, without ever assuming so.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import NamedTuple

from bufferkit_passes.analysis.sizes import DYNAMIC, element_bytes
from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.tensor.extents import (
    Extent,
    Shape,
    never_negative,
    plus,
    quotient,
    times,
    unknown,
)
from bufferkit_passes.tensor.values import Element, Scalar
from bufferkit_passes.traversal import Nested, run_nested

EQUAL, _LESS, _AT_LEAST = 0, 2, 5  # predicates of arith.cmpi
_ARITHMETIC: dict[str, Callable[[Extent, Extent], Extent | None]] = {
    "arith.addi": plus,
    "arith.subi": lambda left, right: plus(left, times(right, -1)),
    "arith.muli": times,
    "arith.divsi": quotient,
    "arith.floordivsi": quotient,
    "arith.ceildivsi": quotient,
}
_AFFINE = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.FloorDiv: "floordivsi"}
_LONGEST_AFFINE_MAP = 300


class NotUnderstood(Exception):
    """The op stays as it is, and ends the run of ops that is being read."""


class TypeFacts(NamedTuple):
    text: str
    element: Element | None  # None for what is neither a plain tensor nor a scalar
    shape: tuple[int, ...] | None = None  # of a tensor


class Facts:
    def __init__(self, mention: Callable[[ir.Value], None]) -> None:
        self.mention = mention  # called on each tensor whose extents new ops may ask for
        self.types: dict[ir.Type, TypeFacts] = {}
        self.shapes: dict[ir.Value, Shape] = {}
        self.extents: dict[ir.Value, Extent] = {}
        self.scalars: dict[ir.Value, Scalar] = {}

    def type_of(self, value: ir.Value) -> TypeFacts:
        type_ = value.type
        if (facts := self.types.get(type_)) is None:
            is_tensor = isinstance(type_, ir.RankedTensorType) and type_.encoding is None
            shape = tuple(type_.shape) if is_tensor else None
            scalar = type_.element_type if is_tensor else type_
            width = None if isinstance(scalar, ir.VectorType) else element_bytes(scalar)
            element = Element(str(scalar), width) if width and 0 not in (shape or ()) else None
            facts = self.types[type_] = TypeFacts(str(type_), element, shape)
        return facts

    def tensor_type(self, value: ir.Value) -> tuple[tuple[int, ...], Element]:
        _, element, shape = self.type_of(value)
        if element is None or shape is None:
            raise NotUnderstood
        return shape, element

    def shape_of(self, tensor: ir.Value) -> Shape:
        if (shape := self.shapes.get(tensor)) is None:
            shape = static = self.tensor_type(tensor)[0]
            if DYNAMIC in static:
                self.mention(tensor)
                shape = tuple(
                    unknown("axis", tensor, axis) if size == DYNAMIC else size
                    for axis, size in enumerate(static)
                )
            self.shapes[tensor] = shape
        return shape

    def declared_shape(self, tensor: ir.Value) -> Shape:
        """Its shape, dynamic exactly where its type is."""
        static = self.tensor_type(tensor)[0]
        if DYNAMIC not in static:
            return static
        return tuple(
            size
            if size != DYNAMIC
            else (unknown("axis", tensor, axis) if isinstance(known, int) else known)
            for axis, (size, known) in enumerate(zip(static, self.shape_of(tensor), strict=True))
        )

    def scalar(self, value: ir.Value) -> Scalar:
        if (found := self.scalars.get(value)) is None:
            _, element, shape = self.type_of(value)
            if element is None or shape is not None:
                raise NotUnderstood
            op = defining_op(value)
            constant = op.attributes["value"] if op and op.name == "arith.constant" else None
            found = self.scalars[value] = Scalar(value, element, is_zero(constant))
        return found

    def extent(self, value: ir.Value) -> Extent:
        found = self.extents.get(value)
        return run_nested(self._fold(value)) if found is None else found

    def mixed(self, static: ir.Attribute, dynamic: list[ir.Value]) -> Shape:
        """The extents in an array attribute, with each gap filled from the front of `dynamic`."""
        return self.filled(tuple(ir.DenseI64ArrayAttr(static)), dynamic)

    def filled(self, static: tuple[int, ...], dynamic: list[ir.Value]) -> Shape:
        if DYNAMIC not in static:
            return static
        return tuple(self.extent(dynamic.pop(0)) if n == DYNAMIC else n for n in static)

    def _fold(self, value: ir.Value) -> Nested[Extent]:
        if (known := self.extents.get(value)) is not None:
            return known
        op = defining_op(value)
        found: Extent | None = None
        type_ = self.type_of(value).text
        name = op.name if op and type_ in ("index", "i64", "i1") else ""
        operands = list(op.operands) if op and name else []
        if op and name == "arith.constant":
            found = int(op.attributes["value"].value)
        elif op and name == "arith.cmpi":
            left, right = (yield self._fold(operands[0])), (yield self._fold(operands[1]))
            found = _compared(op.attributes["predicate"].value, left, right)
        elif name == "arith.select":
            if isinstance(condition := (yield self._fold(operands[0])), int):
                found = yield self._fold(operands[1 if condition else 2])
        elif name == "arith.index_cast" and self.type_of(operands[0]).text in ("index", "i64"):
            found = None if type_ == "i1" else (yield self._fold(operands[0]))
        elif name in _ARITHMETIC and type_ != "i1":
            left, right = (yield self._fold(operands[0])), (yield self._fold(operands[1]))
            found = _ARITHMETIC[name](left, right)
        elif op and name == "affine.apply":
            extents = []
            for operand in operands:
                extents.append((yield self._fold(operand)))
            found = _applied(str(op.attributes["map"]), extents)
        elif name == "tensor.dim" and self.type_of(operands[0]).element:
            axis, shape = (yield self._fold(operands[1])), self.shape_of(operands[0])
            found = shape[axis] if isinstance(axis, int) and 0 <= axis < len(shape) else None
        factor = found if found is None or isinstance(found, int) else found.factor
        if found is None or factor is None or abs(factor) >= 1 << 62:  # It might have wrapped.
            found = unknown("scalar", value, type_)
        self.extents[value] = found
        return found


def _applied(map_text: str, operands: list[Extent]) -> Extent | None:
    """The result of an affine map that only adds, multiplies and divides exactly."""
    names, _, expression = map_text.removesuffix(">").partition(" -> ")
    if len(expression) > _LONGEST_AFFINE_MAP or "mod" in expression:
        return None
    given = dict(zip(re.findall(r"[ds]\d+", names), operands, strict=True))

    def value_of(node: ast.expr) -> Extent | None:
        match node:
            case ast.Name(name):
                return given[name]
            case ast.Constant(int(number)):
                return number
            case ast.BinOp(left, operator, right) if type(operator) in _AFFINE:
                a, b = value_of(left), value_of(right)
                combine = _ARITHMETIC[f"arith.{_AFFINE[type(operator)]}"]
                return None if a is None or b is None else combine(a, b)
        return None

    return value_of(ast.parse(re.sub("(floor|ceil)div", "//", expression), mode="eval").body)


def _compared(predicate: int, left: Extent, right: Extent) -> int | None:
    if right == 0 and never_negative(left) and predicate in (_LESS, _AT_LEAST):
        return int(predicate == _AT_LEAST)
    both_numbers = isinstance(left, int) and isinstance(right, int)
    return int(left == right) if predicate == EQUAL and (both_numbers or left == right) else None


def is_zero(attribute: ir.Attribute | None) -> bool:
    return isinstance(attribute, ir.FloatAttr | ir.IntegerAttr) and attribute.value == 0
