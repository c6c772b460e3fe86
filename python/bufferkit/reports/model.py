"""The report as plain data. Each way of showing it reads this and nothing else."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Buffer:
    name: str
    op: str
    type: str
    bytes: int
    start: int
    end: int  # the last step at which it is live
    place: str  # a pool's name, or "result", "heap" or "stack"
    offset: int | None  # within its pool or result
    location: str | None
    region: int  # buffers with the same number share a stretch of memory


@dataclass(frozen=True)
class Region:
    """A stretch of memory that a call takes."""

    place: str
    bytes: int
    start: int
    end: int


@dataclass(frozen=True)
class Cause:
    kind: str  # "copy", "clone", "flag" or "unplanned"
    message: str
    location: str | None


class _Lives(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


def live_bytes(spans: Iterable[tuple[_Lives, int]], length: int) -> npt.NDArray[np.float64]:
    """The sum at each step. Floats, since absurd shapes overflow integers."""
    changes = np.zeros(length + 1)
    for span, size in spans:
        changes[span.start] += size
        changes[span.end + 1] -= size
    return np.cumsum(changes[:-1])


@dataclass(frozen=True, repr=False)
class Report:
    """Where one call's memory goes. `print` it, display it in a notebook, or take it as JSON."""

    function: str
    footprint_bytes: int
    lower_bound_bytes: int
    upstream_default_bytes: int | None
    weights_bytes: int
    globals_bytes: int
    exact: bool
    dynamic_extent: int | None  # what stood for each dynamic extent, if there is one
    steps: int
    peak_step: int
    regions: tuple[Region, ...]
    buffers: tuple[Buffer, ...]
    causes: tuple[Cause, ...]
    upstream_curve: tuple[float, ...] = ()

    @property
    def at_peak(self) -> list[Buffer]:
        """The buffers that are live at the peak, largest first."""
        live = [b for b in self.buffers if b.start <= self.peak_step <= b.end]
        return sorted(live, key=lambda buffer: -buffer.bytes)

    def to_dict(self) -> dict[str, Any]:
        data = {"version": FORMAT_VERSION, **vars(self), "at_peak": [b.name for b in self.at_peak]}
        del data["upstream_curve"]
        lists = ("regions", "buffers", "causes")
        return data | {key: [dict(vars(item)) for item in data[key]] for key in lists}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1)

    def to_text(self, top: int | None = 10) -> str:
        """`top` limits each list; None shows all."""
        from bufferkit.reports.terminal import as_text

        return as_text(self, top)

    def to_html(self) -> str:
        """One page that needs no network."""
        from bufferkit.reports.picture import report_page

        return report_page(self)

    def _repr_html_(self) -> str:
        from bufferkit.reports.picture import framed

        return framed(self.to_html())

    def __repr__(self) -> str:
        return self.to_text()
