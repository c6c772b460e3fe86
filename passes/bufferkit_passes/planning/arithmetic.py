"""Writes polynomials as `arith` ops, computing each part once."""

from __future__ import annotations

import functools

from bufferkit_passes.bindings import ir
from bufferkit_passes.editing import Builder
from bufferkit_passes.planning.polynomials import Atom, Monomial, Polynomial, atoms_under


class Arithmetic:
    def __init__(self, builder: Builder, renamed: dict[object, ir.Value] | None = None) -> None:
        """`renamed` has what stands here for a leaf's value, or for its `(value, axis)`."""
        self.builder = builder
        self.renamed = renamed or {}
        self._atoms: dict[Atom, ir.Value] = {}
        self._made: dict[Polynomial, ir.Value] = {}

    def value_of(self, polynomial: Polynomial) -> ir.Value:
        if polynomial not in self._made:
            for atom in atoms_under([polynomial]):
                if atom not in self._atoms:
                    self._atoms[atom] = self._atom(atom)
        return self._sum(polynomial)

    def _fold(self, name: str, operands: list[ir.Value]) -> ir.Value:
        return functools.reduce(lambda a, b: self.builder.value(f"arith.{name}", [a, b]), operands)

    def _atom(self, atom: Atom) -> ir.Value:
        if atom.operator != "leaf":
            return self._fold(atom.operator, [self._sum(operand) for operand in atom.operands])
        value = self.renamed.get(atom.value, atom.value)
        if atom.axis is not None:
            return self.renamed.get((atom.value, atom.axis)) or self.builder.extent(
                value, atom.axis
            )
        if isinstance(value.type, ir.IndexType):
            return value
        return self.builder.value("arith.index_cast", [value], ir.IndexType.get())

    def _sum(self, polynomial: Polynomial) -> ir.Value:
        if polynomial not in self._made:
            if polynomial.constant is not None:
                made = self.builder.index(polynomial.constant)
            elif len(polynomial.terms) == 1:
                made = self._product(*polynomial.terms[0])
            else:
                made = self._fold("addi", [self._sum(Polynomial((t,))) for t in polynomial.terms])
            self._made[polynomial] = made
        return self._made[polynomial]

    def _product(self, monomial: Monomial, coefficient: int) -> ir.Value:
        scale = [self._sum(Polynomial.of(coefficient))] if coefficient != 1 else []
        return self._fold("muli", [self._atoms[atom] for atom in monomial] + scale)
