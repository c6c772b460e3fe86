"""From MLIR locations to places in the user's source, and errors at them."""

from __future__ import annotations

import re
import weakref

from bufferkit_passes.bindings import ir
from bufferkit_passes.errors import Diagnostic, Error, SourceLocation

_FILE_LINE_COLUMN = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_UNNAMED: weakref.WeakKeyDictionary[ir.Context, str] = weakref.WeakKeyDictionary()
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")


def name_unnamed_source(context: ir.Context, name: str) -> None:
    """`Module.parse` calls its source "-". Report the latest such source in `context` as `name`."""
    _UNNAMED[context] = name


def unescape(quoted: str) -> str:
    """The text of an MLIR string literal's body."""

    def byte(match: re.Match[bytes]) -> bytes:
        return bytes.fromhex(match[1].decode()) if len(match[1]) == 2 else match[1]

    return _ESCAPE.sub(byte, quoted.encode()).decode(errors="replace")


def source_location(location: ir.Location) -> SourceLocation | None:
    """The first file position within `location`, which may be fused, named or a call site."""
    found = _FILE_LINE_COLUMN.search(str(location))
    if not found:
        return None
    file = _UNNAMED.get(location.context, "-") if found[1] == "-" else unescape(found[1])
    return SourceLocation(file, int(found[2]), int(found[3]))


def note_at(op: ir.Operation, message: str) -> Diagnostic:
    return Diagnostic("note", message, source_location(op.location))


def error_at(op: ir.Operation, message: str, *notes: Diagnostic) -> Error:
    return Error(message, source_location(op.location), notes)
