"""The names that values have in the user's text. The parser drops them, but not their places."""

from __future__ import annotations

import re
import weakref
from dataclasses import dataclass, field

from bufferkit_passes.bindings import defining_op, ir
from bufferkit_passes.errors import SourceLocation
from bufferkit_passes.locations import source_location

_LARGEST_KEPT_TEXT = 64 << 20  # Beyond this it is mostly weights, which are not worth a copy.
_NAME = re.compile(rb"%[\w$.-]+")


@dataclass
class _Text:
    data: bytes
    lines: list[bytes] = field(default_factory=list)


_TEXTS: weakref.WeakKeyDictionary[ir.Context, dict[str, _Text]] = weakref.WeakKeyDictionary()


def remember_text(context: ir.Context, name: str, data: bytes) -> None:
    if len(data) <= _LARGEST_KEPT_TEXT:
        _TEXTS.setdefault(context, {})[name] = _Text(data)


def line_at(context: ir.Context, place: SourceLocation | None) -> bytes:
    """The source line, or nothing if it was not parsed into `context`."""
    if place is None or (text := _TEXTS.get(context, {}).get(place.file)) is None:
        return b""
    text.lines = text.lines or text.data.split(b"\n")
    return text.lines[place.line - 1] if 0 < place.line <= len(text.lines) else b""


def result_name(location: ir.Location, index: int = 0) -> str | None:
    """The name of a result of the op written at `location`."""
    place = source_location(location)
    before = line_at(location.context, place)[: place.column - 1].rstrip() if place else b""
    found = re.search(rb"((?:%[\w$.-]+(?::\d+)?\s*,?\s*)+)=$", before[-400:])
    if not found:
        return None
    names = [name.decode() for name in _NAME.findall(found[1])]
    return f"{names[0]}#{index}" if b":" in found[1] else names[min(index, len(names) - 1)]


def value_name(value: ir.Value) -> str | None:
    if op := defining_op(value):
        return result_name(op.location, [*op.results].index(value))
    if not hasattr(value, "location") or (place := source_location(value.location)) is None:
        return None
    found = _NAME.match(line_at(value.context, place), place.column - 1)
    return found[0].decode() if found else None
