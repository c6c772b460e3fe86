"""Traces the extents of buffers back to polynomials of values that come earlier.

Whatever cannot be traced becomes a leaf, so the result is always exact.
"""

from __future__ import annotations

import math

from bufferkit_passes import editing
from bufferkit_passes.analysis.aliases import returned_arguments
from bufferkit_passes.analysis.flow import Flow, Variable
from bufferkit_passes.analysis.sizes import DYNAMIC
from bufferkit_passes.bindings import affine_parts, defining_op, ir
from bufferkit_passes.locations import error_at
from bufferkit_passes.planning.polynomials import Algebra, Atom, Interval, Polynomial, leaves_under
from bufferkit_passes.traversal import Nested, is_within, run_nested

MAX_SHAPE = "bufferkit.max_shape"
MAX_VALUE = "bufferkit.max_value"
_Key = tuple[ir.Value, int | None]  # a number, or an extent of a buffer
_MOST_TERMS, _HIGHEST_DEGREE = 24, 6  # beyond which tracing costs more than it can tell
_SAME_EXTENTS = ("memref.cast", "memref.assume_alignment", "bufferization.clone")


def declared_bounds(function: ir.Operation, max_extent: int) -> dict[_Key, int]:
    """The limits on a function's integer arguments and dynamic extents that the user promises."""
    bounds: dict[_Key, int] = {}
    tables = editing.signature_attributes(function, "arg")
    for argument, table in zip(function.regions[0].blocks[0].arguments, tables, strict=True):
        shape = argument.type.shape if isinstance(argument.type, ir.MemRefType) else []
        limits, scalar = table.get(MAX_SHAPE), table.get(MAX_VALUE)
        if limits is not None and not (
            isinstance(limits, ir.DenseI64ArrayAttr)
            and len(limits) == len(shape)
            and min(limits, default=0) >= 0
        ):
            raise error_at(function, f"{MAX_SHAPE} takes a limit per axis, as in array<i64: 8, 3>")
        if scalar is not None:
            if not isinstance(scalar, ir.IntegerAttr) or not _is_integer(argument.type):
                raise error_at(function, f"{MAX_VALUE} takes a number, on an integer argument")
            bounds[argument, None] = scalar.value
        for axis, size in enumerate(shape):
            if size == DYNAMIC and (limits is not None or max_extent):
                bounds[argument, axis] = max_extent if limits is None else limits[axis]
    return bounds


def _is_integer(type_: ir.Type) -> bool:
    return isinstance(type_, (ir.IndexType, ir.IntegerType))


def _is_wide(type_: ir.Type) -> bool:
    """Narrower arithmetic may wrap, which polynomials do not."""
    return isinstance(type_, ir.IndexType) or (
        isinstance(type_, ir.IntegerType) and type_.width == 64
    )


