"""Diagnostics as plain data, so that keeping one never keeps an MLIR context alive."""

from __future__ import annotations

from typing import NamedTuple


class SourceLocation(NamedTuple):
    """A place in an input file. A line or column of 0 is unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join([self.file, *(str(n) for n in (self.line, self.column) if n)])


class Diagnostic(NamedTuple):
    severity: str
    message: str
    location: SourceLocation | None = None
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return "\n".join([f"{place}{self.severity}: {self.message}", *map(str, self.notes)])


class Error(Exception):
    """A problem with the input: where it is, its cause, and what to do about it."""

    def __init__(
        self,
        message: str,
        location: SourceLocation | None = None,
        notes: tuple[Diagnostic, ...] = (),
        further: tuple[Diagnostic, ...] = (),
    ) -> None:
        super().__init__(message, location, notes, further)
        self.message = message
        self.location = location
        self.diagnostics = (Diagnostic("error", message, location, notes), *further)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))
