"""The buffers of one pool as the algorithms see them: numbered, with time cut into sections.

A section is a moment at which the set of live buffers is maximal, so two lifetimes overlap exactly
if they share a section.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate

from bufferkit_passes.packing.model import Buffer

Offsets = list[int]


def round_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


class Problem:
    """Requires buffers of positive size. Conflicts with buffers outside it are ignored."""

    def __init__(self, buffers: Sequence[Buffer], *, all_live: bool = False) -> None:
        self.buffers = buffers
        self.count = len(buffers)
        self.sizes = [buffer.size for buffer in buffers]
        self.alignments = [buffer.alignment for buffer in buffers]
        self.pins = {i: b.offset for i, b in enumerate(buffers) if b.offset is not None}
        self.times: list[float] = []  # when each section begins
        self.spans: list[list[tuple[int, int]]] = [[] for _ in buffers]  # half-open, in sections
        self._cut_sections([[(0, 1)] if all_live else b.live_spans() for b in buffers])
        self.named: dict[int, set[int]] = {} if all_live else self._named_conflicts()
        self.plain = not self.pins and not self.named and all(len(s) == 1 for s in self.spans)

    def _cut_sections(self, lifetimes: list[list[tuple[float, float]]]) -> None:
        starts = {start for spans in lifetimes for start, _ in spans}
        ends = {end for spans in lifetimes for _, end in spans}
        section_at = {}
        latest_start = None
        for time in sorted(starts | ends):
            if time in ends and latest_start is not None:
                self.times.append(latest_start)
                latest_start = None
            section_at[time] = len(self.times)
            if time in starts:
                latest_start = time
        self.spans = [[(section_at[a], section_at[b]) for a, b in spans] for spans in lifetimes]

    def _named_conflicts(self) -> dict[int, set[int]]:
        named: dict[int, set[int]] = {}
        if any(buffer.conflicts for buffer in self.buffers):
            number = {buffer.name: i for i, buffer in enumerate(self.buffers)}
            for i, buffer in enumerate(self.buffers):
                for name in buffer.conflicts or ():
                    if (other := number.get(name, i)) != i:
                        named.setdefault(i, set()).add(other)
                        named.setdefault(other, set()).add(i)
        return named

    def sum_per_section(self, amounts: Iterable[int]) -> list[int]:
        changes = [0] * (len(self.times) + 1)
        for amount, spans in zip(amounts, self.spans, strict=True):
            for first, end in spans:
                changes[first] += amount
                changes[end] -= amount
        return list(accumulate(changes[:-1]))

    @cached_property
    def loads(self) -> list[int]:
        return self.sum_per_section(self.sizes)

    def live_in(self, section: int) -> list[int]:
        return [i for i, spans in enumerate(self.spans) for a, b in spans if a <= section < b]

    @cached_property
    def degrees(self) -> list[int]:
        """How many buffers each conflicts with, counting twice those that it meets twice."""
        begun, ended = [0] * (len(self.times) + 1), [0] * (len(self.times) + 1)
        for spans in self.spans:
            for first, end in spans:
                begun[first + 1] += 1
                ended[end] += 1
        begun, ended = list(accumulate(begun)), list(accumulate(ended))
        degrees = [sum(begun[b] - ended[a] - 1 for a, b in spans) for spans in self.spans]
        for i, others in self.named.items():
            degrees[i] += len(others)
        return degrees

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """Each buffer's conflicts. This can be quadratic in size: look at `degrees` first."""
        found: list[list[int]] = [[] for _ in self.sizes]
        live: list[tuple[int, int]] = []
        for first, end, i in sorted((a, b, i) for i, s in enumerate(self.spans) for a, b in s):
            live = [entry for entry in live if entry[0] > first]
            for _, other in live:
                found[i].append(other)
                found[other].append(i)
            live.append((end, i))
        if self.plain:
            return found
        return [sorted({*others, *self.named.get(i, ())}) for i, others in enumerate(found)]

    @cached_property
    def named_cliques(self) -> list[list[int]]:
        """Sets of mutually conflicting buffers that cover all explicit conflicts."""
        if not self.named:
            return []
        adjacent = [set(others) for others in self.neighbours]
        rank = sorted(range(self.count), key=lambda i: -self.sizes[i])
        place = {i: position for position, i in enumerate(rank)}
        uncovered = {i: set(others) for i, others in self.named.items()}
        cliques = []
        for i in rank:
            while uncovered.get(i):
                clique = [i, min(uncovered[i], key=place.__getitem__)]
                common = adjacent[i] & adjacent[clique[1]]
                for other in sorted(common, key=place.__getitem__):
                    if other in common:
                        clique.append(other)
                        common &= adjacent[other]
                for member in clique:
                    uncovered.get(member, set()).difference_update(clique)
                cliques.append(clique)
        return cliques

    @cached_property
    def peak(self) -> tuple[list[int], float | None]:
        """The heaviest set of buffers known to be live together, and when that is."""
        found: list[tuple[list[int], float | None]] = [([i], None) for i in self._largest()]
        if self.times:
            section = self.loads.index(max(self.loads))
            found.insert(0, (self.live_in(section), self.times[section]))
        found += [(clique, None) for clique in self.named_cliques]
        return max(found, key=lambda entry: self.weight(entry[0]), default=([], None))

    def _largest(self) -> list[int]:
        return [self.sizes.index(max(self.sizes))] if self.sizes else []

    def weight(self, members: Iterable[int]) -> int:
        return sum(self.sizes[i] for i in members)

    @cached_property
    def pressure(self) -> int:
        return self.weight(self.peak[0])

    @cached_property
    def bound(self) -> int:
        """The pressure, raised by what pins and a common alignment make certain."""
        bound = max([self.pressure, *(offset + self.sizes[i] for i, offset in self.pins.items())])
        unit = math.gcd(*self.alignments)
        if unit > 1 and self.times and any(padding := [-size % unit for size in self.sizes]):
            loads = self.sum_per_section(round_up(size, unit) for size in self.sizes)
            members = self.live_in(loads.index(max(loads)))
            bound = max(bound, max(loads) - max((padding[i] for i in members), default=0))
        return bound

    def height(self, offsets: Offsets) -> int:
        return max(map(int.__add__, offsets, self.sizes), default=0)