class Extents:
    def __init__(self, flow: Flow, bounds: dict[_Key, int] | None = None) -> None:
        self.flow = flow
        self.algebra = Algebra()
        self.arguments = set(flow.op.regions[0].blocks[0].arguments)
        self._bounds = bounds or {}
        self._known: dict[_Key, Polynomial] = {}
        self._calls = {s.op: s.call for s, _ in flow.steps if s.call and s.call.results}

    def is_argument(self, leaf: Atom) -> bool:
        return leaf.value in self.arguments

    def of(self, buffer: ir.Value) -> list[Polynomial]:
        """The dynamic extents of a ranked buffer."""
        axes = [axis for axis, size in enumerate(buffer.type.shape) if size == DYNAMIC]
        return [run_nested(self._trace(buffer, axis)) for axis in axes]

    def number(self, value: ir.Value) -> Polynomial:
        return run_nested(self._trace(value))

    def _leaf(
        self, value: ir.Value, axis: int | None, limit: Polynomial | None = None
    ) -> Polynomial:
        low = -math.inf if axis is None else 0
        return self.algebra.leaf(
            value, axis, Interval(low, self._bounds.get((value, axis), math.inf)), limit
        )

    def _trace(self, value: ir.Value, axis: int | None = None) -> Nested[Polynomial]:
        if (value, axis) not in self._known:
            found = yield (self._number(value) if axis is None else self._extent(value, axis))
            if (
                found is None
                or len(found.terms) > _MOST_TERMS
                or any(
                    len(monomial) > _HIGHEST_DEGREE or abs(c) >= 2**62
                    for monomial, c in found.terms
                )
            ):
                found = self._leaf(value, axis)
            self._known[value, axis] = found
        return self._known[value, axis]

    def _trace_all(self, values: list[ir.Value]) -> Nested[list[Polynomial]]:
        found = []
        for value in values:
            found.append((yield self._trace(value)))
        return found

    def _number(self, value: ir.Value) -> Nested[Polynomial | None]:
        op, algebra = defining_op(value), self.algebra
        if op is None:
            return (yield self._induction_variable(value))
        dialect, _, name = op.name.partition(".")
        if op.name in ("arith.constant", "index.constant"):
            return Polynomial.of(op.attributes["value"].value)
        if op.name == "memref.dim":
            axis = (yield self._trace(op.operands[1])).constant
            ranked = isinstance(op.operands[0].type, ir.MemRefType)
            in_range = ranked and axis is not None and 0 <= axis < op.operands[0].type.rank
            return (yield self._trace(op.operands[0], axis)) if in_range else None
        if op.name in ("affine.apply", "affine.min", "affine.max"):
            operands, map_ = (yield self._trace_all([*op.operands])), op.attributes["map"].value
            parts = []
            for expression in map_.results:
                parts.append((yield self._affine(expression, operands, map_.n_dims)))
            combine = algebra.minimum if name == "min" else algebra.maximum
            return None if None in parts else combine(parts)
        if dialect == "index":  # Its names are arith's without the final "i".
            dialect, name = "arith", "index_cast" if name == "casts" else f"{name}i"
        if dialect != "arith" or not _is_wide(value.type):
            return None
        if name in ("index_cast", "extsi"):
            source = op.operands[0]
            return (
                (yield self._trace(source)) if _is_wide(source.type) else self._leaf(source, None)
            )
        if name == "select":
            choices = yield self._trace_all([*op.operands][1:])
            return self._one_of(value, None, choices)
        if len(op.operands) != 2:
            return None
        return self._arithmetic(name, *(yield self._trace_all([*op.operands])))

    def _arithmetic(self, name: str, left: Polynomial, right: Polynomial) -> Polynomial | None:
        algebra = self.algebra
        if name.endswith("ui"):
            if min(left.interval.low, right.interval.low) < 0:
                return None
            name = name.removesuffix("ui") + "si"
        if name in ("addi", "subi", "muli"):
            return left * right if name == "muli" else left + right * (1 if name == "addi" else -1)
        if name == "shli":
            return left * (1 << (right.constant or 0)) if right.constant in range(62) else None
        if name in ("maxsi", "minsi"):
            return (algebra.maximum if name == "maxsi" else algebra.minimum)([left, right])
        if (divisor := right.constant) is None or divisor <= 0:
            return None  # Computed ahead of its guards, such a division could trap.
        if name in ("remsi", "mod"):
            divide = algebra.quotient if name == "remsi" else algebra.floor_quotient
            return left - divide(left, divisor) * divisor
        divisions = {
            "divsi": algebra.quotient,
            "floordivsi": algebra.floor_quotient,
            "ceildivsi": algebra.ceiling_quotient,
        }
        return divisions[name](left, divisor) if name in divisions else None

    def _affine(
        self, expression: ir.AffineExpr, operands: list[Polynomial], dimensions: int
    ) -> Nested[Polynomial | None]:
        kind, parts = affine_parts(expression)
        if kind == "constant":
            return Polynomial.of(parts[0])
        if kind in ("dimension", "symbol"):
            return operands[parts[0] + (dimensions if kind == "symbol" else 0)]
        left = yield self._affine(parts[0], operands, dimensions)
        right = yield self._affine(parts[1], operands, dimensions)
        return self._arithmetic(kind, left, right) if left and right else None

    def _induction_variable(self, value: ir.Value) -> Nested[Polynomial | None]:
        loop = value.owner.owner.operation
        if loop.name != "scf.for" or value != value.owner.arguments[0] or not _is_wide(value.type):
            return None
        lower, upper = yield self._trace_all([*loop.operands][:2])
        interval = Interval(lower.interval.low, upper.interval.high)
        return self.algebra.leaf(value, None, interval, upper + -1)

    def _one_of(self, value: ir.Value, axis: int | None, choices: list[Polynomial]) -> Polynomial:
        if len(set(choices)) == 1:
            return choices[0]
        return self._leaf(value, axis, self.algebra.maximum(choices))

    def _extent(self, buffer: ir.Value, axis: int) -> Nested[Polynomial | None]:
        if not isinstance(buffer.type, ir.MemRefType):
            return None
        shape, op = buffer.type.shape, defining_op(buffer)
        if shape[axis] != DYNAMIC:
            return Polynomial.of(shape[axis])
        alias = self.flow.alias_of.get(buffer)
        if (
            alias
            and alias.variable.node
            and any(buffer in names for names in alias.variable.node.receivers)
        ):
            return (yield self._merged_extent(alias.variable, buffer, axis))
        if op is None:
            return None
        name, operands, earlier = op.name, [*op.operands], shape[:axis].count(DYNAMIC)
        if name in ("memref.alloc", "memref.alloca"):
            return (yield self._trace(operands[earlier]))
        if name == "memref.view":
            return (yield self._trace(operands[2 + earlier]))
        if name == "memref.subview":  # Only static sizes are dropped.
            return (
                yield self._trace(operands[1 + op.attributes["operandSegmentSizes"][1] + earlier])
            )
        if name in ("memref.reinterpret_cast", "memref.expand_shape"):  # A `?` may be a known size.
            is_cast = name == "memref.reinterpret_cast"
            sizes = list(op.attributes["static_sizes" if is_cast else "static_output_shape"])
            if sizes[axis] != DYNAMIC:
                return Polynomial.of(sizes[axis])
            first = 1 + (op.attributes["operandSegmentSizes"][1] if is_cast else 0)
            return (yield self._trace(operands[first + sizes[:axis].count(DYNAMIC)]))
        if name == "memref.collapse_shape":
            product = Polynomial.of(1)
            for source_axis in op.attributes["reassociation"][axis]:
                product *= yield self._trace(operands[0], source_axis.value)
            return product
        if name == "arith.select":
            first = yield self._trace(operands[1], axis)
            return self._one_of(buffer, axis, [first, (yield self._trace(operands[2], axis))])
        source = operands[0] if name in _SAME_EXTENTS else self._passed_back(op, buffer)
        ranked = source is not None and isinstance(source.type, ir.MemRefType)
        return (yield self._trace(source, axis)) if ranked else None

    def _passed_back(self, op: ir.Operation, result: ir.Value) -> ir.Value | None:
        call = self._calls.get(op)
        returned = returned_arguments(call.callee) if call and call.callee else {}
        argument = returned.get([*op.results].index(result))
        return None if argument is None else op.operands[argument]

    def _merged_extent(
        self, parameter: Variable, buffer: ir.Value, axis: int
    ) -> Nested[Polynomial | None]:
        """Supposes that a loop keeps the extent that it starts with, then checks that it does."""
        node = parameter.node
        assert node is not None
        [index] = [i for i, each in node.parameters.items() if each is parameter]
        first, *others = [edge.op.operands[edge.first_operand + index] for edge in node.incoming]
        choices = [(yield self._trace(first, axis))]
        loops, known_before = (
            any(e.source.start >= node.start for e in node.incoming),
            len(self._known),
        )
        self._known |= {(names[index], axis): choices[0] for names in node.receivers if loops}
        for value in others:
            choices.append((yield self._trace(value, axis)))
        if not loops or len(set(choices)) == 1:
            found = self._one_of(buffer, axis, choices)
            around = node.receivers[-1][index].owner.operation if node.receives_results else None
            if around and any(is_within(atom.value, around) for atom in leaves_under([found])):
                return self._leaf(buffer, axis, found)  # Those values are not visible from here.
            return found
        while len(self._known) > known_before:
            self._known.popitem()
        return None
