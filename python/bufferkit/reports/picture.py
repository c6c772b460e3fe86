"""The report, or a plan on its own, as one HTML page that needs no network."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import NamedTuple

import numpy as np

from bufferkit.reports import terminal
from bufferkit.reports.drawing import Band, Box, boxes_chart, curves_chart
from bufferkit.reports.model import Report, live_bytes
from bufferkit_passes import packing
from bufferkit_passes.units import format_bytes

_MOST_ROWS = 200
_LOOSE = ("heap", "stack")


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    if not rows:
        return ""
    more = f"<p>and {len(rows) - _MOST_ROWS:,} more</p>" if len(rows) > _MOST_ROWS else ""
    body = "".join(row(cells, "td") for cells in rows[:_MOST_ROWS])
    return f"<h2>{escape(title)}</h2><table>{row(heads, 'th')}{body}</table>{more}"


def _page(title: str, summary: str, boxes: str, legend: str, curves: str, tables: str) -> str:
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        title=escape(title),
        summary=escape(summary),
        boxes=boxes,
        legend=legend,
        curves=curves,
        tables=tables,
    )


def _stack_regions(report: Report) -> tuple[list[int], list[Band]]:
    """Pools one above the other, then results. The heap has no offsets, so it is packed to fit."""
    regions = report.regions
    places = sorted(
        dict.fromkeys(r.place for r in regions), key=lambda p: (p in _LOOSE, p == "result")
    )
    bases, bands, top = [0] * len(regions), [], 0
    for place in places:
        members = [
            packing.Buffer(str(number), min(region.bytes, 2**48), region.start, region.end + 1)
            for number, region in enumerate(regions)
            if region.place == place
        ]
        plan = packing.plan(members, steps=0)
        for name, placement in plan.placements.items():
            bases[int(name)] = top + placement.offset
        bands.append(Band(place, top))
        top += plan.workspace_size
    return bases, bands


def report_page(report: Report) -> str:
    bases, bands = _stack_regions(report)
    boxes = [
        Box(
            b.start / report.steps,
            (b.end + 1) / report.steps,
            bases[b.region] + (b.offset or 0),
            b.bytes,
            b.op,
            f"{b.name} = {b.op}\n{b.type}, {format_bytes(b.bytes)} in {b.place}\n"
            f"{b.location or ''}",
            b.start <= report.peak_step <= b.end,
        )
        for b in report.buffers
    ]
    peak = (report.peak_step + 0.5) / report.steps
    after = live_bytes(((b, b.bytes) for b in report.buffers), report.steps) + report.globals_bytes
    heads = ("Size", "Buffer", "Op", "Shape", "In", "Source")
    return _page(
        f"Memory of @{report.function}",
        terminal.headline(report),
        boxes_chart(boxes, bands, peak),
        '<b class="before"></b> upstream\'s default <b class="after"></b> bufferkit',
        curves_chart({"before": np.array(report.upstream_curve), "after": after}, peak),
        _table("Live at the peak", heads, terminal.peak_rows(report))
        + _table("Why", ("What", "Source", "Cause"), terminal.cause_rows(report)),
    )


class _Stay(NamedTuple):
    start: int
    end: int
    buffer: packing.Buffer


def plan_page(buffers: Sequence[packing.Buffer], plan: packing.Plan, title: str) -> str:
    """Time is drawn by rank, since only the order of starts and ends matters."""
    spans = [(span, buffer) for buffer in buffers for span in buffer.live_spans()]
    times = {time: rank for rank, time in enumerate(sorted({t for span, _ in spans for t in span}))}
    stays = [_Stay(times[start], times[stop] - 1, buffer) for (start, stop), buffer in spans]
    steps = max(len(times) - 1, 1)
    live = live_bytes(((stay, stay.buffer.size) for stay in stays), steps)
    peak = int(live.argmax())
    bases = dict(
        zip(
            plan.pool_sizes, itertools.accumulate(plan.pool_sizes.values(), initial=0), strict=False
        )
    )
    boxes, rows = [], []
    for start, end, buffer in sorted(stays, key=lambda stay: -stay.buffer.size):
        pool, offset = plan.placements[buffer.name]
        size, lifetime = format_bytes(buffer.size), f"{buffer.lower} to {buffer.upper}"
        tip = f"{buffer.name}\n{size} at offset {offset:,}\nlive from {lifetime}"
        at_peak = start <= peak <= end
        boxes.append(
            Box(
                start / steps,
                (end + 1) / steps,
                bases[pool] + offset,
                buffer.size,
                buffer.name,
                tip,
                at_peak,
            )
        )
        rows += [(size, buffer.name, f"{offset:,}", lifetime)] * at_peak
    middle = (peak + 0.5) / steps
    return _page(
        title,
        str(plan),
        boxes_chart(boxes, [Band(name, base) for name, base in bases.items()], middle),
        "",
        curves_chart({"after": live}, middle),
        _table("Live at the peak", ("Size", "Buffer", "Offset", "Live"), rows),
    )


def framed(page: str) -> str:
    """For a notebook: a frame keeps the page's styles and script to itself."""
    style = "width:100%;height:46rem;border:0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'
