"""Indexing maps. Each axis is indexed by one loop, given by its number, or by a `Linear`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple


class Linear(NamedTuple):
    constant: int
    terms: tuple[tuple[int, int], ...]  # loop and coefficient


Index = int | Linear
Map = tuple[Index, ...]

ZERO = Linear(0, ())

_MAP = re.compile(r"affine_map<\(([^()]*)\) -> \(([^()]*)\)>")
_TERM = re.compile(r"(-?)d(\d+)(?: \* (-?\d+))?")


def as_linear(index: Index) -> Linear:
    return Linear(0, ((index, 1),)) if isinstance(index, int) else index


def combined(constant: int, terms: Sequence[tuple[Index, int]]) -> Index:
    """`constant` plus the sum of each index times its coefficient."""
    coefficients: dict[int, int] = {}
    for index, scale in terms:
        linear = as_linear(index)
        constant += scale * linear.constant
        for loop, coefficient in linear.terms:
            coefficients[loop] = coefficients.get(loop, 0) + scale * coefficient
    kept = tuple(sorted(term for term in coefficients.items() if term[1]))
    if not constant and len(kept) == 1 and kept[0][1] == 1:
        return kept[0][0]
    return Linear(constant, kept)


def composed(map_: Map, loops: Sequence[Index]) -> Map:
    """`map_` with each loop replaced by its entry in `loops`."""
    return tuple(
        [
            loops[index]
            if isinstance(index, int)
            else combined(index.constant, [(loops[loop], c) for loop, c in index.terms])
            for index in map_
        ]
    )


def is_plain(map_: Map) -> bool:
    """Whether each axis has a loop of its own."""
    return all(isinstance(index, int) for index in map_) and len(set(map_)) == len(map_)


def loops_in(map_: Map) -> set[int]:
    return {loop for index in map_ for loop, _ in as_linear(index).terms}


def index_text(index: Index) -> str:
    if isinstance(index, int):
        return f"d{index}"
    terms = [f"d{loop}" if c == 1 else f"d{loop} * {c}" for loop, c in index.terms]
    return " + ".join([*terms, str(index.constant)] if index.constant or not terms else terms)


def map_text(map_: Map, loops: int) -> str:
    dimensions = ", ".join(f"d{loop}" for loop in range(loops))
    return f"affine_map<({dimensions}) -> ({', '.join(map(index_text, map_))})>"


def parse_map(text: str) -> tuple[int, Map] | None:
    """The number of loops and the map of a printed `affine_map`, unless it is not linear."""
    if not (found := _MAP.fullmatch(text)):
        return None
    map_ = []
    for expression in filter(None, found[2].split(", ")):
        constant, terms = 0, []
        for term in expression.replace(" - ", " + -").split(" + "):
            if re.fullmatch(r"-?\d+", term):
                constant += int(term)
            elif parts := _TERM.fullmatch(term):
                terms.append((int(parts[2]), int(parts[3] or 1) * (-1 if parts[1] else 1)))
            else:
                return None
        map_.append(combined(constant, terms))
    return found[1].count("d"), tuple(map_)
