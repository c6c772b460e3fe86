"""Extents and offsets: a number, or a multiple of a product of quantities known at run time.

Two extents compare equal only if they are equal on every run. The converse does not hold.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

# What the memory model takes a dynamic extent to be. It steers choices, never correctness.
ASSUMED_EXTENT = 32

_serials = itertools.count()


class Unknown:
    """A scalar of the IR, an axis of one of its tensors, a sum, or the counter of a new loop."""

    __slots__ = ("assumed", "kind", "never_negative", "parts", "serial", "sums")

    def __init__(self, kind: Literal["scalar", "axis", "sum", "counter"], *parts: Any) -> None:
        self.kind, self.parts, self.serial = kind, parts, next(_serials)
        self.sums: dict[frozenset[Extent], Product] = {}
        self.never_negative: bool = kind != "scalar"
        self.assumed: int = ASSUMED_EXTENT
        if kind == "sum":
            self.never_negative = all(map(never_negative, parts))
            self.assumed = max(1, sum(map(assumed, parts)))


class Product(NamedTuple):
    factor: int
    unknowns: tuple[Unknown, ...]


Extent = int | Product
Shape = tuple[Extent, ...]


def unknown(kind: Literal["scalar", "axis", "sum", "counter"], *parts: Any) -> Product:
    return Product(1, (Unknown(kind, *parts),))


def _split(extent: Extent) -> tuple[int, tuple[Unknown, ...]]:
    return (extent, ()) if isinstance(extent, int) else extent


def _joined(factor: int, unknowns: Iterable[Unknown]) -> Extent:
    ordered = tuple(sorted(unknowns, key=lambda entry: entry.serial))
    return Product(factor, ordered) if factor and ordered else factor


def times(left: Extent, right: Extent) -> Extent:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    (a, these), (b, those) = _split(left), _split(right)
    return _joined(a * b, these + those)


def product(extents: Iterable[Extent]) -> Extent:
    total: Extent = 1
    for extent in extents:
        total = times(total, extent)
    return total


def plus(left: Extent, right: Extent) -> Extent:
    if left == 0 or right == 0:
        return left or right
    (a, these), (b, those) = _split(left), _split(right)
    if these == those:
        return _joined(a + b, these)
    sums = max(these + those, key=lambda entry: entry.serial).sums
    if (key := frozenset((left, right))) not in sums:
        sums[key] = unknown("sum", left, right)
    return sums[key]


def common_divisor(left: Extent, right: Extent) -> Extent:
    if isinstance(left, int) and isinstance(right, int):
        return math.gcd(left, right)
    if left == 0 or right == 0:
        return left or right
    (a, these), (b, those) = _split(left), _split(right)
    shared = [u for u in dict.fromkeys(these) for _ in range(min(these.count(u), those.count(u)))]
    return _joined(math.gcd(a, b), shared)


def quotient(left: Extent, right: Extent) -> Extent | None:
    """`left / right`, if that is certain to leave no remainder."""
    (a, these), (b, those) = _split(left), _split(right)
    rest = list(these)
    for entry in those:
        if entry not in rest:
            return None
        rest.remove(entry)
    return None if not b or a % b else _joined(a // b, rest)


def divided(left: Extent, right: Extent) -> Extent:
    result = quotient(left, right)
    assert result is not None
    return result


def never_negative(extent: Extent) -> bool:
    factor, unknowns = _split(extent)
    return factor >= 0 and all(entry.never_negative for entry in unknowns)


def assumed(extent: Extent) -> int:
    if isinstance(extent, int):
        return extent
    return extent.factor * math.prod(entry.assumed for entry in extent.unknowns)


def volume(shape: Iterable[Extent]) -> int:
    total = 1
    for extent in shape:
        total *= extent if isinstance(extent, int) else assumed(extent)
    return total


def without_units(shape: Iterable[Extent]) -> Shape:
    return tuple([extent for extent in shape if extent != 1])
