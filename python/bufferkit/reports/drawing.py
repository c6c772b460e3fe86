"""SVG for rectangles and curves over program order. Text never goes in unescaped."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from bufferkit_passes.units import format_bytes

WIDTH, HEIGHT = 10_000, 1_000  # of the coordinates; the page stretches them
_MOST_POINTS = 2_000
_COLOURS = 10


class Box(NamedTuple):
    start: float
    stop: float
    offset: int
    size: int
    group: str  # boxes of a group share a colour
    tip: str
    at_peak: bool


class Band(NamedTuple):
    name: str
    offset: int


def _ticks(top: float) -> str:
    step = 2 ** max(math.ceil(math.log2(top / 5)), 0)
    return "".join(
        f'<span class="tick" style="bottom:{100 * at / top:.2f}%">{format_bytes(at)}</span>'
        for at in range(0, int(top) + 1, step)
    )


def _chart(kind: str, shapes: str, top: float, peak: float, labels: str = "") -> str:
    x = f"{peak * WIDTH:.1f}"
    return (
        f'<div class="chart {kind}">{_ticks(top)}{labels}'
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio="none" role="img">{shapes}'
        f'<line class="peak" x1="{x}" x2="{x}" y1="0" y2="{HEIGHT}"/></svg></div>'
    )


def boxes_chart(boxes: Sequence[Box], bands: Sequence[Band], peak: float) -> str:
    """Starts, stops and `peak` are fractions of the program."""
    top = max([1, *(box.offset + box.size for box in boxes)])
    scale, shapes = HEIGHT / top, []
    for box in boxes:
        colour = zlib.crc32(box.group.encode()) % _COLOURS
        shapes.append(
            f'<rect class="c{colour}{" live" * box.at_peak}" x="{box.start * WIDTH:.2f}" '
            f'width="{(box.stop - box.start) * WIDTH:.2f}" '
            f'y="{HEIGHT - (box.offset + box.size) * scale:.2f}" height="{box.size * scale:.2f}" '
            f'aria-label="{escape(box.tip)}"/>'
        )
    labels = ""
    for band in bands:
        y = f"{HEIGHT - band.offset * scale:.2f}"
        shapes.append(f'<line class="band" x1="0" x2="{WIDTH}" y1="{y}" y2="{y}"/>')
        height = min(100 * band.offset / top, 96)
        labels += f'<span class="band" style="bottom:{height:.2f}%">{escape(band.name)}</span>'
    return _chart("boxes", "".join(shapes), top, peak, labels)


def _outline(values: npt.NDArray[np.float64], top: float) -> str:
    """Long curves keep the highest value of each stretch, so that no peak is lost."""
    starts = np.unique(np.linspace(0, len(values), _MOST_POINTS, endpoint=False).astype(int))
    heights = HEIGHT - np.maximum.reduceat(values, starts) * HEIGHT / top
    stops = [*starts[1:], len(values)]
    steps = (
        f"V{y:.1f}H{stop * WIDTH / len(values):.1f}" for y, stop in zip(heights, stops, strict=True)
    )
    return f"M0 {HEIGHT}{''.join(steps)}V{HEIGHT}Z"


def curves_chart(curves: dict[str, npt.NDArray[np.float64]], peak: float) -> str:
    """`curves` has the bytes at each step, by CSS class."""
    drawn = {name: values for name, values in curves.items() if len(values)}
    top = max([1, *(float(values.max()) for values in drawn.values())])
    shapes = "".join(f'<path class="{name}" d="{_outline(v, top)}"/>' for name, v in drawn.items())
    return _chart("curves", shapes, top, peak)
