"""The indexing maps of a `linalg.generic`, as plain data."""

from __future__ import annotations

import re
from typing import NamedTuple

from bufferkit_passes.bindings import ir

_TERM = re.compile(r"(-?)(?:d(\d+)(?: \* (-?\d+))?|(\d+))")


class Subscript(NamedTuple):
    """One result of an indexing map."""

    text: str
    steps: dict[int, int] | None  # the coefficient of each loop, or None unless it is linear
    start: int

    @property
    def loop(self) -> int | None:
        """The loop whose counter this subscript is, if it is just that."""
        return int(self.text[1:]) if self.text[0] == "d" and self.text[1:].isdigit() else None


def _subscript(text: str) -> Subscript:
    steps: dict[int, int] = {}
    start = 0
    for term in text.replace(" - ", " + -").split(" + "):
        if not (found := _TERM.fullmatch(term)):
            return Subscript(text, None, 0)
        sign = -1 if found[1] else 1
        if found[2]:
            steps[int(found[2])] = steps.get(int(found[2]), 0) + sign * int(found[3] or 1)
        else:
            start += sign * int(found[4])
    return Subscript(text, steps, start)


def subscripts(generic: ir.Operation) -> list[list[Subscript]]:
    """For each operand, the subscript of each of its axes."""
    maps = generic.attributes["indexing_maps"]
    return [[_subscript(str(result)) for result in each.value.results] for each in maps]


def extent_sources(operands: list[list[Subscript]]) -> dict[int, tuple[int, int]]:
    """For each loop, the operand and axis from which upstream's lowering takes its extent."""
    sources: dict[int, tuple[int, int]] = {}
    for operand, axes in enumerate(operands):
        for axis, subscript in enumerate(axes):
            if subscript.loop is not None:
                sources.setdefault(subscript.loop, (operand, axis))
    return sources


def input_count(generic: ir.Operation) -> int:
    return generic.attributes["operandSegmentSizes"][0]
