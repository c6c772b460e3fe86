"""Everything that `bufferkit-opt` prints: IR, diagnostics, timings and statistics."""

from __future__ import annotations

import io
from collections import Counter
from typing import Any

from bufferkit.opt.flags import Flags
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir
from bufferkit_passes.errors import Diagnostic, Error

_LONGEST_QUOTED_LINE = 400
_BANNER = "===" + "-" * 73 + "==="


def ir_text(op: ir.Operation, flags: Flags, *, verified: bool = True) -> bytes:
    newer: dict[str, Any] = {}
    if flags.mlir_elide_resource_strings_if_larger is not None:
        newer["large_resource_limit"] = flags.mlir_elide_resource_strings_if_larger
    if flags.mlir_print_skip_regions:
        newer["skip_regions"] = True
    if flags.mlir_use_nameloc_as_prefix:
        newer["use_name_loc_as_prefix"] = True
    if newer and not NEWER_UPSTREAM:
        raise Error(f"these MLIR bindings cannot print with {', '.join(newer)}; use a newer build")
    return op.get_asm(
        binary=True,
        large_elements_limit=flags.mlir_elide_elementsattrs_if_larger,
        enable_debug_info=flags.mlir_print_debuginfo,
        pretty_debug_info=flags.mlir_pretty_debuginfo,
        print_generic_op_form=flags.mlir_print_op_generic,
        use_local_scope=flags.mlir_print_local_scope,
        assume_verified=verified,
        **newer,
    )


def output_of(module: ir.Module, flags: Flags, name: str) -> bytes:
    if not flags.emit_bytecode:
        text = ir_text(module.operation, flags)
        if flags.mlir_print_debuginfo:  # See `name_unnamed_source`.
            quoted = str(ir.StringAttr.get(name, module.context)).encode()
            text = text.replace(b'loc("-":', b"loc(" + quoted + b":")
        return text + b"\n"
    stream = io.BytesIO()
    try:
        module.operation.write_bytecode(stream, flags.emit_bytecode_version)
    except ValueError as error:
        raise Error(str(error)) from None
    return stream.getvalue()


def with_source(diagnostic: Diagnostic, name: str, lines: list[bytes]) -> str:
    """The diagnostic and its notes, each above the line that it points at."""
    parts = []
    for each in (diagnostic, *diagnostic.notes):
        parts.append(str(each._replace(notes=())))
        place = each.location
        if place and place.file == name and place.column and 0 < place.line <= len(lines):
            line = lines[place.line - 1].rstrip().decode(errors="replace")
            if len(line) <= _LONGEST_QUOTED_LINE and line.replace("\t", "").isprintable():
                indent = "".join(c if c == "\t" else " " for c in line[: place.column - 1])
                parts += [line, f"{indent}^"]
    return "\n".join(parts)


def timing_report(seconds: list[tuple[str, float]], total: float, *, as_json: bool) -> str:
    rows = [*seconds, ("Rest", total - sum(spent for _, spent in seconds)), ("Total", total)]
    if as_json:
        import json

        return json.dumps(
            [{"wall": {"duration": s, "percentage": 100 * s / total}, "name": n} for n, s in rows]
        )
    lines = [f"  {spent:8.4f} ({100 * spent / total:5.1f}%)  {name}" for name, spent in rows]
    title = "... Execution time report ...".center(79).rstrip()
    summary = f"  Total Execution Time: {total:.4f} seconds\n\n  ----Wall Time----  ----Name----"
    return "\n".join([_BANNER, title, _BANNER, summary, *lines])


def statistics_report(statistics: Counter[tuple[str, str]]) -> str:
    lines = [_BANNER, "... Pass statistics report ...".center(79).rstrip(), _BANNER]
    for owner in dict.fromkeys(owner for owner, _ in statistics):
        lines.append(owner)
        lines += [f"  (S) {n} {what}" for (by, what), n in statistics.items() if by == owner]
    return "\n".join(lines)
