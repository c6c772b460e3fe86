"""From MLIR locations to places in the user's source, and errors at them."""

from __future__ import annotations

import re

from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Diagnostic, Error, SourceLocation

_FILE_LINE_COLUMN = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


def unescape(quoted: str) -> str:
    """The text of an MLIR string literal's body."""

    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return _ESCAPE.sub(byte, quoted.encode()).decode(errors="replace")


def source_location(location: ir.Location) -> SourceLocation | None:
    """The first file position within `location`, which may be fused, named or a call site."""
    found = _FILE_LINE_COLUMN.search(str(location))
    return SourceLocation(unescape(found[1]), int(found[2]), int(found[3])) if found else None


def note_at(op: ir.Operation, message: str) -> Diagnostic:
    return Diagnostic("note", message, source_location(op.location))


def error_at(op: ir.Operation, message: str, *notes: Diagnostic) -> Error:
    return Error(message, source_location(op.location), notes)
