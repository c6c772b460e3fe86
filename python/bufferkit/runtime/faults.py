"""Words what a failed or checked call left in its frame as a located `Error`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bufferkit.runtime.native import free, raw_block
from bufferkit.weights.arrays import Loan
from bufferkit_passes.errors import Diagnostic, Error, SourceLocation
from bufferkit_passes.lowering.abi import HANDLE_BASE, WORD, Fault, Kind, Record, Site, State

_MOST_LEAKS_SHOWN = 10
_ORIGINS = {
    Kind.HEAP: "{} was allocated here",
    Kind.STACK: "{} was allocated on the stack here",
    Kind.PLANNED: "{} was placed in its arena here",
    Kind.GLOBAL: "{} is a global, defined here",
    Kind.CONSTANT: "{} is a constant, defined here",
    Kind.ARGUMENT: "it is {} of this function, and belongs to the caller",
    Kind.INPUT: "it is {} of this function, which the caller has not donated",
}
_ENDINGS = {
    Kind.HEAP: "and freed here",
    Kind.STACK: "and its scope ended here",
    Kind.PLANNED: "and its place was given up here",
}


class Aftermath:
    """The state of a call that has ended. `close` frees its records."""

    def __init__(self, frame: Any, sites: Sequence[Site], home: SourceLocation | None) -> None:
        self._state = np.frombuffer(frame, np.int64, len(State)).tolist()
        self._sites, self._home = sites, home
        size = self._state[State.RECORD_COUNT] * len(Record) * WORD
        loan = Loan(self._state[State.RECORDS], size, writable=False)
        table = np.asarray(loan).view(np.int64) if size else np.empty(0, np.int64)
        self._records = table.reshape(-1, len(Record))

    def close(self) -> None:
        self._records = self._records[:0].copy()
        free(self._state[State.RECORDS])

    def _record(self, handle: int) -> list[int] | None:
        number = handle - HANDLE_BASE
        return self._records[number].tolist() if 0 <= number < len(self._records) else None

    def _history(self, record: list[int] | None) -> tuple[Diagnostic, ...]:
        if record is None:
            return ()
        kind, born = Kind(record[Record.KIND]), self._sites[record[Record.BORN]]
        notes = [Diagnostic("note", _ORIGINS[kind].format(born.what), born.location)]
        if died := record[Record.DIED]:
            notes.append(Diagnostic("note", _ENDINGS[kind], self._sites[died].location))
        return tuple(notes)

    def _message(self, what: str, record: list[int] | None) -> str:
        first, second, third = self._state[State.DETAIL_A : State.DETAIL_C + 1]
        begin, end = (record[Record.BEGIN], record[Record.END]) if record else (0, 0)
        return {
            Fault.ASSERTION: what,
            Fault.OUT_OF_MEMORY: f"out of memory: cannot allocate {first} bytes",
            Fault.STACK_OVERFLOW: "stack overflow",
            Fault.NOT_A_BUFFER: f"{what} of something that is not a buffer of this call",
            Fault.BAD_INDEX: f"out-of-bounds {what}: index {first} on axis {second} "
            f"of extent {third}",
            Fault.BAD_ADDRESS: f"out-of-bounds {what}: bytes {first - begin} to {second - begin} "
            f"of a buffer of {end - begin}",
            Fault.USE_AFTER_FREE: f"use after free: {what} of a dead buffer",
            Fault.READ_ONLY: "write to read-only memory",
            Fault.DOUBLE_FREE: "double free",
            Fault.BAD_FREE: "free of non-heap memory",
        }[Fault(self._state[State.FAULT])]

    def failure(self) -> Error:
        site = self._sites[self._state[State.SITE]]
        record = self._record(self._state[State.CULPRIT])
        message = self._message(site.what, record)
        return Error(message, site.location or self._home, self._history(record))

    def _result_fault(self, label: str, handle: int, seen: set[int]) -> Error | None:
        record = self._record(handle)
        if record is None:
            problem = f"{label} is not a buffer"
        elif record[Record.DIED]:
            problem = f"use after free: {label} is a dead buffer"
        elif record[Record.KIND] != Kind.HEAP:
            problem = f"free of non-heap memory: the caller frees {label}, which is not on the heap"
        elif handle in seen:
            problem = f"double free: the caller frees {label}, which is also an earlier result"
        else:
            return None
        return Error(problem, self._home, self._history(record))

    def _leak(self, leaked: Any, hint: tuple[Diagnostic, ...]) -> Error:
        reports = []
        for number in np.unique(leaked[:, Record.BORN])[:_MOST_LEAKS_SHOWN]:
            site, rows = self._sites[number], leaked[leaked[:, Record.BORN] == number]
            size = (rows[:, Record.END] - rows[:, Record.BEGIN]).sum()
            amount = f"{len(rows)} buffers of type {site.what}" if len(rows) > 1 else site.what
            message = f"leak: {amount} allocated here and never freed ({size} bytes)"
            reports.append(Diagnostic("error", message, site.location or self._home))
        return Error(reports[0].message, reports[0].location, hint, tuple(reports[1:]))

    def settle(self, results: dict[str, int], leak_hint: tuple[Diagnostic, ...]) -> list[int]:
        """The heap block of each result, given by its handle. Frees all if anything is amiss."""
        records = self._records
        alive = (records[:, Record.KIND] == Kind.HEAP) & (records[:, Record.DIED] == 0)
        leaked = alive.copy()
        seen: set[int] = set()
        blocks: list[int] = []
        error = None
        for label, handle in results.items():
            if error := self._result_fault(label, handle, seen):
                break
            number = handle - HANDLE_BASE
            blocks.append(int(records[number, Record.OWNER]))
            leaked[number] = False
            seen.add(handle)
        if error is None and leaked.any():
            error = self._leak(records[leaked], leak_hint)
        if error is None:
            return blocks
        for block in records[alive, Record.OWNER].tolist():
            free(raw_block(block))
        raise error
