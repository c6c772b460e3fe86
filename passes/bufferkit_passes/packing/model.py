"""What is planned and what comes back. Each object checks its own fields when it is made."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bufferkit_passes.errors import Error

# Sums of sizes must stay well within the 64-bit integers of the array code.
MAX_BYTES = 1 << 60


def whole_number(value: Any, what: str, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error(f"{what} must be a whole number, not {value!r}") from None
    if least is not None and number < least:
        raise Error(f"{what} must be at least {least}, not {number}")
    return number


@dataclass(frozen=True)
class Buffer:
    """`size` bytes that are live from `lower` up to, but not at, `upper`, except in `gaps`.

    Two buffers conflict if they are live together or either names the other in `conflicts`. A
    buffer with neither a lifetime nor `conflicts` is always live. `offset` pins the buffer.
    `pools` lists its candidates by preference; by default, every workspace pool in order.
    """

    name: str
    size: int
    lower: int | None = None
    upper: int | None = None
    alignment: int = 1
    offset: int | None = None
    conflicts: Sequence[str] | None = None
    pools: Sequence[str] = ()
    kind: Literal["intermediate", "input", "output"] = "intermediate"
    gaps: Sequence[tuple[int, int]] = ()

    def __post_init__(self) -> None:
        try:
            self._normalize()
            self._check()
        except Error as error:
            raise Error(f"buffer '{self.name}': {error.message}") from None

    def _normalize(self) -> None:
        fields = self.__dict__
        fields["size"] = whole_number(self.size, "size", 0)
        fields["alignment"] = whole_number(self.alignment, "alignment", 1)
        for name, least in (("lower", None), ("upper", None), ("offset", 0)):
            if fields[name] is not None:
                fields[name] = whole_number(fields[name], name, least)
        for name in ("conflicts", "pools"):
            if fields[name] is not None:
                names = fields[name]
                fields[name] = (names,) if isinstance(names, str) else tuple(names)
        if self.gaps != ():
            try:
                gaps = [(operator.index(start), operator.index(end)) for start, end in self.gaps]
            except (TypeError, ValueError):
                raise Error("gaps must be pairs of whole numbers, (lower, upper)") from None
            fields["gaps"] = tuple(sorted(gaps))

    def _check(self) -> None:
        if self.kind not in ("intermediate", "input", "output"):
            raise Error(f"kind must be 'intermediate', 'input' or 'output', not {self.kind!r}")
        if self.offset is not None and self.offset % self.alignment:
            raise Error(f"offset {self.offset} is not a multiple of alignment {self.alignment}")
        if self.lower is None or self.upper is None:
            if self.lower != self.upper or self.gaps:
                raise Error("a lifetime needs both lower and upper")
            return
        if self.upper < self.lower:
            raise Error(f"its lifetime ends at {self.upper}, before it starts at {self.lower}")
        for start, end in self.gaps:
            if not self.lower <= start <= end <= self.upper:
                raise Error(f"gap {start}-{end} is not within {self.lower}-{self.upper}")

    def live_spans(self) -> list[tuple[float, float]]:
        """The disjoint, half-open and non-empty stretches of time in which it is live."""
        if self.lower is None or self.upper is None:
            return [(-float("inf"), float("inf"))] if self.conflicts is None else []
        spans: list[tuple[float, float]] = []
        start = self.lower
        for gap_start, gap_end in (*self.gaps, (self.upper, self.upper)):
            if start < gap_start:
                spans.append((start, gap_start))
            start = max(start, gap_end)
        return spans


@dataclass(frozen=True)
class Pool:
    """A stretch of memory. In a pool of constants, no two buffers ever share a byte."""

    name: str
    capacity: int | None = None
    kind: Literal["workspace", "constant"] = "workspace"

    def __post_init__(self) -> None:
        if self.capacity is not None:
            what = f"pool '{self.name}': capacity"
            self.__dict__["capacity"] = whole_number(self.capacity, what, 0)
        if self.kind not in ("workspace", "constant"):
            raise Error(f"pool '{self.name}': kind must be 'workspace' or 'constant'")


class Placement(NamedTuple):
    pool: str
    offset: int


@dataclass(frozen=True)
class Plan:
    """Where each buffer goes. It has passed `check_plan`."""

    placements: Mapping[str, Placement]
    pool_sizes: Mapping[str, int]
    inputs: Mapping[str, Placement]
    outputs: Mapping[str, Placement]
    workspace_size: int  # of all workspace pools together
    pressure: int  # the most bytes of workspace live at once: no plan is smaller
    optimal: bool  # every buffer has its first choice of pool, and no pool can be smaller
    interrupted: bool = False  # Ctrl-C ended the search

    def __str__(self) -> str:
        excess = self.workspace_size / self.pressure - 1 if self.pressure else 0
        verdict = "optimal" if self.optimal else f"{excess:.2%} above it"
        count = len(self.placements)
        return (
            f"{count:,} buffer{'s' * (count != 1)} in {self.workspace_size:,} bytes; "
            f"memory pressure {self.pressure:,}; {verdict}"
        )


class DoesNotFit(Error):
    """No plan was found within the capacities.

    `pool` is `shortfall` bytes too small at `time` (None without lifetimes), when the buffers
    named in `live` are live. Unless `proved`, a longer search might still find a plan.
    """

    pool: str
    shortfall: int
    time: int | None
    live: tuple[str, ...]
    proved: bool
