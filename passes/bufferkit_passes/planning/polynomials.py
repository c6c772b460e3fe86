"""Sizes that depend on run-time values, as integer polynomials.

An atom is a value that the program supplies, or a quotient, minimum or maximum of polynomials.
Atoms are numbered after their operands, so every pass over them is a loop in that order.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bufferkit_passes.bindings import ir
from bufferkit_passes.graphs import post_order

Operator = Literal["leaf", "divsi", "minsi", "maxsi"]


class Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def times(self, other: Interval) -> Interval:
        corners = [a * b if a and b else 0 for a in self for b in other]
        return Interval(min(corners), max(corners))


@dataclass(eq=False, slots=True, repr=False)
class Atom:
    number: int
    operator: Operator
    operands: tuple[Polynomial, ...]
    interval: Interval
    value: ir.Value = None  # of a leaf
    axis: int | None = None  # the leaf is this extent of `value`
    limit: Polynomial | None = None  # the leaf is at most this

    def __lt__(self, other: Atom) -> bool:
        return self.number < other.number


Monomial = tuple[Atom, ...]


@dataclass(frozen=True, slots=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...]  # sorted, with no zero coefficient

    @staticmethod
    def of(source: int | Atom) -> Polynomial:
        if isinstance(source, Atom):
            return Polynomial((((source,), 1),))
        return Polynomial((((), source),) if source else ())

    @staticmethod
    def summing(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        sums: Counter[Monomial] = Counter()
        for monomial, coefficient in terms:
            sums[monomial] += coefficient
        return Polynomial(tuple(sorted(term for term in sums.items() if term[1])))

    def __add__(self, other: Polynomial | int) -> Polynomial:
        other = Polynomial.of(other) if isinstance(other, int) else other
        return Polynomial.summing(self.terms + other.terms)

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        other = Polynomial.of(other) if isinstance(other, int) else other
        return Polynomial.summing(
            (tuple(sorted(left + right)), a * b)
            for left, a in self.terms
            for right, b in other.terms
        )

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * -1

    @property
    def constant(self) -> int | None:
        if not self.terms:
            return 0
        monomial, coefficient = self.terms[-1]
        return None if monomial else coefficient

    @property
    def interval(self) -> Interval:
        lows, highs = [], []
        for monomial, coefficient in self.terms:
            product = Interval(coefficient, coefficient)
            for atom in monomial:
                product = product.times(atom.interval)
            lows.append(product.low)
            highs.append(product.high)
        return Interval(sum(lows), sum(highs))

    def is_at_least(self, other: Polynomial) -> bool:
        return (self - other).interval.low >= 0

    def value_with(self, values: dict[Atom, int]) -> int:
        return sum(c * math.prod(values[atom] for atom in monomial) for monomial, c in self.terms)


def _atoms_in(polynomials: Iterable[Polynomial]) -> list[Atom]:
    return [atom for each in polynomials for monomial, _ in each.terms for atom in monomial]


def atoms_under(polynomials: Iterable[Polynomial], *, limits: bool = False) -> list[Atom]:
    """All atoms that they are computed from, operands first."""

    def operands(atom: Atom) -> list[Atom]:
        return _atoms_in([atom.limit] if limits and atom.limit else atom.operands)

    return sorted(post_order(_atoms_in(polynomials), operands, set()))


def leaves_under(polynomials: Iterable[Polynomial]) -> list[Atom]:
    return [atom for atom in atoms_under(polynomials) if atom.operator == "leaf"]


def _truncated(dividend: float, divisor: int) -> float:
    if math.isinf(dividend):
        return dividend
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def evaluate(atoms: list[Atom], leaf_value: Callable[[Atom], int]) -> dict[Atom, int]:
    values: dict[Atom, int] = {}
    for atom in atoms:
        operands = [operand.value_with(values) for operand in atom.operands]
        if atom.operator == "leaf":
            values[atom] = leaf_value(atom)
        elif atom.operator == "divsi":
            values[atom] = int(_truncated(*operands))
        else:
            values[atom] = min(operands) if atom.operator == "minsi" else max(operands)
    return values


class Algebra:
    """Makes atoms, so that equal ones are the same."""

    def __init__(self) -> None:
        self._atoms: dict[object, Atom] = {}

    def leaf(
        self,
        value: ir.Value,
        axis: int | None,
        interval: Interval,
        limit: Polynomial | None = None,
    ) -> Polynomial:
        atom = Atom(len(self._atoms), "leaf", (), interval, value, axis, limit)
        return Polynomial.of(self._atoms.setdefault((value, axis, limit), atom))

    def _derived(
        self, operator: Operator, operands: list[Polynomial], interval: Interval
    ) -> Polynomial:
        atom = Atom(len(self._atoms), operator, tuple(operands), interval)
        return Polynomial.of(self._atoms.setdefault((operator, *operands), atom))

    def quotient(self, dividend: Polynomial, divisor: int) -> Polynomial:
        """Rounded towards zero. The divisor is positive."""
        if all(coefficient % divisor == 0 for _, coefficient in dividend.terms):
            return Polynomial(tuple((monomial, c // divisor) for monomial, c in dividend.terms))
        if dividend.constant is not None:
            return Polynomial.of(int(_truncated(dividend.constant, divisor)))
        interval = Interval(*(_truncated(end, divisor) for end in dividend.interval))
        return self._derived("divsi", [dividend, Polynomial.of(divisor)], interval)

    def floor_quotient(self, dividend: Polynomial, divisor: int) -> Polynomial:
        if not math.isinf(low := dividend.interval.low):
            shift = max(0, -(int(low) // divisor))
            return self.quotient(dividend + shift * divisor, divisor) + -shift
        quotient = self.quotient(dividend, divisor)
        below = self.minimum([dividend - quotient * divisor, Polynomial.of(0)])
        return quotient + self.maximum([below, Polynomial.of(-1)])

    def ceiling_quotient(self, dividend: Polynomial, divisor: int) -> Polynomial:
        if all(coefficient % divisor == 0 for _, coefficient in dividend.terms):
            return self.quotient(dividend, divisor)
        return self.floor_quotient(dividend + (divisor - 1), divisor)

    def maximum(self, candidates: Iterable[Polynomial]) -> Polynomial:
        kept = undominated(candidates)
        ends = zip(*(each.interval for each in kept), strict=True)
        return (
            kept[0] if len(kept) == 1 else self._derived("maxsi", kept, Interval(*map(max, ends)))
        )

    def minimum(self, candidates: Iterable[Polynomial]) -> Polynomial:
        kept = [each * -1 for each in undominated(each * -1 for each in candidates)]
        ends = zip(*(each.interval for each in kept), strict=True)
        return (
            kept[0] if len(kept) == 1 else self._derived("minsi", kept, Interval(*map(min, ends)))
        )

    def upper_bound(self, size: Polynomial, is_known: Callable[[Atom], bool]) -> Polynomial | None:
        """A polynomial of known leaves that is never less than `size`, if one is found."""
        bounds: dict[Atom, Polynomial | None] = {}
        known: set[Atom] = set()

        def bound(polynomial: Polynomial | None) -> Polynomial | None:
            total = Polynomial.of(0)
            for monomial, coefficient in polynomial.terms if polynomial else ():
                positive = all(atom.interval.low >= 0 for atom in monomial)
                factors = [bounds[atom] for atom in monomial]
                if known.issuperset(monomial):
                    total += Polynomial(((monomial, coefficient),))
                elif coefficient < 0 and positive:
                    continue
                elif coefficient < 0 or None in factors or not (positive or len(factors) == 1):
                    return None
                else:
                    total += math.prod(filter(None, factors), start=Polynomial.of(coefficient))
            return total if polynomial else None

        for atom in atoms_under([size], limits=True):
            if (
                is_known(atom)
                if atom.operator == "leaf"
                else known.issuperset(_atoms_in(atom.operands))
            ):
                known.add(atom)
                bounds[atom] = Polynomial.of(atom)
                continue
            operands = [found for found in map(bound, atom.operands) if found]
            if atom.operator == "leaf":
                bounds[atom] = bound(atom.limit)
            elif atom.operator == "minsi" and operands:
                bounds[atom] = self.minimum(operands)
            elif len(operands) < len(atom.operands):
                bounds[atom] = None
            elif atom.operator == "maxsi":
                bounds[atom] = self.maximum(operands)
            else:
                bounds[atom] = self.quotient(operands[0], operands[1].constant or 1)
        return bound(size)


def undominated(candidates: Iterable[Polynomial]) -> list[Polynomial]:
    """Those that may be the largest."""
    kept: list[Polynomial] = []
    for candidate in dict.fromkeys(candidates):
        if not any(other.is_at_least(candidate) for other in kept):
            kept = [other for other in kept if not candidate.is_at_least(other)] + [candidate]
    return kept
