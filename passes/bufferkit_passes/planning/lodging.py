"""Lodges temporaries in a function's results, whose memory is idle until they are computed.

Without this, a call needs its whole arena beside all its results, where the heap would have
freed most temporaries before the results exist.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from bufferkit_passes.planning.layout import Request, at_sample
from bufferkit_passes.planning.lifetimes import Site
from bufferkit_passes.planning.polynomials import Algebra, Polynomial

_SAMPLE = 64
_LEAST_SAVING = 4096  # bytes; for less, a result is better left as the allocation that it was


@dataclass(eq=False)
class Host:
    """A result that is allocated once per call, with exactly `size` bytes."""

    site: Site
    size: Polynomial
    alignment: int
    guests: list[Request] = field(default_factory=list)

    def room_for(self, request: Request, algebra: Algebra) -> Polynomial | None:
        if request.upper > self.site.first_use.position or request.alignment > self.alignment:
            return None
        beneath = [g for g in self.guests if g.lower < request.upper and request.lower < g.upper]
        top = algebra.maximum([Polynomial.of(0), *(g.offset + g.size for g in beneath)])
        offset = algebra.ceiling_quotient(top, request.alignment) * request.alignment
        return offset if self.size.is_at_least(offset + request.size) else None


def lodge(requests: list[Request], hosts: list[Host], algebra: Algebra) -> None:
    """Move a buffer out of the peak for as long as there is one that fits a host."""
    hosts = [host for host in hosts if host.size.interval.high >= _LEAST_SAVING / len(hosts)]
    if not hosts:
        return
    import numpy as np  # Small programs are spared the import.

    sizes = np.array(at_sample([request.size for request in requests], _SAMPLE))
    room = at_sample([host.size for host in hosts], _SAMPLE)
    times = np.unique([request.lower for request in requests])
    first = np.searchsorted(times, [request.lower for request in requests])
    stop = np.searchsorted(times, [request.upper for request in requests])
    changes = np.zeros(len(times) + 1, np.int64)
    np.add.at(changes, first, sizes)
    np.add.at(changes, stop, -sizes)
    pressure = np.cumsum(changes)
    movable = (sizes > 0) & (sizes <= max(room))
    start = lowest = int(pressure.max())
    moves: list[Host] = []
    useful = 0
    while True:
        peak = int(pressure.argmax())
        if pressure[peak] < lowest:
            lowest, useful = int(pressure[peak]), len(moves)
        live = np.flatnonzero(movable & (first <= peak) & (peak < stop))
        if not len(live):
            break
        index = live[sizes[live].argmax()]
        movable[index], request = False, requests[index]
        for host, space in zip(hosts, room, strict=True):
            if space >= sizes[index] and (offset := host.room_for(request, algebra)):
                request.offset = offset
                host.guests.append(request)
                moves.append(host)
                pressure[first[index] : stop[index]] -= sizes[index]
                break
    for host in moves[useful if start - lowest >= _LEAST_SAVING else 0 :]:
        host.guests.pop()
