"""The report as text: one line that says it all, the buffers at the peak, then the causes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from bufferkit.reports.model import Report
from bufferkit_passes.units import format_bytes


def headline(report: Report) -> str:
    about = "" if report.exact else "about "
    parts = [f"lower bound {format_bytes(report.lower_bound_bytes)}"]
    if report.upstream_default_bytes is not None:
        parts.append(f"upstream's default {format_bytes(report.upstream_default_bytes)}")
    parts.append(f"weights {format_bytes(report.weights_bytes)}")
    at = (
        "" if report.dynamic_extent is None else f" with dynamic extents of {report.dynamic_extent}"
    )
    footprint = f"{about}{format_bytes(report.footprint_bytes)}{at}"
    return f"@{report.function}: footprint {footprint} ({', '.join(parts)})"


def peak_rows(report: Report) -> list[tuple[str, ...]]:
    return [
        (format_bytes(b.bytes), b.name, b.op, b.type, b.place, b.location or "")
        for b in report.at_peak
    ]


def cause_rows(report: Report) -> list[tuple[str, ...]]:
    """Copies first, since they cost most. Causes that share a place and words are counted."""
    order = ("copy", "clone", "unplanned", "flag")
    counts = Counter(sorted(report.causes, key=lambda cause: order.index(cause.kind)))
    return [
        (c.kind, c.location or "", c.message + (f" ({n} times)" if n > 1 else ""))
        for c, n in counts.items()
    ]


def _printable(text: str) -> str:
    """A name from the input must not steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def _table(rows: Sequence[tuple[str, ...]], top: int | None, *, right: int = -1) -> list[str]:
    shown = [[_printable(cell) for cell in row] for row in rows[:top]]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    lines = [
        "  "
        + "  ".join(
            (str.rjust if i == right else str.ljust)(cell, widths[i]) for i, cell in enumerate(row)
        ).rstrip()
        for row in shown
    ]
    hidden = len(rows) - len(shown)
    return lines + ([f"  and {hidden} more; --all lists them"] if hidden else [])


def as_text(report: Report, top: int | None) -> str:
    lines = [_printable(headline(report))]
    if rows := peak_rows(report):
        lines += ["", f"Live at the peak, step {report.peak_step + 1} of {report.steps}:"]
        lines += _table(rows, top, right=0)
    if rows := cause_rows(report):
        lines += ["", "Why:", *_table(rows, top)]
    return "\n".join(lines)
