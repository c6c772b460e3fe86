"""MiniMalloc's CSV format: a row for each buffer, under a header that names the columns.

Reading tolerates what spreadsheets and people add (a title, other separators, empty rows), and
refuses numbers that could be read in two ways. Writing keeps the user's own columns.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.packing import Buffer, Plan

_COLUMNS = ("id", "lower", "upper", "end", "size", "alignment", "offset", "gaps")
_ALIASES = {"buffer": "id", "buffer_id": "id", "begin": "lower", "start": "lower"}
_HEADER_WITHIN = 100  # lines
_WHOLE = re.compile(r"([-+]?[0-9]{1,30})(?:[.,]00?)?")
_GROUPED = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?:(?:[\s'_][0-9]{3}){1,9}|([.,])[0-9]{3}(?:\1[0-9]{3}){1,9})"
)
_GAP = re.compile(r"(-?[0-9]{1,30})-(-?[0-9]{1,30})(@[0-9]+:[0-9]+)?")
# A spreadsheet would evaluate such a cell, unless an apostrophe stands before it.
_FORMULA = re.compile(r"'*(?:[=@]|[-+](?![0-9]+$))")


def _whole(cell: str, column: str) -> int:
    if found := _WHOLE.fullmatch(cell):
        return int(found[1])
    if _GROUPED.fullmatch(cell):
        return int(re.sub(r"[^-0-9]", "", cell))
    raise Error(
        f"{column} is {repr(cell) if cell else 'empty'}; write a whole number in plain digits"
    )


def _gaps(cell: str, inclusive: bool) -> list[tuple[int, int]]:
    gaps = []
    for word in cell.split():
        if not (found := _GAP.fullmatch(word)):
            raise Error(f"gap {word!r} is not of the form LOWER-UPPER")
        if not found[3]:  # With a window, part of the buffer stays in use, so all of it is kept.
            gaps.append((int(found[1]), int(found[2]) + inclusive))
    return gaps


def _buffer(cells: dict[str, str]) -> Buffer:
    if not cells["id"]:
        raise Error("id is empty")
    inclusive = "end" in cells
    last = "end" if inclusive else "upper"
    offset = _whole(cells.get("offset") or "-1", "offset")
    return Buffer(
        cells["id"],
        _whole(cells["size"], "size"),
        _whole(cells["lower"], "lower"),
        _whole(cells[last], last) + inclusive,
        alignment=_whole(cells["alignment"], "alignment") if cells.get("alignment") else 1,
        offset=None if offset == -1 else offset,
        gaps=_gaps(cells["gaps"], inclusive) if cells.get("gaps") else (),
    )


def _is_remark(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not any(cells[1:])


def _is_sum_row(buffers: list[Buffer]) -> bool:
    *others, last = buffers
    named_so = last.name.lower().rstrip(":") in ("total", "totals", "sum", "grand total")
    return named_so and last.size == sum(buffer.size for buffer in others)


def _column(title: str) -> str:
    name = re.sub(r"[\s-]+", "_", title.strip().lower())
    return _ALIASES.get(name, name)


def _find_header(lines: list[str], file: str) -> tuple[int, str]:
    """The index of the header line, and the separator that it uses."""
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in ",;\t| ":
            titles = {_column(title.strip().strip('"')) for title in line.split(separator)}
            titles |= {"upper"} if "end" in titles else set()
            missing = [name for name in ("id", "lower", "upper", "size") if name not in titles]
            if not missing:
                return index, separator
            nearest = max(nearest, (4 - len(missing), -index, missing))
    if nearest[0] < 2:
        raise Error("found no header; start with 'id,lower,upper,size'", SourceLocation(file, 1))
    lacking = " or ".join(f"'{name}'" for name in nearest[2])
    raise Error(f"the header has no {lacking} column", SourceLocation(file, 1 - nearest[1]))


def _rows(lines: list[str], file: str) -> Iterator[tuple[SourceLocation, list[str]]]:
    """The header and the rows under it that are not empty."""
    start, separator = _find_header(lines, file)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                cells = [c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in cells]
                yield SourceLocation(file, start + reader.line_num), cells
    except csv.Error as error:
        raise Error(f"bad CSV: {error}", SourceLocation(file, start + reader.line_num)) from None


@dataclass
class BufferTable:
    header: list[str]
    rows: list[list[str]]
    buffers: list[Buffer]

    @classmethod
    def parse(cls, text: str, file: str) -> BufferTable:
        rows = _rows(io.StringIO(text, newline="").readlines(), file)
        place, titles = next(rows)
        while not titles[-1]:
            titles.pop()
        names = [_column(title) for title in titles]
        for name in _COLUMNS:
            if names.count(name) > 1 or (name == "end" and {"end", "upper"} <= set(names)):
                raise Error(f"more than one column gives '{name}'; remove one", place)
        header = [n if n in _COLUMNS else title for n, title in zip(names, titles, strict=True)]
        table = cls(header, [], [])
        line_of: dict[str, int] = {}
        for place, cells in rows:
            if cells[: len(titles)] == titles or _is_remark(cells):
                continue
            if any(cells[len(header) :]):
                raise Error(f"{len(cells)} cells under a header of {len(header)}", place)
            cells = cells[: len(header)] + [""] * (len(header) - len(cells))
            try:
                buffer = _buffer(dict(zip(header, cells, strict=True)))
            except Error as error:
                raise Error(error.message, place) from None
            if (first := line_of.setdefault(buffer.name, place.line)) != place.line:
                raise Error(f"id '{buffer.name}' is already used on line {first}", place)
            table.rows.append(cells)
            table.buffers.append(buffer)
        if table.buffers and _is_sum_row(table.buffers):
            place = SourceLocation(file, line_of[table.buffers[-1].name])
            raise Error("this row looks like the sum of the others; remove or rename it", place)
        return table

    def with_offsets(self, plan: Plan) -> str:
        """The table as plain CSV, with the plan's offset for each buffer."""
        header = self.header if "offset" in self.header else [*self.header, "offset"]
        numeric = [n for n, name in enumerate(header) if name in _COLUMNS[1:6]]
        offset_at = header.index("offset")
        rows = [header]
        for cells, buffer in zip(self.rows, self.buffers, strict=True):
            row = cells + [""] * (len(header) - len(cells))
            for at in numeric:
                if row[at] and not row[at].isdecimal():
                    row[at] = str(_whole(row[at], header[at]))
            row[offset_at] = str(plan.placements[buffer.name].offset)
            rows.append(row)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows
        )
        return text.getvalue()
