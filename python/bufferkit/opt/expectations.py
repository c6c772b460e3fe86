"""`--verify-diagnostics`: matches diagnostics with the `expected-*` comments of a chunk."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bufferkit_passes.errors import Diagnostic, Error, SourceLocation

_DIRECTIVE = re.compile(
    r"expected-(error|note|remark|warning)(-re)?"
    r" *(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}$"
)


@dataclass
class Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None  # None for a diagnostic that has no location
    written_at: SourceLocation
    met: bool = False


def _pattern(text: str, *, has_regex: bool, at: SourceLocation) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}", text) if has_regex else [text]
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        )
    except re.error as error:
        raise Error(f"invalid regular expression: {error}", at) from None


def read_expectations(text: str, name: str) -> list[Expectation]:
    lines = text.split("\n")
    found = {n: m for n, line in enumerate(lines, 1) if (m := _DIRECTIVE.search(line.rstrip()))}
    expectations = []
    for number, match in found.items():
        severity, regex, where, expected = match.groups()
        line: int | None = number
        if where in ("above", "below"):
            while line in found:
                line += 1 if where == "below" else -1
        elif where:
            line = None if where == "unknown" else number + int(where)
        at = SourceLocation(name, number, match.start() + 1)
        pattern = _pattern(expected, has_regex=bool(regex), at=at)
        expectations.append(Expectation(severity, expected, pattern, line, at))
    return expectations


def mismatches(
    expectations: list[Expectation], diagnostics: list[Diagnostic], *, tolerated: set[str]
) -> list[Diagnostic]:
    """An error for each unmet expectation, and each surprise of a severity not tolerated."""
    by_line: dict[int | None, list[Expectation]] = {}
    for expectation in expectations:
        by_line.setdefault(expectation.line, []).append(expectation)
    problems = []
    for diagnostic in (each for first in diagnostics for each in (first, *first.notes)):
        matching = [
            expectation
            for expectation in by_line.get(diagnostic.location and diagnostic.location.line, ())
            if expectation.severity == diagnostic.severity
            and expectation.pattern.search(diagnostic.message)
        ]
        if matching:
            min(matching, key=lambda expectation: expectation.met).met = True
        elif diagnostic.severity not in tolerated:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            problems.append(Diagnostic("error", message, diagnostic.location))
    return problems + [
        Diagnostic("error", f'expected {e.severity} "{e.text}" was not produced', e.written_at)
        for e in expectations
        if not e.met
    ]
